"""Objectives for times to an event, some of which are known only within bounds."""

import numpy as np

from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.encoding import statistics
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas import losses, survival
from gbdt_gpu.formulas.arithmetic import within_step
from gbdt_gpu.formulas.elementary import safe_log
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives.base import LINKED_REACH, LINKED_STEP, Objective
from gbdt_gpu.objectives.regression import log_link_slope
from gbdt_gpu.objectives.search import LeafSums, Slope
from gbdt_gpu.params import defaults


class _Survival(Objective):
    loss = losses.GIVEN_WITH_LOG_LINK
    means_of = statistics.SURVIVAL
    longest_step, reach = LINKED_STEP, LINKED_REACH

    def strata(self, targets: Targets) -> np.ndarray | None:
        return np.isfinite(targets.bounds()[1])  # type: ignore[no-any-return]


class Aft(_Survival):
    """The accelerated failure time model, whose score is the logarithm of the time."""

    name = "aft"
    aliases = ("survival:aft",)
    metric = "aft_nloglik"
    kind = Kind.TIMES
    domain = staticmethod(domains.time_bounds)
    settings = ("aft_loss_distribution", "aft_loss_distribution_scale")

    def guess(self, targets: Targets) -> np.ndarray:
        lower, upper = targets.bounds()
        known = np.fmax(lower, np.nan_to_num(upper, posinf=0))
        return np.array([targets.mean(safe_log(np.where(known > 0, known, 1)))])

    def settle(self, rows: TargetRows) -> None:
        self._raise_step_limits(rows.targets, rows.targets.bounds())

    def split_derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        """In a linear tail the hessian vanishes, and min_child_weight would allow no split."""
        gradients, hessians = pair = self.derivatives(rows, scores)
        if self.params.booster == "rf":  # which has no such limit
            return pair
        return rows.vectors.apply(within_step, gradients, hessians, self.reach, out=pair)  # type: ignore[no-any-return]

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        distribution, scale = defaults.aft_error(self.params)
        formula = survival.AFT_DERIVATIVES[distribution]
        lower, upper = rows.log_bounds
        return rows.vectors.apply(formula, scores, lower, upper, scale)  # type: ignore[no-any-return]


class Cox(_Survival):
    """The partial likelihood, with Breslow's treatment of tied times."""

    name = "cox"
    aliases = ("survival:cox",)
    metric = "cox_nloglik"
    kind = Kind.HAZARDS
    domain = staticmethod(domains.right_censored)
    pointwise = False

    def settle(self, rows: TargetRows) -> None:
        rows.require_all("objective 'cox'")
        # With the baseline hazard held still, this is Poisson's loss of the events.
        self.label_share = 0.0 if self.params.max_delta_step is None else None

    def leaf_slope(self, leaves: LeafSums) -> Slope:
        return log_link_slope(leaves, power=1.0, label_share=0.0)

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        vectors, times = rows.vectors, rows.times
        at_risk = times.risk_sums(vectors.take(scores, times.order))
        steps = vectors.apply(survival.hazard_step, times.weighted_events, at_risk)
        cumulative = vectors.running(vectors.take(steps, times.backwards))
        baseline = vectors.take(cumulative, times.not_later)
        return vectors.apply(survival.cox_derivatives, scores, times.events, baseline)  # type: ignore[no-any-return]
