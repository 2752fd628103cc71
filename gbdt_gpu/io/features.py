"""A file's features: as they come, for training; or as a model or a training file has them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.encoder import are_numbers
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.table.names import matching_names
from gbdt_gpu.data.table.text.cells import blanked
from gbdt_gpu.io.blocks import Held, in_memory
from gbdt_gpu.io.notes import lookalikes, other_types
from gbdt_gpu.io.stored_text import mark_text_for_model
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.io.terminal import listed
from gbdt_gpu.params.columns import Column, positions

# Only programs write these, so they are never names of levels, as "NA" and "None" can be.
_NEVER_WORDS = {"\\N", "#N/A", "<NA>", "NULL", "null", "NaN", "nan"}
_OFTEN_WORDS = {"na", "none"}


class Schema(NamedTuple):
    names: Sequence[str] | None
    width: int
    # By position, the levels of the categorical columns, and the kinds of those that are times.
    categories: Mapping[int, Sequence[Any]]
    times: Mapping[int, str]
    # A model may be trained on, and so learn more categories. A training file has them all.
    may_gain_categories: bool = False
    # The categorical columns of numbers that have no levels.
    empty_number_columns: Collection[int] = ()

    @classmethod
    def of_model(cls, model: Model) -> "Schema":
        encoding = model.ensemble.encoding
        return cls(
            model.feature_names,
            model.n_features,
            encoding.categories,
            encoding.times,
            may_gain_categories=True,
            empty_number_columns=encoding.empty_number_columns,
        )

    @classmethod
    def of_features(cls, given: Input, declared: Sequence[Column]) -> "Schema":
        width = given.table.shape[1]
        named = (
            positions("--categorical-features", declared, width, given.names) if given.names else ()
        )
        levels = {at: given.categories_of(at).categories for at in (*given.coded, *named)}
        return cls(given.names, width, levels, given.times)

    @property
    def categories_by_name(self) -> dict[str, Sequence[Any]]:
        """By name. A feature that is not categorical has none."""
        names = enumerate(self.names or ())
        return {name: self.categories.get(position, ()) for position, name in names}


def _without(words: Collection[str], column: Held) -> pa.ChunkedArray:
    cells = column.load()
    return blanked(cells, pc.is_in(cells, pa.array(list(words))))


def _mark_missing_words(
    file: TableFile, columns: dict[str, Held], declared: Collection[str]
) -> list[str]:
    """Among words, NA may be a level. It is missing where the file evidently spells missing so.

    That is, among numbers, or in several columns that have no empty cell; but never in a `declared`
    column, nor where it would merge with empty cells. The result is notes on what was decided.
    """
    untyped = [name for name in columns if file.is_untyped(name)]
    words = [name for name in untyped if pa.types.is_string(columns[name].type)]
    found = {name: own for name in words if (own := file.missing_spellings(name))}
    if not found:
        return []
    evident = set().union(*map(file.missing_spellings, {*untyped} - {*words}))
    full = {name for name in found if not columns[name].load().null_count}
    spread = Counter(word for name in full for word in found[name])
    evident |= {word for word, count in spread.items() if count > 1 and word.lower() != "none"}
    notes, guessed = [], defaultdict(list)
    for name, own in found.items():
        missing = _NEVER_WORDS if name in declared else _NEVER_WORDS | evident
        if name not in full:
            missing = {word for word in missing if word.lower() not in _OFTEN_WORDS}
        columns[name] = file.hold(name, partial(_without, missing, columns[name]))
        for word in sorted(own - _NEVER_WORDS):
            if word in missing:
                guessed[word].append(name)
            else:
                notes.append(
                    f"{word!r} is a level of {name!r}; if it means no value, pass it in --missing"
                )
    return notes + [
        f"{word!r} is taken as missing in {listed(names)}; "
        "where it is a level, name the column in --categorical-features"
        for word, names in guessed.items()
    ]


def _level_notes(
    file: TableFile, columns: Mapping[str, Held], declared: Collection[str]
) -> Iterator[str]:
    for name, column in columns.items():
        if pa.types.is_string(column.type):
            levels = pc.unique(column.load()).drop_null()
            yield from lookalikes(name, levels)
            if file.is_untyped(name) and name not in declared:
                yield from other_types(name, levels, file.path)


def new_features(
    file: TableFile, left_out: set[str], declared: Sequence[Column]
) -> tuple[dict[str, Held], list[str]]:
    """The features, and notes on what had to be assumed."""
    names = [name for name in file.names if name not in left_out]
    if "" in names:
        raise ValueError(
            f"{file.path} has a column with no name; name it, leave it out with --ignore '', "
            "or pass --header-line"
        )
    file.require(names, "a feature")
    if not names or not len(file):
        raise ValueError(f"{file.path} has no {'rows' if names else 'feature columns'}")
    categorical = {
        names[at] for at in positions("--categorical-features", declared, len(names), names)
    }
    advice = "correct it, or name the column in --ignore or --categorical-features"

    def read(name: str) -> pa.ChunkedArray:
        return file.categories(name) if name in categorical else file.inferred(name, advice)

    columns = {name: file.hold(name, partial(read, name)) for name in names}
    notes = _mark_missing_words(file, columns, categorical)
    return columns, [*notes, *_level_notes(file, columns, categorical)]


def _known(file: TableFile, name: str, position: int, schema: Schema) -> pa.ChunkedArray:
    levels = schema.categories.get(position)
    of_numbers = are_numbers(levels or ()) or position in schema.empty_number_columns
    if levels is not None and not of_numbers:
        return file.words_among(name, levels, keeps_unseen=schema.may_gain_categories)
    advice = "correct it" if file.is_untyped(name) else "give it the type that it had in training"
    if position in schema.times:
        return file.times(name, schema.times[position], advice)
    if of_numbers:
        return file.codes(name)
    return file.numbers(name, advice)


def known_columns(file: TableFile, left_out: set[str], schema: Schema) -> dict[str, Held]:
    """Each column is read as the schema knows it, so that the level "007" stays text."""
    names = list(schema.names or (name for name in file.names if name not in left_out))
    present = set(file.names)
    # A header's names are trimmed, which those of a frame may not have been.
    own = [name if name in present or not file.source.is_text else name.strip() for name in names]
    own = matching_names(own, file.names)
    file.require(own, "a feature of the model")
    if len(own) != schema.width:
        raise ValueError(
            f"{file.path} has {len(own)} feature columns, but the model has {schema.width}, "
            "and no names to choose them by"
        )
    is_not_text = (at in schema.times or at not in schema.categories for at in range(schema.width))
    mark_text_for_model(file, compress(own, is_not_text))
    return {
        names[at]: file.hold(name, partial(_known, file, name, at, schema))
        for at, name in enumerate(own)
    }


def known_features(file: TableFile, left_out: set[str], schema: Schema) -> pa.Table:
    return in_memory(known_columns(file, left_out, schema))
