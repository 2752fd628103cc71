"""Note the currency or percent sign of a training file's column, and hold later files to it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.table.sentinels import are_sentinels
from gbdt_gpu.data.table.text import agreement, amounts
from gbdt_gpu.data.table.text.texts import TextError, blanked, cleaned, count
from gbdt_gpu.data.table.units import (
    PERCENT,
    TOO_LARGE,
    first_beyond_limit,
    fraction_limit,
    percent_columns,
    percent_unit,
    sign_of,
)
from gbdt_gpu.io.casting import nearest_floats
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.parts import CSV
from gbdt_gpu.io.table_file import TableFile


def _texts(file: TableFile, name: str, numbers: pa.ChunkedArray) -> pa.ChunkedArray:
    """Null where the number is missing."""
    return blanked(file.stored(name), pc.is_null(numbers))


def _floats(file: TableFile, numbers: pa.ChunkedArray) -> np.ndarray:
    floats = nearest_floats(numbers).to_numpy()
    return np.where(are_sentinels(floats, file.source.hints.missing), np.nan, floats)


def has_amounts(file: TableFile, name: str) -> bool:
    """Whether a column of text has a value such as 5%, $5 or (5)."""
    if not file.is_untyped(name):
        return False
    return count(amounts.are_amounts(cleaned(pc.unique(file.stored(name))))) > 0


def _unit_of_cells(file: TableFile, name: str, expected: str | None, whose: str) -> str | None:
    """What a workbook's number formats show, if anything. All must show the `expected` unit."""
    unit = None
    for unit, path, row in file.source.cell_units(name):
        fault = (
            f"{path}: column {name!r} must keep to one unit, but row {row} is formatted as {unit}"
        )
        if expected and unit != sign_of(expected):
            raise ValueError(f"{fault}, while {whose} in {sign_of(expected)}; convert it")
        if not expected:
            expected, whose = unit, "others are"
    return unit


def note_unit(file: TableFile, name: str, column: pa.ChunkedArray) -> None:
    """For the model to keep. `column` is what was read."""
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if not (is_numeric and file.is_untyped(name)):
        return
    floats = _floats(file, column)
    unit = agreement.unit_to_keep(_texts(file, name, column), floats)
    if shown := _unit_of_cells(file, name, expected=unit, whose="others are"):
        unit = percent_unit(floats, earlier=None) if shown == PERCENT else shown
    if unit:
        file.source.units[name] = unit


def require_trained_unit(
    file: TableFile, name: str, numbers: pa.ChunkedArray, trained_name: str
) -> None:
    """Where training had percentages, a file that stores numbers may have them as fractions."""
    source = file.source
    # Without a currency in training, that of one block binds the later ones.
    trained = source.hints.units.get(trained_name) or source.units.get(trained_name)
    rule, is_bare = "keep to one unit", np.ones(len(numbers), bool)
    if file.is_untyped(name):
        texts = _texts(file, name, numbers)
        try:
            agreement.require_trained_unit(texts, trained, source.parts[0].kind != CSV)
        except TextError as error:
            value = f"{texts[error.row].as_py()!r:.60}, which {error.doubt}; {error.remedy}"
            raise file.fault(name, rule, error.row, value) from None
        if not trained and (currency := agreement.only_unit(texts)):
            source.units[trained_name] = currency
    if _unit_of_cells(file, name, expected=trained, whose="training was") == PERCENT:
        if not trained:
            raise ValueError(
                f"{file.path}: column {name!r} is formatted as percentages, unlike in training; "
                "give it a plain format and numbers as in training, such as 12.5 or 0.125 for 12.5%"
            )
        return
    if fraction_limit(trained) is None:
        return
    if file.is_untyped(name):
        is_bare = ~amounts.are_amounts(cleaned(texts)).fill_null(False).to_numpy()
    floats = np.where(is_bare, _floats(file, numbers), np.nan)
    if (row := first_beyond_limit(floats, trained)) is not None:
        raise file.fault(name, rule, row, f"{floats[row]:g}, {TOO_LARGE}")


def require_trained_units(file: TableFile, names: Iterable[str]) -> None:
    """For columns that are no features, such as offsets."""
    for name in names:
        require_trained_unit(file, name, file.numbers(name), trained_name=name)


def as_checked(table: pa.Table | InputTable, hints: Hints) -> InputTable:
    """A file's features, marked so that the model takes its 250% for no mistaken fraction."""
    features = as_input(table)
    columns = percent_columns(hints.units, features.names, features.n_columns)
    return replace(features, parsed=features.parsed.union(columns))
