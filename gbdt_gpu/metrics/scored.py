"""What a metric is, and what it is given: a model's scores on some rows, and what they mean."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from gbdt_gpu.backends.vectors import Array, lines
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.losses import SOFTMAX, Loss, identity
from gbdt_gpu.params import Params


class Kind(Enum):
    """What a model's scores mean. It decides which metrics suit the model."""

    VALUES = "values"
    QUANTILES = "quantiles"
    BINARY = "log odds"
    CLASSES = "classes"
    RANKS = "ranks"
    TIMES = "log times"
    HAZARDS = "log hazards"
    # From a user's objective. Each metric takes such scores to be of the kind that it needs.
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Outputs:
    """What a metric needs to know of an objective."""

    objective: str
    kind: Kind
    count: int
    loss: Loss
    params: Params
    # The metrics that the objective brings with it.
    measures: "tuple[Measure, ...]" = ()


class Scored:
    """A model's raw scores on some rows, with all of one output before those of the next."""

    def __init__(self, rows: TargetRows, outputs: Outputs, scores: Array) -> None:
        self._vectors, self._rows, self._outputs = rows.vectors, rows, outputs
        self.scores = scores
        self.by_output = lines(scores, outputs.count)

    @cached_property
    def probabilities(self) -> Array:
        return self._vectors.respond(SOFTMAX, self.scores, self._outputs.count)

    @cached_property
    def predictions(self) -> Array:
        """The values that `Model.predict` gives, laid out as the scores are."""
        outputs = self._outputs
        if outputs.kind is Kind.CLASSES:
            return self.probabilities
        if outputs.kind is Kind.QUANTILES and outputs.count > 1:
            return self._sorted_within_rows()
        if outputs.loss.response is identity:
            return self.scores
        return self._vectors.apply(outputs.loss.response, self.scores)

    def _sorted_within_rows(self) -> Array:
        """Quantiles are fitted separately, and so may cross."""
        vectors = self._vectors
        by_row, runs = self._rows.by_row(self._outputs.count)
        values = vectors.take(self.scores, by_row)
        out = vectors.empty(self.scores.size)
        vectors.scatter(vectors.take(values, vectors.order(values, runs)), by_row, out)
        return out


# A metric, set up for one set of rows.
Scorer = Callable[[Scored], float]


@dataclass(frozen=True)
class Measure:
    """The definition of a metric. A user's `Metric` becomes one too."""

    name: str
    # Makes a `Scorer` from the `TargetRows`, the `Outputs`, and the number after any @ in the name.
    scorer: Callable[..., Scorer]
    # The scores and the labels that it takes.
    kinds: tuple[Kind, ...]
    domain: domains.Domain
    # Separated by spaces.
    aliases: str = ""
    higher_is_better: bool | None = False
    # What may follow an @ in its name, in words and as a test.
    setting: tuple[str, Callable[[float], bool]] | None = None
    single_output: bool = False

    def check(self, targets: Targets, outputs: Outputs) -> None:
        """Raise a ValueError if the labels do not suit the metric."""
        domain = self.domain
        labels_are_classes = Kind.CLASSES in self.kinds and outputs.count > len(targets.labels)
        if labels_are_classes and domain is not domains.anything:
            domain = domains.whole_below(outputs.count)
        domain(targets, f"metric {self.name!r}")
