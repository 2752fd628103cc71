"""Smooth objectives for real-valued labels, with a column of labels for each output."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.records import Penalties
from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas import losses
from gbdt_gpu.formulas.arithmetic import moved, slopes_along
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.formulas.gain import leaf_weight
from gbdt_gpu.objectives.base import (
    LINKED_REACH,
    LINKED_STEP,
    Objective,
    label_means,
    label_spread,
    positive_range,
)
from gbdt_gpu.objectives.search import LeafSums, Line, Slope
from gbdt_gpu.params import Params, defaults

# In place of a mean of zero, whose logarithm would be minus infinity.
_LEAST_MEAN = 1e-15
# Huber: a leaf's rows may all be outliers, so its step is damped. The damping falls to 1/e at this
# many rows, and is gone at twice as many.
_FEW_ROWS = 10


class SquaredError(Objective):
    name = "squared_error"
    loss = losses.SQUARED_ERROR
    metric = "rmse"
    aliases = (
        "reg:squarederror",
        "reg:linear",
        "regression",
        "regression_l2",
        "l2",
        "mse",
        "mean_squared_error",
    )
    unit_hessian = guess_is_best = True

    def guess(self, targets: Targets) -> np.ndarray:
        return label_means(targets)

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        return self.apply_by_output(rows, losses.squared_error_derivatives, scores)


class Huber(Objective):
    """Beyond delta the loss has no curvature, so its hessians cannot size a leaf. Trees are grown
    as for least squares, and each leaf then takes a step of reweighted least squares.
    """

    name = metric = "huber"
    settings = ("huber_delta",)
    unit_hessian = searches_leaves = True

    def settle(self, rows: TargetRows) -> None:
        self._mean_weight = rows.targets.mean_weight
        if self.params.huber_delta is None:
            self.params = replace(self.params, huber_delta=max(label_spread(rows)) or 1.0)

    def guess(self, targets: Targets) -> np.ndarray:
        return label_means(targets)

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        return self.apply_by_output(rows, losses.huber_derivatives, scores, self.params.huber_delta)

    def split_derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        delta = self.params.huber_delta
        return self.apply_by_output(rows, losses.huber_split_derivatives, scores, delta)

    def leaf_steps(self, rows: TargetRows, line: Line, penalties: Penalties) -> np.ndarray:
        """A damped step of reweighted least squares.

        A leaf that only a few rows pull on moves by at most delta, as if its hessians were 1, since
        they may be outliers. Many outliers do not share a leaf by chance, so with more rows the
        damping fades, and the leaf reaches its labels from any distance.
        """
        vectors = rows.vectors
        arrays = *self.derivatives(rows, line.scores), vectors.empty(line.scores.size)
        by_output = zip(*(lines(array, self.n_outputs) for array in arrays), strict=True)
        for gradients, hessians, weights in by_output:
            out = gradients, hessians
            vectors.apply(slopes_along, gradients, hessians, 1.0, rows.weights, out=out)
            vectors.apply(moved, rows.weights, 0.0, hessians, out=weights)  # a copy of the weights
        gradient, hessian, weight = (
            vectors.totals(array, line.groups, len(line.reach)) for array in arrays
        )
        # reg_lambda is in the unit of the weights, and by default that of one row.
        row_weight = min(penalties.reg_lambda or 1, self._mean_weight)
        pulling_rows = np.abs(gradient) / self.params.huber_delta / row_weight
        caution = exp(-np.square(np.minimum(pulling_rows / _FEW_ROWS, 30)))
        damping = caution * (weight - hessian + penalties.reg_lambda)
        steps = leaf_weight(gradient, hessian, damping, penalties.reg_alpha)
        return np.clip(np.where(weight > 0, steps, 0.0), -line.reach, line.reach)


class _LogLink(Objective):
    """The loss of labels whose variance is proportional to a `power` of their mean.

    A second-order step falls far short where the mean is many times the labels, or a small part of
    them. So leaves take the exact step. With max_delta_step, they step as in XGBoost and LightGBM.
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

    def settle(self, rows: TargetRows) -> None:
        self._raise_step_limits(rows.targets, rows.targets.labels)

    def hessian_unit(self, targets: Targets) -> float:
        """The hessian of the least positive label, which is taken to stand for one event."""
        least = positive_range(targets, targets.labels)[0]
        return min(1.0, float(exp((2 - self.power) * safe_log(np.float64(least)))))

    def guess(self, targets: Targets) -> np.ndarray:
        means = label_means(targets)
        return safe_log(np.where(means > 0, means, _LEAST_MEAN))  # type: ignore[no-any-return]

    def leaf_slope(self, leaves: LeafSums) -> Slope | None:
        share = self.label_share
        return None if share is None else log_link_slope(leaves, self.power, share)


def log_link_slope(leaves: LeafSums, power: float, label_share: float) -> Slope:
    """The slope of a leaf's loss after a step. See `log_link_step` for the terms."""
    of_mean = leaves.hessian + label_share * leaves.gradient
    of_label = of_mean - leaves.gradient
    return lambda steps: of_mean * exp((2 - power) * steps) - of_label * exp((1 - power) * steps)


class Poisson(_LogLink):
    name = "poisson"
    aliases = ("count:poisson",)
    metric = "poisson_deviance"
    power = 1.0
    has_uneven_hessians = True

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        # As in XGBoost and LightGBM, a given limit makes the hessian that at the end of the step.
        damping = exp(np.float64(self.params.max_delta_step or 0))
        return self.apply_by_output(rows, losses.poisson_derivatives, scores, float(damping))


class Gamma(_LogLink):
    name = "gamma"
    aliases = ("reg:gamma",)
    metric = "gamma_deviance"
    domain = staticmethod(domains.positive)
    power = 2.0

    def _exact_label_share(self) -> float:
        """A half, not 1: the true hessian has no term of the mean, and vanishes if that is high."""
        return 0.5

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        return self.apply_by_output(rows, losses.gamma_derivatives, scores, self.label_share or 1.0)


class Tweedie(_LogLink):
    name = "tweedie"
    aliases = ("reg:tweedie",)
    metric = "tweedie_deviance"
    settings = ("tweedie_variance_power",)
    has_uneven_hessians = True

    def __init__(self, params: Params, n_outputs: int) -> None:
        self.power = params.tweedie_variance_power or defaults.TWEEDIE_POWER
        super().__init__(params, n_outputs)

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        return self.apply_by_output(rows, losses.tweedie_derivatives, scores, self.power)
