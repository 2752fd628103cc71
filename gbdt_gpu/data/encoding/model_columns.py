"""Read a table as a model's training table was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.data.encoding.encoder import Encoding
from gbdt_gpu.data.encoding.parsing_text import (
    Parsed,
    require_fractions,
    text_columns,
    with_converted,
)
from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.table.sentinels import without_sentinels


@dataclass(frozen=True)
class Notation:
    """How the training table was written."""

    missing_words: tuple[str, ...] = ()
    # By column name, a decimal mark or an order of day and month: one of STYLES.
    styles: Mapping[str, str] = field(default_factory=dict)
    # By column name, a currency or the range of its percentages, as in `data.table.units`.
    units: Mapping[str, str] = field(default_factory=dict)

    def updated(self, styles: Mapping[str, str], units: Mapping[str, str]) -> "Notation":
        """With what more rows have shown."""
        return Notation(self.missing_words, {**self.styles, **styles}, {**self.units, **units})


class ModelColumns(NamedTuple):
    """All that a model knows of its training table's columns."""

    names: tuple[str, ...] | None
    n_columns: int
    notation: Notation
    encoding: Encoding

    def read(self, X: Any) -> InputTable:
        """A user's table with the model's columns, in its order, and ready to be encoded."""
        features = as_input(X, self.names).arranged(self.names, self.n_columns)
        features = without_sentinels(features, self.notation.missing_words)
        return self.encoding.reading(self.parse_text(features).features)

    def parse_text(self, features: InputTable, collective: Collective = ALONE) -> Parsed:
        """Parse text where training had numbers or times. `features` has the model's columns."""
        encoding, styles, units = self.encoding, self.notation.styles, self.notation.units
        require_fractions(features, self.names, units)
        if not features.coded:
            return Parsed(features)
        names = self.names or list(map(str, range(self.n_columns)))

        def was_text(position: int) -> bool:
            if position not in encoding.categories or position in encoding.times:
                return False
            # Numbers that are categories match their own text, unless that has a decimal comma.
            return styles.get(names[position]) != "," or not encoding.holds_numbers(position)

        not_text = [position for position in features.coded if not was_text(position)]
        if not (columns := text_columns(features, not_text, collective)):
            return Parsed(features)
        from gbdt_gpu.data.table.text.converting import Converter  # which imports pyarrow

        converter, converted = Converter(columns, names, styles, units), {}
        for position in columns:
            time_kind, label = encoding.times.get(position), features.label(position)
            converted[position] = converter.as_in_training(position, time_kind, label)
        return with_converted(features, columns, converted, names, self.notation.missing_words)
