"""Smooth objectives for real-valued labels, with a column of labels for each output."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data import domains
from gbdt_gpu.data.rows import Rows
from gbdt_gpu.data.targets import Targets
from gbdt_gpu.formulas import losses
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.objectives.base import LINKED_REACH, LINKED_STEP, Objective, means
from gbdt_gpu.params import defaults

# In place of a mean of zero, whose logarithm would be minus infinity.
_LEAST_MEAN = 1e-15


class SquaredError(Objective):
    name, loss, metric = "squared_error", losses.SQUARED_ERROR, "rmse"
    aliases = ("reg:squarederror", "regression", "regression_l2", "l2", "mse", "mean_squared_error")
    unit_hessian = guess_is_best = True

    def guess(self, targets: Targets) -> np.ndarray:
        return means(targets)

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.squared_error_derivatives, scores)


class Huber(Objective):
    name = metric = "huber"
    settings = ("huber_delta",)

    def settle(self, rows: Rows) -> None:
        if self.params.huber_delta is None:
            v, group = rows.vectors, rows.vectors.put(np.zeros(rows.size))

            def median(values: np.ndarray) -> float:
                return float(v.quantiles(v.put(values), rows.whole_weights, group, 1, 0.5)[0])

            errors = (np.abs(column - median(column)) for column in rows.targets.labels)
            delta = max(median(e) or rows.targets.mean(e) for e in errors)
            self.params = replace(self.params, huber_delta=delta or 1.0)

    def guess(self, targets: Targets) -> np.ndarray:
        return means(targets)

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.huber_derivatives, scores, self.params.huber_delta)


class _LogLink(Objective):
    loss = losses.GIVEN_WITH_LOG_LINK
    domain = staticmethod(domains.not_negative)
    longest_step, reach = LINKED_STEP, LINKED_REACH
    guess_is_best = True

    def guess(self, targets: Targets) -> np.ndarray:
        own = means(targets)
        return safe_log(np.where(own > 0, own, _LEAST_MEAN))  # type: ignore[no-any-return]


class Poisson(_LogLink):
    name, aliases, metric = "poisson", ("count:poisson",), "poisson_deviance"
    longest_step = 0.7

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        # As in XGBoost and LightGBM, the hessian is that at the end of the longest step.
        step = self.params.max_delta_step
        damping = exp(np.float64(self.longest_step if step is None else step))
        return self._by_line(rows, losses.poisson_derivatives, scores, float(damping))


class Gamma(_LogLink):
    name, aliases, metric = "gamma", ("reg:gamma",), "gamma_deviance"
    domain = staticmethod(domains.positive)

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        return self._by_line(rows, losses.gamma_derivatives, scores)


class Tweedie(_LogLink):
    name, aliases, metric = "tweedie", ("reg:tweedie",), "tweedie_deviance"
    settings = ("tweedie_variance_power",)

    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        power = self.params.tweedie_variance_power or defaults.TWEEDIE_POWER
        return self._by_line(rows, losses.tweedie_derivatives, scores, power)
