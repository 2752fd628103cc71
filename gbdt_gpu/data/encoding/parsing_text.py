"""Replace a table's text columns by the numbers or times that they spell.

Text is held as categories until a fit begins, since only then is it known which columns are
declared categorical, or what an earlier model made of them. Each distinct value is parsed once.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.table.categories import CategoryColumn
from gbdt_gpu.data.table.host_tables import HostTable
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.table.sentinels import are_sentinels
from gbdt_gpu.data.table.units import TOO_LARGE, first_beyond_limit, percent_columns

if TYPE_CHECKING:  # it imports pyarrow, which is slow, and tables without text do not need it
    from gbdt_gpu.data.table.text.converting import Converted


class Parsed(NamedTuple):
    """A table after its text has been parsed, and how that text was written."""

    features: InputTable
    # As in `Notation`: by column name, or by position in a table without names.
    styles: Mapping[str, str] = {}
    units: Mapping[str, str] = {}


def text_columns(
    features: InputTable, positions: Iterable[int], collective: Collective
) -> dict[int, CategoryColumn]:
    """Those that hold text, with the categories of all workers, so that all decide alike."""
    columns = {
        position: features.coded[position].shared(collective) for position in sorted(positions)
    }
    return {position: column for position, column in columns.items() if column.is_text}


def require_fractions(
    features: InputTable, names: Sequence[str] | None, units: Mapping[str, str]
) -> None:
    """Where training had 12.5%, a table of numbers must have 0.125, and not 12.5."""
    for position, unit in percent_columns(units, names, features.n_columns).items():
        if position in features.coded or position in features.parsed:
            continue
        numbers = np.asarray(features.table.whole_column(position)[:], np.float64)
        if (row := first_beyond_limit(numbers, unit)) is not None:
            raise ValueError(f"{features.label(position)} has {numbers[row]:g}, {TOO_LARGE}")


def _with_unkept_rows(column: CategoryColumn, kept: np.ndarray | None) -> CategoryColumn:
    """A table's numeric columns keep the rows that were left out. Its categorical ones do not."""
    if kept is None:
        return column
    codes = np.full(kept.max(initial=-1) + 1, NONE, np.int32)
    codes[kept] = column.codes
    return replace(column, codes=codes)


def with_converted(
    features: InputTable,
    columns: Mapping[int, CategoryColumn],
    converted: Mapping[int, "Converted"],
    names: Sequence[str],
    missing_words: Sequence[str],
) -> Parsed:
    """The table with each `converted` column's numbers in place of its text."""
    table = features.table
    assert isinstance(table, HostTable)
    source = list(map(table.whole_column, range(table.shape[1])))
    coded, time_kinds = dict(features.coded), dict(features.times)
    styles, units = {}, {}
    for position, (values, time_kind, style, unit) in converted.items():
        if time_kind:
            time_kinds[position] = time_kind
        else:
            values = np.where(are_sentinels(values, missing_words), np.nan, values)
        if style:
            styles[names[position]] = style
        if unit:
            units[names[position]] = unit
        source[position] = _with_unkept_rows(columns[position], table.kept).look_up(values, np.nan)
        del coded[position]
    table = replace(table, source=tuple(source), dtype=np.dtype(np.float64))
    time_kinds = dict(sorted(time_kinds.items()))
    parsed = features.parsed.union(converted)
    features = replace(features, table=table, coded=coded, times=time_kinds, parsed=parsed)
    return Parsed(features, styles, units)


def parse_for_training(
    features: InputTable,
    declared: Collection[int],
    missing_words: Sequence[str],
    collective: Collective,
) -> Parsed:
    """Parse the text columns that spell numbers or times, unless they are declared categorical."""
    undeclared = [
        position
        for position, column in sorted(features.coded.items())
        if position not in declared and not collective.max(column.is_declared)
    ]
    if not (columns := text_columns(features, undeclared, collective)):
        return Parsed(features)
    from gbdt_gpu.data.table.text.converting import Converter, kind_of_column

    kinds = {
        position: kind
        for position, column in columns.items()
        if (kind := kind_of_column(column, column.counts(collective), not features.is_all_text))
    }
    if not kinds:
        return Parsed(features)
    names = features.names or list(map(str, range(features.n_columns)))
    to_convert = {position: columns[position] for position in kinds}
    converter = Converter(to_convert, names, styles={}, units={})
    converted = {
        position: converter.for_training(position, kind, features.label(position))
        for position, kind in kinds.items()
    }
    return with_converted(features, columns, converted, names, missing_words)
