"""What the host needs to know of an objective."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import Penalties
from gbdt_gpu.backends.vectors import Array, Formula, lines
from gbdt_gpu.data.encoding import statistics
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.formulas.losses import GIVEN, Loss, identity, log_odds, sigmoid
from gbdt_gpu.metrics import Kind, Measure, Outputs
from gbdt_gpu.objectives.search import LeafSums, Line, Slope, search
from gbdt_gpu.params import Params

# How far a search may move a score under a link, where a leaf's best value can be infinite.
LINKED_REACH = 10.0
# Where hessians vanish faster than gradients, a second-order step overshoots without a limit.
LINKED_STEP = 2.0
# Where labels lie far apart, so many of the longest steps lead from the least to the greatest.
_STEPS_ACROSS = 4


class Objective(ABC):
    name: str
    # XGBoost's and LightGBM's names for it.
    aliases: tuple[str, ...] = ()
    # Its link; and its derivatives, if backends have them built in.
    loss: Loss = GIVEN
    kind = Kind.VALUES
    domain: Any = staticmethod(domains.finite)
    # The name of its default metric: one of METRICS, or of its own `measures`.
    metric: str | None
    measures: tuple[Measure, ...] = ()
    # The parameters that only it takes.
    settings: tuple[str, ...] = ()
    means_of = statistics.LABELS
    classifies = False
    pointwise = True
    unit_hessian = False
    # Whether a second-order step means nothing, so that leaves' values are always searched for.
    searches_leaves = False
    # Under a log link: as in `log_link_step`, if leaves are to take that step.
    label_share: float | None = None
    # Whether `guess` needs no search, unless there are offsets.
    guess_is_best = False
    # The defaults of max_delta_step, for second-order steps and for searches.
    longest_step = math.inf
    reach = math.inf

    def __init__(self, params: Params, n_outputs: int) -> None:
        self.params, self.n_outputs = params, n_outputs

    @classmethod
    def count_outputs(cls, params: Params, targets: Targets) -> int:
        if params.num_class is not None:
            raise ValueError(f"num_class is only for objective 'softmax', not {cls.name!r}")
        return cls.outputs_for(params, targets)

    @classmethod
    def outputs_for(cls, params: Params, targets: Targets) -> int:
        return len(targets.labels) if cls.kind in (Kind.VALUES, Kind.BINARY) else 1

    @classmethod
    def allows(cls, n_outputs: int) -> bool:
        return n_outputs == 1 or cls.kind not in (Kind.RANKS, Kind.TIMES, Kind.HAZARDS)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.name, self.kind, self.n_outputs, self.loss, self.params, self.measures)

    @property
    def built_in(self) -> bool:
        """Whether a workspace can take the derivatives by itself."""
        return not self.loss.is_given

    @property
    def is_linked(self) -> bool:
        """Whether predictions are a function of the scores, or may be so for a user's loss."""
        return self.reach < math.inf or callable(self.params.objective)

    def check(self, targets: Targets) -> None:
        """Raise a ValueError if some labels lie outside the domain, or do not suit the outputs."""
        self.domain(targets, f"objective {self.name!r}")
        self.check_outputs(targets)

    def check_outputs(self, targets: Targets) -> None:
        if self.outputs_for(self.params, targets) != self.n_outputs:
            raise ValueError(
                f"y has {len(targets.labels)} column(s), and the model {self.n_outputs} output(s)"
            )

    def settle(self, rows: Rows) -> None:
        """Fill in the defaults that depend on the training rows."""
        return

    def _reach_across(self, targets: Targets, values: np.ndarray) -> None:
        """Under a log link, lengthen the limits on a step to suit the span of the `values`."""
        least, greatest = positive_range(targets, values)
        span = float(safe_log(np.float64(greatest)) - safe_log(np.float64(least)))
        self.longest_step = max(LINKED_STEP, span / _STEPS_ACROSS)
        self.reach = max(LINKED_REACH, span)

    def strata(self, targets: Targets) -> np.ndarray | None:
        """The kinds of row of which a random share should get its part."""
        return None

    @abstractmethod
    def derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        """Gradients and hessians, not yet weighted. All have a line for each output."""

    def split_derivatives(self, rows: Rows, scores: Array) -> tuple[Array, Array]:
        """Those that a second-order tree is grown on."""
        return self.derivatives(rows, scores)

    def hessian_unit(self, targets: Targets) -> float:
        """What the labels' unit makes of hessians, if less than 1. Default penalties follow it."""
        return 1.0

    def fitted_measure(self, measure: Measure, class_factors: np.ndarray | None) -> Measure:
        """The same metric; but if it is the loss, with the weights that training gives classes."""
        return measure

    def _label(self, rows: Rows, output: int) -> Array:
        return rows.label(output)

    def _by_line(self, rows: Rows, formula: Formula, scores: Array, *others: Any) -> Any:
        """Apply `formula(score, label, *others)`. Any of `others` may be a list by output."""
        v, count = rows.vectors, self.n_outputs
        found = v.empty(scores.size), v.empty(scores.size)
        for k, (line, *out) in enumerate(
            zip(*(lines(a, count) for a in (scores, *found)), strict=True)
        ):
            own = (each[k] if isinstance(each, list) else each for each in others)
            v.apply(formula, line, self._label(rows, k), *own, out=tuple(out))
        return found

    def steps(self, rows: Rows, line: Line) -> np.ndarray:
        """For each group, the length of step that minimises the loss."""
        return search(self.derivatives, rows, line)

    def leaf_steps(self, rows: Rows, line: Line, penalties: Penalties) -> np.ndarray:
        """The values of a second-order tree's leaves, if it `searches_leaves`."""
        return self.steps(rows, line)

    def leaf_slope(self, leaves: LeafSums) -> Slope | None:
        """For leaves whose rows have the base score: the loss's slope after a step in each, if
        their sums tell it. A forest then finds its values without a pass over the rows.
        """
        return None

    def forest_steps(self, rows: Rows, line: Line) -> np.ndarray:
        """The values of a forest's leaves, from the rows."""
        return self.steps(rows, line)

    def score_of(self, prediction: float) -> float:
        """The inverse of the link, for base_score. One with a new link overrides this."""
        if self.loss.response is sigmoid and 0 < prediction < 1:
            return float(log_odds(np.float64(prediction)))
        if self.loss.response is exp and prediction > 0:
            return float(safe_log(np.float64(prediction)))
        if self.loss.response is not identity or self.loss.softmax:
            raise ValueError(f"objective {self.name!r} cannot start from base_score {prediction}")
        return prediction

    def guess(self, targets: Targets) -> np.ndarray:
        """Constants near the best ones, as if there were no offsets."""
        return np.zeros(self.n_outputs)

    def base_scores(self, rows: Rows) -> np.ndarray:
        """The constants that minimise the loss, one per output."""
        targets, guess = rows.targets, self.guess(rows.targets)
        if not self.pointwise or (self.guess_is_best and targets.offsets is None):
            return guess
        if targets.offsets is not None:
            targets.start(guess)  # refuses a wrong number of columns
            guess = guess - [targets.mean(line) for line in targets.offsets]
        return self._searched(rows, guess)

    def _searched(self, rows: Rows, guess: np.ndarray) -> np.ndarray:
        v, count = rows.vectors, self.n_outputs
        scores, groups = v.put(rows.targets.start(guess)), v.put(np.arange(count).repeat(rows.size))
        return guess + self.steps(
            rows, Line(scores, None, groups, np.full(count, self.reach), count)
        )


def means(targets: Targets) -> np.ndarray:
    return np.array([targets.mean(column) for column in targets.labels])


def positive_range(targets: Targets, values: np.ndarray) -> tuple[float, float]:
    """The least and greatest of all workers' positive, finite `values`; or 1 and 1."""
    usable = (values > 0) & (values < np.inf)
    least = -targets.collective.max(-values.min(where=usable, initial=np.inf))
    greatest = targets.collective.max(values.max(where=usable, initial=0))
    return (float(least), float(greatest)) if greatest else (1.0, 1.0)


def label_spread(rows: Rows) -> list[float]:
    """Each column of labels' median absolute deviation; or if that is 0, their mean one."""
    vectors, one_group = rows.vectors, rows.vectors.put(np.zeros(rows.size))

    def median(values: np.ndarray) -> float:
        on_backend = vectors.put(values)
        return float(vectors.quantiles(on_backend, rows.whole_weights, one_group, 1, 0.5)[0])

    deviations = (np.abs(column - median(column)) for column in rows.targets.labels)
    return [median(column) or rows.targets.mean(column) for column in deviations]
