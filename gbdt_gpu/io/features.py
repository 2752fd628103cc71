"""Give a file's feature columns their types: from their values, or as they were in training."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.encoder import are_numbers
from gbdt_gpu.data.table.hashed_categories import are_hashed
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.table.names import matching_names
from gbdt_gpu.data.table.text.judging import kind_of_text
from gbdt_gpu.data.table.text.texts import blanked, tally
from gbdt_gpu.io import units
from gbdt_gpu.io.blocks import LazyColumn
from gbdt_gpu.io.columnar import categorical_columns
from gbdt_gpu.io.notes import lookalikes, other_types
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.io.terminal import quoted_names
from gbdt_gpu.params.columns import Column, positions

# Only programs write these, so they are never names of categories, as "NA" and "None" can be.
_NEVER_WORDS = {"\\N", "#N/A", "<NA>", "NULL", "null", "NaN", "nan"}
_OFTEN_WORDS = {"na", "none"}
declared_positions = partial(positions, "--categorical-features")


class Schema(NamedTuple):
    """The feature columns of a model or of a training file."""

    names: Sequence[str] | None
    width: int
    # By position, the categories of the categorical columns, and the kinds of those that are times.
    categories: Mapping[int, Sequence[Any]]
    times: Mapping[int, str]
    # A model may be trained on, and so learn more categories. A training file has them all.
    may_gain_categories: bool = False
    # The categorical columns of numbers that have no categories.
    empty_number_columns: Collection[int] = ()

    @classmethod
    def of_model(cls, model: Model) -> "Schema":
        encoding = model.ensemble.encoding
        schema = cls(model.feature_names, model.n_features, encoding.categories, encoding.times)
        empty = encoding.empty_number_columns
        return schema._replace(may_gain_categories=True, empty_number_columns=empty)

    @classmethod
    def of_features(cls, features: InputTable, declared: Sequence[Column]) -> "Schema":
        names, width = features.names, features.n_columns
        categorical = (
            *features.coded,
            *(declared_positions(declared, width, names) if names else ()),
        )
        categories = {i: features.categories_of(i).categories for i in categorical}
        return cls(names, width, categories, features.times)

    def key_of(self, position: int) -> str:
        """What a model's notation calls a column."""
        return self.names[position] if self.names else str(position)

    @property
    def categories_by_name(self) -> dict[str, Sequence[Any]]:
        """A feature that is not categorical has none."""
        return {name: self.categories.get(i, ()) for i, name in enumerate(self.names or ())}


def _declared_names(names: Sequence[str], declared: Sequence[Column]) -> set[str]:
    return {names[position] for position in declared_positions(declared, len(names), names)}


def mark_stored_text(file: TableFile, left_out: set[str], declared: Sequence[Column]) -> None:
    """Have text in Parquet or Arrow parsed if it spells numbers or times, as in a frame."""
    names, hints = [name for name in file.names if name not in left_out], file.source.hints
    missing = pa.array([None, *hints.missing], pa.string())
    categorical = _declared_names(names, declared) | categorical_columns(file.source.parts[0])
    for name in filter(file.is_stored_text, set(names) - categorical):
        texts = file.stored(name)
        distinct, counts = tally(blanked(texts, pc.is_in(texts, missing)), in_order=True)
        if name in hints.date_formats or kind_of_text(distinct, counts):
            file.source.untyped.add(name)


def _without(words: Collection[str], column: LazyColumn) -> pa.ChunkedArray:
    texts = column.load()
    return blanked(texts, pc.is_in(texts, pa.array(list(words))))


def _mark_missing_words(
    file: TableFile, columns: dict[str, LazyColumn], declared: Collection[str]
) -> list[str]:
    """Among words, NA may be a category. It is missing where the file evidently spells missing so.

    That is, among numbers, or in several columns that have no empty value; but never in a
    `declared` column, nor where it would merge with empty values. Returns notes on the decisions.
    """
    untyped = [name for name in columns if file.is_untyped(name)]
    of_words = [name for name in untyped if pa.types.is_string(columns[name].type)]
    spellings = {name: words for name in of_words if (words := file.missing_spellings(name))}
    if not spellings:
        return []
    evident = set().union(*map(file.missing_spellings, {*untyped} - {*of_words}))
    full = {name for name in spellings if not columns[name].load().null_count}
    n_columns = Counter(word for name in full for word in spellings[name])
    evident |= {word for word, count in n_columns.items() if count > 1 and word.lower() != "none"}
    notes, guessed, advice = [], defaultdict(list), "if it means no value, pass it in --missing"
    for name, words in spellings.items():
        missing = _NEVER_WORDS if name in declared else _NEVER_WORDS | evident
        if name not in full:
            missing = {word for word in missing if word.lower() not in _OFTEN_WORDS}
        columns[name] = file.lazy_column(name, partial(_without, missing, columns[name]))
        for word in sorted(words - _NEVER_WORDS):
            if word in missing:
                guessed[word].append(name)
            else:
                notes.append(f"{word!r} is a category of {name!r}; {advice}")
    return notes + [
        f"{word!r} is taken as missing in {quoted_names(names)}; "
        "where it is a category, name the column in --categorical-features"
        for word, names in guessed.items()
    ]


