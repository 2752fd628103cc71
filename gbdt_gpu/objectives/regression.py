"""Smooth objectives for real-valued labels, with a column of labels for each output."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.records import Penalties
from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas import losses
from gbdt_gpu.formulas.arithmetic import moved, slopes_along
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.formulas.gain import leaf_weight
from gbdt_gpu.objectives.base import (
    LINKED_REACH,
    LINKED_STEP,
    Objective,
    label_spread,
    means,
    positive_range,
)
from gbdt_gpu.objectives.search import LeafSums, Line, Slope
from gbdt_gpu.params import Params, defaults

# In place of a mean of zero, whose logarithm would be minus infinity.
_LEAST_MEAN = 1e-15
# Huber: about so many rows in one leaf may all be outliers.
_FEW_ROWS = 10


class SquaredError(Objective):
    name, loss, metric = "squared_error", losses.SQUARED_ERROR, "rmse"
    aliases = ("reg:squarederror", "regression", "regression_l2", "l2", "mse", "mean_squared_error")
    unit_hessian = guess_is_best = True

    def guess(self, targets: Targets) -> np.ndarray:
        return means(targets)

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.squared_error_derivatives, scores)


class Huber(Objective):
    """Beyond delta the loss has no curvature, so its hessians cannot size a leaf. Trees are grown
    as for least squares, and each leaf then takes a step of reweighted least squares.
    """

    name = metric = "huber"
    settings = ("huber_delta",)
    unit_hessian = searches_leaves = True

    def settle(self, rows: Rows) -> None:
        if self.params.huber_delta is None:
            self.params = replace(self.params, huber_delta=max(label_spread(rows)) or 1.0)

    def guess(self, targets: Targets) -> np.ndarray:
        return means(targets)

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.huber_derivatives, scores, self.params.huber_delta)

    def split_derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.huber_split_derivatives, scores, self.params.huber_delta)

    def leaf_steps(self, rows: Rows, line: Line, penalties: Penalties) -> np.ndarray:
        """A leaf that few rows pull one way moves by at most delta, as if its hessians were 1.

        That keeps a few outliers from moving it. But many do not share a leaf by chance, so with
        more rows the step turns into the full one, by which a group arrives from any distance.
        """
        vectors, derivatives = rows.vectors, self.derivatives(rows, line.scores)
        weights = vectors.empty(line.scores.size)
        by_output = (lines(array, self.n_outputs) for array in (*derivatives, weights))
        for gradients, hessians, row_weights in zip(*by_output, strict=True):
            pair = gradients, hessians
            vectors.apply(slopes_along, *pair, 1.0, rows.weights, out=pair)
            vectors.apply(moved, rows.weights, 0.0, hessians, out=row_weights)
        gradient, hessian, weight = (
            vectors.totals(array, line.groups, len(line.reach)) for array in (*derivatives, weights)
        )
        # reg_lambda is in the unit of the weights, and by default that of one row.
        pulling_rows = np.abs(gradient) / self.params.huber_delta / (penalties.reg_lambda or 1)
        caution = exp(-np.square(np.minimum(pulling_rows / _FEW_ROWS, 30)))
        damping = caution * (weight - hessian + penalties.reg_lambda)
        steps = leaf_weight(gradient, hessian, damping, penalties.reg_alpha)
        return np.clip(np.where(weight > 0, steps, 0.0), -line.reach, line.reach)


class _LogLink(Objective):
    """A loss whose variance goes with a `power` of the mean.

    A second-order step falls far short where the mean is many times the labels, or a small part of
    them. So leaves take the exact one, unless max_delta_step asks for XGBoost's and LightGBM's.
    """

    loss = losses.GIVEN_WITH_LOG_LINK
    domain = staticmethod(domains.not_negative)
    longest_step, reach = LINKED_STEP, LINKED_REACH
    guess_is_best = True
    power: float

    def __init__(self, params: Params, n_outputs: int) -> None:
        super().__init__(params, n_outputs)
        if params.max_delta_step is None:
            self.label_share = self._exact_label_share()

    def _exact_label_share(self) -> float:
        return self.power - 1

    def settle(self, rows: Rows) -> None:
        self._reach_across(rows.targets, rows.targets.labels)

    def hessian_unit(self, targets: Targets) -> float:
        """The least label above 0 stands for one event."""
        least = positive_range(targets, targets.labels)[0]
        return min(1.0, float(exp((2 - self.power) * safe_log(np.float64(least)))))

    def guess(self, targets: Targets) -> np.ndarray:
        own = means(targets)
        return safe_log(np.where(own > 0, own, _LEAST_MEAN))  # type: ignore[no-any-return]

    def leaf_slope(self, leaves: LeafSums) -> Slope | None:
        share = self.label_share
        return None if share is None else log_link_slope(leaves, self.power, share)


def log_link_slope(leaves: LeafSums, power: float, label_share: float) -> Slope:
    """With the terms of `log_link_step`. It holds whatever the rows' scores are."""
    of_mean = leaves.hessian + label_share * leaves.gradient
    of_label = of_mean - leaves.gradient
    return lambda steps: of_mean * exp((2 - power) * steps) - of_label * exp((1 - power) * steps)


class Poisson(_LogLink):
    name, aliases, metric = "poisson", ("count:poisson",), "poisson_deviance"
    power = 1.0

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        # As in XGBoost and LightGBM, a given limit makes the hessian that at the end of the step.
        damping = exp(np.float64(self.params.max_delta_step or 0))
        return self._by_line(rows, losses.poisson_derivatives, scores, float(damping))


class Gamma(_LogLink):
    name, aliases, metric = "gamma", ("reg:gamma",), "gamma_deviance"
    domain = staticmethod(domains.positive)
    power = 2.0

    def _exact_label_share(self) -> float:
        """The true hessian has no term of the mean, and so vanishes where that is too high."""
        return 0.5

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.gamma_derivatives, scores, self.label_share or 1.0)


class Tweedie(_LogLink):
    name, aliases, metric = "tweedie", ("reg:tweedie",), "tweedie_deviance"
    settings = ("tweedie_variance_power",)

    def __init__(self, params: Params, n_outputs: int) -> None:
        self.power = params.tweedie_variance_power or defaults.TWEEDIE_POWER
        super().__init__(params, n_outputs)

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.tweedie_derivatives, scores, self.power)
