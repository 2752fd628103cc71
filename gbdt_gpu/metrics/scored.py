"""What a metric is given: a model's scores on some rows, and what they mean."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import TYPE_CHECKING

from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.formulas.losses import SOFTMAX, Loss, identity
from gbdt_gpu.params import Params

if TYPE_CHECKING:
    from gbdt_gpu.metrics.table import Measure


class Kind(Enum):
    VALUES = "values"
    QUANTILES = "quantiles"
    BINARY = "log odds"
    CLASSES = "classes"
    RANKS = "ranks"
    TIMES = "log times"
    HAZARDS = "log hazards"
    # From a user's objective. Each metric takes such scores for those that it needs.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Outputs:
    objective: str
    kind: Kind
    count: int
    loss: Loss
    params: Params
    # The metrics that the objective brings with it.
    measures: "tuple[Measure, ...]" = ()


class Scored:
    def __init__(self, rows: Rows, outputs: Outputs, scores: Array) -> None:
        self._vectors, self._rows, self._outputs = rows.vectors, rows, outputs
        self.scores = scores
        self.lines = lines(scores, outputs.count)

    @cached_property
    def probabilities(self) -> Array:
        return self._vectors.respond(SOFTMAX, self.scores, self._outputs.count)

    @cached_property
    def predictions(self) -> Array:
        """As `Model.predict` gives them, a line for each output."""
        v, outputs = self._vectors, self._outputs
        if outputs.kind is Kind.CLASSES:
            return self.probabilities
        if outputs.kind is Kind.QUANTILES and outputs.count > 1:
            return self._uncrossed()
        if outputs.loss.response is identity:
            return self.scores
        return v.apply(outputs.loss.response, self.scores)

    def _uncrossed(self) -> Array:
        v, count = self._vectors, self._outputs.count
        by_row, runs = self._rows.by_row(count)
        values, out = v.take(self.scores, by_row), v.empty(self.scores.size)
        v.scatter(v.take(values, v.order(values, runs)), by_row, out)
        return out


# A metric, set up for one set of rows.
Scorer = Callable[[Scored], float]
