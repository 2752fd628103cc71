"""The base class of the objectives. The package's docstring says how to add one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import Penalties
from gbdt_gpu.backends.vectors import Array, Formula
from gbdt_gpu.data.encoding import statistics
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.formulas.losses import GIVEN, Loss, identity, log_odds, sigmoid
from gbdt_gpu.metrics import Kind, Measure, Outputs, find_metrics
from gbdt_gpu.metrics.pointwise import for_output
from gbdt_gpu.objectives.search import LeafSums, Line, Slope, search
from gbdt_gpu.params import Params
from gbdt_gpu.params.table import VECTOR_LEAVES

# The most that a line search moves a score under a link, where a leaf's best value can be infinite.
LINKED_REACH = 10.0
# The same for a second-order step, which overshoots where hessians vanish faster than gradients.
LINKED_STEP = 2.0
# If labels lie far apart, the limit is raised until this many steps span them.
_STEPS_ACROSS = 4


class Objective(ABC):
    """A loss, with all that a fit needs to know of it.

    A subclass must set `name` and `metric`, and write `derivatives`. The other attributes and
    methods suit a smooth loss of real labels that predicts its raw scores; override those that
    differ.

    `rows` holds a set's labels and weights on the backend that trains, and `rows.vectors` computes
    there. `targets` holds the same as NumPy arrays. Scores, gradients and hessians are flat arrays
    of the backend, with all rows of the first output before those of the next.
    """

    # What users write, and what model files store.
    name: str
    # The name of the default metric: one in metrics/table.py, or in `measures`.
    metric: str | None
    # XGBoost's and LightGBM's names for it.
    aliases: tuple[str, ...] = ()
    # Holds the link. GIVEN predicts the raw score, GIVEN_WITH_LOG_LINK its exponential, and
    # `Loss(name, as_given, formula)` any other formula of it. Only the commonest losses have their
    # derivatives here too, which backends then compile into their own loops.
    loss: Loss = GIVEN
    # What the scores mean, which decides the metrics that suit them.
    kind = Kind.VALUES
    # The check of the labels: a function from data/targets/domains.py.
    domain: Any = staticmethod(domains.finite)
    # Metrics that come with this objective.
    measures: tuple[Measure, ...] = ()
    # The names of the parameters that only this objective takes.
    settings: tuple[str, ...] = ()
    # What the target statistics of a categorical column average.
    means_of = statistics.LABELS
    # Whether the labels are classes.
    classifies = False
    # Whether the loss is a sum of terms that each depend on one row alone.
    pointwise = True
    # Whether every hessian from `split_derivatives` is 1, which spares backends some work.
    unit_hessian = False
    # Whether rows that matter may have hessians far below the rest's for good, as small counts do
    # beside large ones. Narrow gradients would round them away.
    has_uneven_hessians = False
    # Whether a leaf takes its value from `leaf_steps`, since a second-order step means nothing.
    searches_leaves = False
    # If set, leaves take the exact step under a log link. See `formulas.gain.log_link_step`.
    label_share: float | None = None
    # Whether `guess` gives the best constants, so that only a base_margin calls for a search.
    guess_is_best = False
    # The default of max_delta_step, for second-order steps and for line searches. Under a link,
    # set them to LINKED_STEP and LINKED_REACH.
    longest_step = math.inf
    reach = math.inf

    def __init__(self, params: Params, n_outputs: int) -> None:
        self.params, self.n_outputs = params, n_outputs

    @abstractmethod
    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        """The loss's gradients and hessians by the raw scores. The caller applies rows' weights."""

    def apply_by_output(
        self, rows: TargetRows, formula: Formula, scores: Array, *settings: Any
    ) -> tuple[Array, Array]:
        """The gradients and hessians from `formula(score, label, *settings)`, for all outputs.

        A setting is a number, or a list with one for each output.
        """
        if len(rows.targets.labels) == self.n_outputs > 1 and all(map(np.isscalar, settings)):
            return rows.vectors.apply(formula, scores, rows.labels, *settings)  # type: ignore[no-any-return]
        gradients, hessians = rows.vectors.empty(scores.size), rows.vectors.empty(scores.size)
        for output in range(self.n_outputs):
            part = slice(output * rows.size, (output + 1) * rows.size)
            labels, constants = self.labels_for(rows, output), for_output(settings, output)
            out = gradients[part], hessians[part]
            rows.vectors.apply(formula, scores[part], labels, *constants, out=out)
        return gradients, hessians

    def labels_for(self, rows: TargetRows, output: int) -> Array:
        """The labels that one output is fitted to. Override it only if `y` has one column."""
        return rows.label(output)

    # The outputs, and the labels that suit them.

    @classmethod
    def count_outputs(cls, params: Params, targets: Targets) -> int:
        """How many scores a new model gives each row."""
        if params.num_class is not None:
            raise ValueError(f"num_class is only for objective 'softmax', not {cls.name!r}")
        return cls.outputs_for(params, targets)

    @classmethod
    def outputs_for(cls, params: Params, targets: Targets) -> int:
        """How many outputs these labels call for."""
        return len(targets.labels) if cls.kind in (Kind.VALUES, Kind.BINARY) else 1

    @classmethod
    def allows(cls, n_outputs: int) -> bool:
        """Whether a model from a file can have this many outputs."""
        return n_outputs == 1 or cls.kind not in (Kind.RANKS, Kind.TIMES, Kind.HAZARDS)

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.name, self.kind, self.n_outputs, self.loss, self.params, self.measures)

    @property
    def built_in(self) -> bool:
        """Whether backends compute the derivatives from `loss`, without calling `derivatives`."""
        return not self.loss.is_given

    @property
    def has_vector_leaves(self) -> bool:
        """Whether one tree serves several outputs."""
        return self.params.multi_strategy == VECTOR_LEAVES and self.n_outputs > 1

    @property
    def is_linked(self) -> bool:
        """Whether a link lies between scores and predictions, as it may for a user's loss.

        An objective says that it has one by setting a finite `reach`.
        """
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

    def find_measures(self, metrics: Sequence[Any] | None) -> list[Measure]:
        """Look up the `metrics`; without any, the default one."""
        if not metrics and self.metric is None:
            raise ValueError("a custom objective has no metric of its own; name one in eval_metric")
        return find_metrics(metrics or [self.metric], self.outputs)

    def check_scorable(self, targets: Targets, measures: list[Measure]) -> None:
        """Raise a ValueError if the labels of a set do not suit the metrics or the outputs."""
        for measure in measures:
            measure.check(targets, self.outputs)
        self.check_outputs(targets)

    # Before the first round.

    def settle(self, rows: TargetRows) -> None:
        """Work out what depends on the training rows, such as a default. A fit calls it first."""
        return

    def _raise_step_limits(self, targets: Targets, values: np.ndarray) -> None:
        """Under a log link, raise the limits on a step to suit the span of the `values`."""
        least, greatest = positive_range(targets, values)
        span = float(safe_log(np.float64(greatest)) - safe_log(np.float64(least)))
        self.longest_step = max(LINKED_STEP, span / _STEPS_ACROSS)
        self.reach = max(LINKED_REACH, span)

    def strata(self, targets: Targets) -> np.ndarray | None:
        """Each row's stratum, such as its class, if folds and held-out sets are stratified."""
        return None

    def hessian_unit(self, targets: Targets) -> float:
        """A factor of at most 1 on the default penalties, if small labels make small hessians."""
        return 1.0

    def fitted_measure(self, measure: Measure, class_factors: np.ndarray | None) -> Measure:
        """The metric for validation sets. If it is the loss, it weights classes as the fit does."""
        return measure

    def score_of(self, prediction: float) -> float:
        """The raw score for the parameter base_score. An objective with a new link overrides it."""
        if self.loss.response is sigmoid and 0 < prediction < 1:
            return float(log_odds(np.float64(prediction)))
        if self.loss.response is exp and prediction > 0:
            return float(safe_log(np.float64(prediction)))
        if self.loss.response is not identity or self.loss.softmax:
            raise ValueError(f"objective {self.name!r} cannot start from base_score {prediction}")
        return prediction

    def guess(self, targets: Targets) -> np.ndarray:
        """For each output, a raw score from which `base_scores` searches. It ignores offsets."""
        return np.zeros(self.n_outputs)

    def base_scores(self, rows: TargetRows) -> np.ndarray:
        """For each output, the constant score that minimises the loss. The model starts there."""
        targets, guess = rows.targets, self.guess(rows.targets)
        if not self.pointwise or (self.guess_is_best and targets.offsets is None):
            return guess
        if targets.offsets is not None:
            targets.start(guess)  # refuses a wrong number of columns
            guess = guess - list(map(targets.mean, targets.offsets))
        return self._search_constants(rows, guess)

    def _search_constants(self, rows: TargetRows, guess: np.ndarray) -> np.ndarray:
        line = Line(
            scores=rows.vectors.put(rows.targets.start(guess)),
            direction=None,
            groups=rows.vectors.put(np.arange(self.n_outputs).repeat(rows.size)),
            reach=np.full(self.n_outputs, self.reach),
            n_outputs=self.n_outputs,
        )
        return guess + self.steps(rows, line)

    # In each round.

    def split_derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        """The derivatives that trees are grown on. Override it if the true ones split badly."""
        return self.derivatives(rows, scores)

    def steps(self, rows: TargetRows, line: Line) -> np.ndarray:
        """A line search: for each group of rows, the length of step that minimises the loss."""
        return search(self.derivatives, rows, line)

    def leaf_steps(self, rows: TargetRows, line: Line, penalties: Penalties) -> np.ndarray:
        """The values of a tree's leaves, which are the groups, if it `searches_leaves`."""
        return self.steps(rows, line)

    def forest_steps(self, rows: TargetRows, line: Line) -> np.ndarray:
        """The values of the leaves of a random forest under a link."""
        return self.steps(rows, line)

    def leaf_slope(self, leaves: LeafSums) -> Slope | None:
        """The loss's slope after a step from the base score in each leaf, if the sums tell it.

        A random forest then needs no pass over the rows in `forest_steps`.
        """
        return None


def label_means(targets: Targets) -> np.ndarray:
    """The weighted mean of each column of labels."""
    return np.array(list(map(targets.mean, targets.labels)))


def positive_range(targets: Targets, values: np.ndarray) -> tuple[float, float]:
    """The least and greatest of all workers' positive, finite `values`; or 1 and 1."""
    usable = (values > 0) & (values < np.inf)
    least = -targets.collective.max(-values.min(where=usable, initial=np.inf))
    greatest = targets.collective.max(values.max(where=usable, initial=0))
    return (float(least), float(greatest)) if greatest else (1.0, 1.0)


def label_spread(rows: TargetRows) -> list[float]:
    """Each column of labels' median absolute deviation; or if that is 0, their mean one."""
    vectors, one_group = rows.vectors, rows.vectors.put(np.zeros(rows.size))

    def median(values: np.ndarray) -> float:
        on_backend = vectors.put(values)
        return float(vectors.quantiles(on_backend, rows.whole_weights, one_group, 1, 0.5)[0])

    deviations = (np.abs(column - median(column)) for column in rows.targets.labels)
    return [median(column) or rows.targets.mean(column) for column in deviations]
