"""Read a table as a model's training table was read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.data.encoding.encoder import Encoding
from gbdt_gpu.data.encoding.parsing_text import Parsed, parse_as_in_training
from gbdt_gpu.data.table.inputs import Input, as_input
from gbdt_gpu.data.table.sentinels import without_sentinels


@dataclass(frozen=True)
class Notation:
    """How the training table was written."""

    missing_words: tuple[str, ...] = ()
    # By column name, a decimal mark or an order of day and month: one of STYLES.
    styles: Mapping[str, str] = field(default_factory=dict)


class ModelColumns(NamedTuple):
    """All that a model knows of its training table's columns."""

    names: tuple[str, ...] | None
    n_columns: int
    notation: Notation
    encoding: Encoding

    def read(self, X: Any) -> Input:
        """A user's table with the model's columns, in its order, and ready to be encoded."""
        features = as_input(X, self.names).arranged(self.names, self.n_columns)
        features = without_sentinels(features, self.notation.missing_words)
        return self.encoding.reading(self.parse_text(features).features)

    def parse_text(self, features: Input, collective: Collective = ALONE) -> Parsed:
        """Where training had numbers or times. `features` has the model's columns already."""
        return parse_as_in_training(
            features,
            encoding=self.encoding,
            feature_names=self.names,
            styles=self.notation.styles,
            missing_words=self.notation.missing_words,
            collective=collective,
        )
