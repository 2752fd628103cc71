"""Read LibSVM files as sparse matrices. An index is a column's position, counted from 0."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import IO, Any, NamedTuple

import numpy as np

from gbdt_gpu.data.table.sentinels import are_sentinels
from gbdt_gpu.io.parts import Part
from gbdt_gpu.io.terminal import warn
from gbdt_gpu.io.unlabelled import Unlabelled, joined
from gbdt_gpu.io.unpacking import open_text

BLOCK_BYTES = 8 << 20
_QUERY = re.compile(r"\s*[^\s#]+[ \t]+qid:([^\s#]+)")
_UNLABELLED = re.compile(r"\s*\w+:")


class SparseBlock(NamedTuple):
    features: Any
    labels: np.ndarray
    queries: list[str | None]
    file: str
    lines: list[int]


def _rows(text: IO[str], needs_labels: bool) -> Iterator[tuple[int, str]]:
    """Each with its line. Without labels, a row of zeros is a blank line, so those count too."""
    unlabelled = False
    blanks: list[tuple[int, str]] = []
    for number, line in enumerate(text, 1):
        if not line.strip():
            blanks.append((number, "0"))
        elif row := line.partition("#")[0].strip():
            lacks_label = bool(_UNLABELLED.match(row))
            unlabelled = lacks_label and not needs_labels
            yield from blanks if unlabelled else ()
            yield number, f"nan {row}" if lacks_label else row
            blanks = []
    yield from blanks if unlabelled else ()


class _Block:
    """A file for scikit-learn's reader, which does not say at which line it fails."""

    def __init__(self, text: IO[str], rows: Iterator[tuple[int, str]]) -> None:
        self.read, self._rows = text.read, rows  # it knows a file by `read`, but only iterates
        self.lines: list[int] = []
        # scikit-learn's list of these takes time by the square of their number.
        self.queries: list[str | None] = []
        self.is_last = self.is_parsing = False

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for number, row in self._rows:
            query = _QUERY.match(row)
            self.lines.append(number)
            self.queries.append(query[1] if query else None)
            self.is_parsing = True
            yield row.encode(errors="replace")
            self.is_parsing = False
            size += len(row)
            if size >= BLOCK_BYTES:
                return
        self.is_last = True


def _blocks_of(part: Part, encoding: str | None, needs_labels: bool) -> Iterator[SparseBlock]:
    from sklearn.datasets import load_svmlight_file  # slow to import

    with open_text(part.content, part.name, encoding) as text:
        rows = _rows(text, needs_labels)
        while True:
            block = _Block(text, rows)
            try:
                features, labels = load_svmlight_file(block, zero_based=True)
            except (ValueError, OverflowError, IndexError) as error:
                if not block.is_parsing:
                    raise
                raise ValueError(
                    f"{part.name}, line {block.lines[-1]}, cannot be read as LibSVM "
                    f"({str(error)[:200]}); "
                    "a line is a label and then INDEX:VALUE pairs with rising indices"
                ) from error
            yield SparseBlock(features, labels, block.queries, part.name, block.lines)
            if block.is_last:
                return


def read_blocks(
    parts: Sequence[Part], encoding: str | None, width: int | None, needs_labels: bool
) -> Iterator[SparseBlock]:
    """At least one. Each has a model's `width`; or without that, ends at its own last index."""
    warned = False
    for part in parts:
        for block in _blocks_of(part, encoding, needs_labels):
            if width is not None:
                if block.features.shape[1] > width and not warned:
                    fault = f"has indices from {width} on, which the model lacks"
                    warn(f"{part.name} {fault}; they are ignored")
                    warned = True
                block.features.resize(block.features.shape[0], width)
            yield block


def _check_labels(block: SparseBlock, ranked: bool) -> None:
    name = block.file
    for row in np.flatnonzero(np.isinf(block.labels)):
        raise ValueError(f"{name}: the label on line {block.lines[row]} is {block.labels[row]}")
    for line, query in zip(block.lines, block.queries, strict=True):
        if (query is not None) != ranked:
            raise ValueError(
                f"{name}, line {line}, has {'no' if ranked else 'a'} qid, unlike the first row; "
                "give one in every row or in none"
            )


def _without_unlabelled(
    block: SparseBlock, missing_words: Sequence[str]
) -> tuple[SparseBlock, Unlabelled]:
    is_unlabelled = np.isnan(block.labels) | are_sentinels(block.labels, missing_words)
    if not is_unlabelled.any():
        return block, Unlabelled(n_unlabelled=0, n_rows=len(block.lines))
    fault = f"{block.file}: the label on line {block.lines[is_unlabelled.argmax()]} is missing"
    fault += " (see --missing)" * bool(missing_words)
    kept = ~is_unlabelled
    labelled = block._replace(
        features=block.features[kept],
        labels=block.labels[kept],
        queries=list(compress(block.queries, kept)),
        lines=list(compress(block.lines, kept)),
    )
    return labelled, Unlabelled(int(is_unlabelled.sum()), len(block.lines), first_fault=fault)


def read_labelled(
    parts: Sequence[Part],
    encoding: str | None,
    width: int | None,
    name: str,
    take: Callable[[Any], None],
    missing_words: Sequence[str] = (),
) -> tuple[np.ndarray, np.ndarray | None, Unlabelled]:
    """Labels, query ids if the rows have them, and a count of the rows that were left out.

    `take` gets each block of features.
    """
    labels: list[np.ndarray] = []
    queries: list[str | None] = []
    counts = []
    for whole in read_blocks(parts, encoding, width, needs_labels=True):
        block, count = _without_unlabelled(whole, missing_words)
        counts.append(count)
        labels.append(block.labels)
        if block.lines:
            queries += block.queries
            _check_labels(block, queries[0] is not None)
            take(block.features)
    if not (count := joined(counts)).n_rows:
        raise ValueError(f"{name} has no rows")
    are_ranked = bool(queries) and queries[0] is not None
    return np.concatenate(labels), np.array(queries, object) if are_ranked else None, count


def stacked(blocks: Sequence[Any]) -> Any:
    from scipy.sparse import vstack  # slow to import

    width = max(block.shape[1] for block in blocks)
    for block in blocks:
        block.resize(block.shape[0], width)
    return vstack(blocks, format="csr")
