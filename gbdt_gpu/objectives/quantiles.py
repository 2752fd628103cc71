"""L1 and the pinball loss. They have no curvature, and their best steps are weighted quantiles."""

import math

import numpy as np

from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data import domains
from gbdt_gpu.data.rows import Rows
from gbdt_gpu.data.targets import Targets
from gbdt_gpu.formulas import losses
from gbdt_gpu.formulas.arithmetic import kink_along, moved, rounded
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.objectives.search import Line
from gbdt_gpu.params import Params, defaults

_WHOLE_BITS = 51


def _best_weight(rows: Rows, output: int, level: float, scores: Array, direction: Array) -> float:
    """A row that moves down meets its kink from the other side, and so has the opposite level."""
    v = rows.vectors
    kinks, masses = v.apply(kink_along, scores, rows.label(output), direction, rows.weights)
    pull = v.apply(losses.pinball, 0.0, direction, level, 1 - level, rows.weights)
    total = float(v.totals(masses)[0])
    if not 0 < total < math.inf:
        return 0.0
    whole = v.apply(rounded, masses, 2.0 ** min(_WHOLE_BITS - math.frexp(total)[1], 1023))
    share = min(max(float(v.totals(pull)[0]) / total, 2.0**-53), 1.0)
    return float(v.quantiles(kinks, whole, v.apply(moved, 0.0, 0.0, whole), 1, share)[0])


class L1(Objective):
    name, metric = "l1", "mae"
    aliases = ("reg:absoluteerror", "regression_l1", "mae", "absolute_error", "mean_absolute_error")
    unit_hessian = searches_leaves = True

    @property
    def levels(self) -> list[float]:
        return [0.5] * self.n_outputs

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.pinball_derivatives, scores, 1.0, 1.0)

    def base_scores(self, rows: Rows) -> np.ndarray:
        return self._searched(rows, np.zeros(self.n_outputs))

    def steps(self, rows: Rows, line: Line) -> np.ndarray:
        """With a direction, each output is one group."""
        v, count, found = rows.vectors, self.n_outputs, np.zeros(len(line.reach))
        own = zip(self.levels, lines(line.scores, count), lines(line.groups, count), strict=True)
        for output, (level, scores, groups) in enumerate(own):
            if line.direction is None:
                residuals = v.apply(moved, rows.label(output), -1.0, scores)
                found += v.quantiles(residuals, rows.whole_weights, groups, len(found), level)
            else:
                direction = lines(line.direction, count)[output]
                found[output] = _best_weight(rows, output, level, scores, direction)
        return np.clip(found, -line.reach, line.reach)  # type: ignore[no-any-return]


class Quantile(L1):
    name, metric, kind = "quantile", "pinball", Kind.QUANTILES
    aliases = ("reg:quantileerror", "pinball")  # type: ignore[assignment]
    domain = staticmethod(domains.one_column)
    settings = ("quantile_alpha",)

    @classmethod
    def outputs_for(cls, params: Params, targets: Targets) -> int:
        return len(params.quantile_alpha or defaults.QUANTILE_LEVELS)

    @property
    def levels(self) -> list[float]:
        return self.params.quantile_alpha or defaults.QUANTILE_LEVELS

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        above = [1 - level for level in self.levels]
        return self._by_line(rows, losses.pinball_derivatives, scores, self.levels, above)
