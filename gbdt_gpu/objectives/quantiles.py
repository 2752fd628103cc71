"""L1 and the pinball loss. They have no curvature, and their best steps are weighted quantiles."""

import math

import numpy as np

from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas import losses
from gbdt_gpu.formulas.arithmetic import kink_along, moved, rounded
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives.base import Objective, label_spread
from gbdt_gpu.objectives.search import Line
from gbdt_gpu.params import Params, defaults

_WHOLE_BITS = 51


def _best_weight(rows: Rows, labels: Array, level: float, scores: Array, direction: Array) -> float:
    """A row that moves down meets its kink from the other side, and so has the opposite level."""
    v = rows.vectors
    kinks, masses = v.apply(kink_along, scores, labels, direction, rows.weights)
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

    def settle(self, rows: Rows) -> None:
        spreads = [spread or 1.0 for spread in label_spread(rows)]
        self._spreads = spreads * (self.n_outputs // len(spreads))

    def split_derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        formula = losses.pinball_split_derivatives
        return self._by_line(rows, formula, scores, 1.0, 1.0, self._spreads)

    def base_scores(self, rows: Rows) -> np.ndarray:
        return self._searched(rows, np.zeros(self.n_outputs))

    def steps(self, rows: Rows, line: Line) -> np.ndarray:
        """With a direction, each output is one group."""
        v, count, found = rows.vectors, self.n_outputs, np.zeros(len(line.reach))
        own = zip(self.levels, lines(line.scores, count), lines(line.groups, count), strict=True)
        for output, (level, scores, groups) in enumerate(own):
            if line.direction is None:
                residuals = v.apply(moved, self._label(rows, output), -1.0, scores)
                found += v.quantiles(residuals, rows.whole_weights, groups, len(found), level)
            else:
                direction = lines(line.direction, count)[output]
                found[output] = _best_weight(
                    rows, self._label(rows, output), level, scores, direction
                )
        return np.clip(found, -line.reach, line.reach)  # type: ignore[no-any-return]


class Quantile(L1):
    name, metric, kind = "quantile", "pinball", Kind.QUANTILES
    aliases = ("reg:quantileerror", "pinball")  # type: ignore[assignment]
    domain = staticmethod(domains.one_column)
    settings = ("quantile_alpha", "quantile_shift")

    @classmethod
    def outputs_for(cls, params: Params, targets: Targets) -> int:
        count = len(params.quantile_alpha or defaults.QUANTILE_LEVELS)
        if params.quantile_shift and len(params.quantile_shift) != count:
            raise ValueError(
                f"quantile_shift has {len(params.quantile_shift)} number(s), "
                f"but quantile_alpha has {count} level(s)"
            )
        return count

    @property
    def levels(self) -> list[float]:
        return self.params.quantile_alpha or defaults.QUANTILE_LEVELS

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        above = [1 - level for level in self.levels]
        return self._by_line(rows, losses.pinball_derivatives, scores, self.levels, above)

    def split_derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        formula, above = losses.pinball_split_derivatives, [1 - level for level in self.levels]
        return self._by_line(rows, formula, scores, self.levels, above, self._spreads)

    def _label(self, rows: Rows, output: int) -> Array:
        """A model of shifted labels predicts their quantile with that shift."""
        if not self.params.quantile_shift:
            return rows.labels
        return rows.vectors.apply(moved, rows.labels, 1.0, self.params.quantile_shift[output])
