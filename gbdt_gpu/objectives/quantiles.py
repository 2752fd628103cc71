"""L1 and the pinball loss. They have no curvature, and their best steps are weighted quantiles."""

import math
from typing import Any

import numpy as np

from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas import losses
from gbdt_gpu.formulas.arithmetic import kink_along, moved, rounded
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives.base import Objective, label_spread
from gbdt_gpu.objectives.search import Line
from gbdt_gpu.params import Params, defaults

# Weights are scaled to whole numbers whose sum has this many bits.
_WHOLE_BITS = 51


def _best_step(
    rows: TargetRows, labels: Array, quantile: float, scores: Array, direction: Array
) -> float:
    """The step along `direction` that minimises the pinball loss.

    Each row's loss has a kink at the step where its score meets its label, and the best step is a
    weighted quantile of those. A row that moves down counts with 1 - `quantile`.
    """
    vectors = rows.vectors
    kinks, weights = vectors.apply(kink_along, scores, labels, direction, rows.weights)
    slopes = vectors.apply(losses.pinball, 0.0, direction, quantile, 1 - quantile, rows.weights)
    total = float(vectors.totals(weights)[0])
    if not 0 < total < math.inf:
        return 0.0
    whole = vectors.apply(rounded, weights, 2.0 ** min(_WHOLE_BITS - math.frexp(total)[1], 1023))
    share = min(max(float(vectors.totals(slopes)[0]) / total, 2.0**-53), 1.0)
    one_group = vectors.apply(moved, 0.0, 0.0, whole)
    return float(vectors.quantiles(kinks, whole, one_group, 1, share)[0])


class L1(Objective):
    name = "l1"
    metric = "mae"
    aliases = ("reg:absoluteerror", "regression_l1", "mae", "absolute_error", "mean_absolute_error")
    unit_hessian = searches_leaves = True

    @property
    def quantiles(self) -> list[float]:
        return [0.5] * self.n_outputs

    def _costs(self) -> tuple[Any, Any]:
        """What a score costs for each unit that it is too low, and for each that it is too high."""
        return 1.0, 1.0

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        below, above = self._costs()
        return self.apply_by_output(rows, losses.pinball_derivatives, scores, below, above)

    def settle(self, rows: TargetRows) -> None:
        spreads = [spread or 1.0 for spread in label_spread(rows)]
        self._spreads = spreads * (self.n_outputs // len(spreads))

    def split_derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        formula = losses.pinball_split_derivatives
        below, above = self._costs()
        return self.apply_by_output(rows, formula, scores, below, above, self._spreads)

    def base_scores(self, rows: TargetRows) -> np.ndarray:
        return self._search_constants(rows, np.zeros(self.n_outputs))

    def steps(self, rows: TargetRows, line: Line) -> np.ndarray:
        """With a direction, each output is one group."""
        vectors, steps = rows.vectors, np.zeros(len(line.reach))
        scores, groups = lines(line.scores, self.n_outputs), lines(line.groups, self.n_outputs)
        for output, quantile in enumerate(self.quantiles):
            labels = self.labels_for(rows, output)
            if line.direction is None:
                residuals = vectors.apply(moved, labels, -1.0, scores[output])
                steps += vectors.quantiles(
                    residuals, rows.whole_weights, groups[output], len(steps), quantile
                )
            else:
                direction = lines(line.direction, self.n_outputs)[output]
                steps[output] = _best_step(rows, labels, quantile, scores[output], direction)
        return np.clip(steps, -line.reach, line.reach)  # type: ignore[no-any-return]


class Quantile(L1):
    name = "quantile"
    metric = "pinball"
    kind = Kind.QUANTILES
    aliases = ("reg:quantileerror", "pinball")  # type: ignore[assignment]
    domain = staticmethod(domains.one_column)
    settings = ("quantile_alpha", "quantile_shift")

    @classmethod
    def outputs_for(cls, params: Params, targets: Targets) -> int:
        count = len(params.quantile_alpha or defaults.QUANTILES)
        if params.quantile_shift and len(params.quantile_shift) != count:
            raise ValueError(
                f"quantile_shift has {len(params.quantile_shift)} number(s), "
                f"but quantile_alpha has {count} quantile(s)"
            )
        return count

    @property
    def quantiles(self) -> list[float]:
        return self.params.quantile_alpha or defaults.QUANTILES

    def _costs(self) -> tuple[Any, Any]:
        return self.quantiles, [1 - quantile for quantile in self.quantiles]

    def labels_for(self, rows: TargetRows, output: int) -> Array:
        """Shifting the labels shifts the predicted quantile by as much."""
        if not self.params.quantile_shift:
            return rows.labels
        return rows.vectors.apply(moved, rows.labels, 1.0, self.params.quantile_shift[output])