def _inferred(file: TableFile, name: str) -> pa.ChunkedArray:
    column = file.inferred(name)
    units.note_unit(file, name, column)
    return column


def _as_categories(file: TableFile, name: str) -> pa.ChunkedArray:
    """Categories such as 5% stay as they are written, as they do in a frame."""
    return file.words(name) if units.has_amounts(file, name) else file.categories(name)


def new_features(
    file: TableFile, left_out: set[str], declared: Sequence[Column]
) -> tuple[dict[str, LazyColumn], list[str]]:
    """The features of a training file, and notes on what had to be assumed."""
    names = [name for name in file.names if name not in left_out]
    if "" in names:
        raise ValueError(
            f"{file.path} has a column with no name; name it, leave it out with --ignore '', "
            "or pass --header-line"
        )
    file.require(names, "a feature")
    if not names or not len(file):
        raise ValueError(f"{file.path} has no {'rows' if names else 'feature columns'}")
    categorical = _declared_names(names, declared)
    readers = dict.fromkeys(names, _inferred) | dict.fromkeys(categorical, _as_categories)
    columns = {name: file.lazy_column(name, partial(readers[name], file, name)) for name in names}
    notes = _mark_missing_words(file, columns, categorical)
    for name, column in columns.items():
        if pa.types.is_string(column.type):
            categories = pc.unique(column.load()).drop_null()
            notes += lookalikes(name, categories)
            if file.is_untyped(name) and name not in categorical:
                notes += other_types(name, categories, file.path)
    return columns, notes


def _hashable(file: TableFile, name: str) -> pa.ChunkedArray:
    """CatBoost had no missing category, so NA is a word. But true and 7.0 were 1 and 7 to it."""
    column = file.categories(name)
    is_typed = pa.types.is_boolean(column.type) or pa.types.is_floating(column.type)
    return column if is_typed else file.words(name)


def _read_known(file: TableFile, name: str, position: int, schema: Schema) -> pa.ChunkedArray:
    categories = schema.categories.get(position)
    of_numbers = are_numbers(categories or ()) or position in schema.empty_number_columns
    if are_hashed(categories or ()):
        return _hashable(file, name)
    if categories is not None and not of_numbers:
        return file.words_among(name, categories, keeps_unseen=schema.may_gain_categories)
    advice = "correct it" if file.is_untyped(name) else "give it the type that it had in training"
    if position in schema.times:
        return file.times(name, schema.times[position], advice)
    if of_numbers:
        return file.codes(name)
    column = file.numbers(name, advice)
    units.require_trained_unit(file, name, column, trained_name=schema.key_of(position))
    return column


def known_features(file: TableFile, left_out: set[str], schema: Schema) -> dict[str, LazyColumn]:
    """Read each column as the schema knows it, so that the category "007" stays text."""
    names = list(schema.names or (name for name in file.names if name not in left_out))
    present = set(file.names)
    # A header's names are trimmed, which those of a frame may not have been.
    wanted = [n if n in present or not file.source.is_text else n.strip() for n in names]
    file.require(in_file := matching_names(wanted, file.names), "a feature of the model")
    if len(in_file) != schema.width:
        raise ValueError(
            f"{file.path} has {len(in_file)} feature columns, but the model has {schema.width}, "
            "and no names to choose them by"
        )
    columns = {}
    for i, name in enumerate(in_file):
        if (i in schema.times or i not in schema.categories) and file.is_stored_text(name):
            file.source.untyped.add(name)
        columns[names[i]] = file.lazy_column(name, partial(_read_known, file, name, i, schema))
    return columns
