"""A user's own objective: a function from scores and labels to gradients and hessians."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.foreign import on_device
from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.targets import domains
from gbdt_gpu.data.targets.numeric import as_numbers, refuse_first_row
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.metrics import Kind
from gbdt_gpu.metrics.arguments import given_arrays, takes_labels_first
from gbdt_gpu.objectives.base import Objective
from gbdt_gpu.objectives.probes import Probe, probes, summary
from gbdt_gpu.params import Params

# What `Custom` takes from the objective that it is like.
_BORROWED_FIELDS = "name", "loss", "kind", "metric", "measures", "means_of", "classifies", "reach"
_BORROWED_METHODS = "check", "check_outputs", "score_of", "strata", "fitted_measure"


@dataclass(frozen=True)
class Linked:
    """A function whose labels and predictions are those of the objective named `like`."""

    function: Callable[..., Any]
    like: str

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


class Unlinked(Objective):
    """A user's function as an objective that takes any labels, and predicts raw scores."""

    name = "custom"
    metric = None
    kind = Kind.UNKNOWN
    has_uneven_hessians = True  # for all that is known of it
    domain = staticmethod(domains.anything)

    @classmethod
    def count_outputs(cls, params: Params, targets: Targets) -> int:
        return cls.outputs_for(params, targets)

    @classmethod
    def outputs_for(cls, params: Params, targets: Targets) -> int:
        return params.num_class or (1 if targets.censored else len(targets.labels))

    @cached_property
    def _function(self) -> Callable[[Any, Any], Any]:
        function: Any = self.params.objective
        return function.function if isinstance(function, Linked) else function  # type: ignore[no-any-return]

    @cached_property
    def _takes_labels_first(self) -> bool:
        return takes_labels_first(self._function, default=False)

    def settle(self, rows: TargetRows) -> None:
        """Refuse a function whose gradients fall as scores rise, as with swapped arguments."""
        votes = []
        for probe in probes(rows.targets, self.n_outputs):
            below, above = (self._call_at(rows, probe, side)[0] for side in (-1, 1))
            with np.errstate(all="ignore"):
                change = (above - below) * probe.shifts
            rising = np.count_nonzero(change > 0) - np.count_nonzero(change < 0)
            votes.append(int(rows.targets.collective.sum(rising)))
        if max(votes) <= 0 and min(votes) < 0:
            order = "labels, scores" if self._takes_labels_first else "scores, labels"
            raise ValueError(
                f"the objective was called with ({order}), and its gradients fall as the scores "
                "rise, so training would climb the loss. If it takes them in the other order, name "
                "its arguments scores and labels; if not, change the sign of its gradients"
            )

    def signature(self, rows: TargetRows) -> list[float]:
        """Numbers that identify the function on these rows, so that a checkpoint can check it."""
        return [
            number
            for probe in probes(rows.targets, self.n_outputs)
            for values in self._call_at(rows, probe, 1)
            for number in summary(values, rows.targets)
        ]

    def _call_at(self, rows: TargetRows, probe: Probe, side: int) -> list[np.ndarray]:
        """The derivatives at made-up scores, on the host. They need not be finite."""
        with np.errstate(all="ignore"):
            scores = rows.vectors.put(probe.centres + side * probe.shifts)
            pair = self._call(rows, scores)
        return [rows.vectors.get(array).reshape(probe.shifts.shape) for array in pair]

    def _call(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        vectors = rows.vectors
        scores = vectors.lend(scores, self.n_outputs)
        labels = vectors.lend(rows.labels, len(rows.targets.labels))
        first, second = (labels, scores) if self._takes_labels_first else (scores, labels)
        with given_arrays("the objective", "(scores, labels)"):
            pair = vectors.call(self._function, first, second)
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(
                f"the objective must return (gradients, hessians), got {type(pair).__name__}"
            )
        return self._adopt(rows, pair[0], "gradients"), self._adopt(rows, pair[1], "hessians")

    def derivatives(self, rows: TargetRows, scores: Array) -> tuple[Array, Array]:
        vectors, pair = rows.vectors, self._call(rows, scores)
        for array, name in zip(pair, ("gradients", "hessians"), strict=True):
            if not math.isfinite(vectors.largest(array)):
                values = vectors.get(array).reshape(self.n_outputs, rows.size)
                rule = f"the objective's {name} must be finite"
                refuse_first_row(~np.isfinite(values), values, rule)
        return pair

    def _adopt(self, rows: TargetRows, returned: Any, name: str) -> Array:
        """Check what the function `returned`, and make it an array of the backend."""
        name = f"the objective's {name}"
        matrix: Any = on_device(returned) or as_numbers(returned, name)
        shape = rows.size, self.n_outputs
        wanted = shape if self.n_outputs > 1 else (rows.size,)
        if matrix.shape not in (shape, wanted):
            raise ValueError(f"{name} must have the scores' shape, {wanted}, got {matrix.shape}")
        if isinstance(matrix, np.ndarray):
            return rows.vectors.adopt(matrix.reshape(shape))
        return rows.vectors.adopt(replace(matrix, shape=shape, strides=(*matrix.strides, 0)[:2]))


class Custom(Unlinked):
    """A user's function as an objective with the labels, link and metric of another."""

    def __init__(self, like: Objective) -> None:
        super().__init__(like.params, like.n_outputs)
        for name in _BORROWED_FIELDS + _BORROWED_METHODS:
            setattr(self, name, getattr(like, name))

    @property
    def built_in(self) -> bool:
        return False

    def base_scores(self, rows: TargetRows) -> np.ndarray:
        """Zero, as in LightGBM, since the loss is unknown; but Friedman's algorithm searches."""
        zeros = np.zeros(self.n_outputs)
        searches = self.params.algorithm == "friedman" and self.params.num_class is None
        return self._search_constants(rows, zeros) if searches else zeros
