"""Rows without a label: an error that counts them, unless the user has them left out."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.encoding.statistics import SURVIVAL
from gbdt_gpu.data.table.sentinels import are_sentinels
from gbdt_gpu.io.options import ReadOptions
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import MAX_CLASSES

FLAG = "--drop-missing-labels"
# Among words, these mean that there is no label. None and null may well name a class.
_NEVER_CLASSES = "\\N", "#N/A", "N/A", "n/a", "<NA>", "NULL", "NaN", "nan"
# So do these, unless another class matches the pattern, as EU does beside NA.
_CLASSES_AMONG_THEIR_LIKE = {"NA": r"(?!YES$|NO$)[A-Z]{2,4}|None", "?": r"[.,;:!]"}


class Unlabelled(NamedTuple):
    """How many of some rows have no label."""

    n_unlabelled: int
    n_rows: int
    first_fault: str = ""  # names the first of them


def joined(counts: Sequence[Unlabelled]) -> Unlabelled:
    return Unlabelled(
        n_unlabelled=sum(count.n_unlabelled for count in counts),
        n_rows=sum(count.n_rows for count in counts),
        first_fault=next((count.first_fault for count in counts if count.first_fault), ""),
    )


def allow_or_refuse(count: Unlabelled, options: ReadOptions) -> list[str]:
    """Returns a note on the rows that are left out, if there are any."""
    if not count.n_unlabelled:
        return []
    verb = "has" if count.n_unlabelled == 1 else "have"
    share = f"{count.n_unlabelled:,} of {count.n_rows:,} rows {verb} no label"
    if count.n_unlabelled == count.n_rows:
        raise ValueError(f"{count.first_fault}; {share}, so {FLAG} would leave none")
    if not options.roles.drop_missing_labels:
        raise ValueError(f"{count.first_fault}; {share}; to leave such rows out, pass {FLAG}")
    return [f"{share}, and {'is' if count.n_unlabelled == 1 else 'are'} left out"]


def _label_names(options: ReadOptions) -> list[str]:
    names, event = list(options.roles.target), options.roles.event
    objective = options.layout.objective if options.layout else options.settled_objective
    if len(names) == 2 and objective and STORED[objective].means_of == SURVIVAL:
        names.pop()  # an empty upper bound is open
    return names if event is None else [*names, event]


def _words_for_no_class(labels: pa.ChunkedArray, known: set[str]) -> set[str]:
    """`known` has the classes of training, if they are settled."""
    words = {*_NEVER_CLASSES, *_CLASSES_AMONG_THEIR_LIKE}
    if known:
        return words - known
    others = set(pc.unique(labels).drop_null()[:MAX_CLASSES].to_pylist()) - words
    likes = _CLASSES_AMONG_THEIR_LIKE.items()
    return words - {word for word, like in likes if any(map(re.compile(like).fullmatch, others))}


def _are_missing(file: TableFile, name: str, classes: Any) -> np.ndarray:
    words = {label for label in (() if classes is None else classes) if isinstance(label, str)}
    column = file.words(name) if words else file.column(name)
    is_missing = pc.is_null(column, nan_is_null=True).to_numpy()
    if file.is_untyped(name) and pa.types.is_string(column.type):
        never = pa.array(list(_words_for_no_class(column, known=words)), pa.string())
        is_missing = is_missing | pc.is_in(column, never).to_numpy()
    if missing_words := file.source.hints.missing:
        present = np.flatnonzero(~is_missing)
        is_missing = is_missing.copy()
        is_missing[present] = are_sentinels(column.take(present).to_numpy(), missing_words)
    return is_missing  # type: ignore[no-any-return]


def drop_unlabelled(file: TableFile, options: ReadOptions) -> Unlabelled:
    """Take such rows out of the file. The caller must then `allow_or_refuse` the count."""
    classes = options.layout.classes if options.layout else None
    marks = {name: _are_missing(file, name, classes) for name in _label_names(options)}
    is_unlabelled = np.logical_or.reduce(list(marks.values()))
    if not is_unlabelled.any():
        return Unlabelled(n_unlabelled=0, n_rows=len(file))
    row = int(is_unlabelled.argmax())
    name = next(name for name, is_missing in marks.items() if is_missing[row])
    value = file.stored(name)[row].as_py()
    shown = "none" if value in (None, "") or value != value else f"{value!r:.60}"
    shown += " (see --missing)" * bool(file.source.hints.missing)
    fault = file.fault(name, "have a value in every row", row, shown)
    count = Unlabelled(int(is_unlabelled.sum()), len(file), first_fault=str(fault))
    file.keep_rows(~is_unlabelled)
    return count
