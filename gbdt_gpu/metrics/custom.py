"""A user's own metric."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.metrics.arguments import takes_labels_first
from gbdt_gpu.metrics.scored import Outputs, Scored, Scorer

_RISES = {"score": True, "error": False, "loss": False, "deviance": False}


class Metric:
    """A function as a metric. It is called as scikit-learn's are: `function(labels, predictions)`,
    with `sample_weight=` if the rows have weights, and returns a number.

    By default it takes the function's name. Early stopping needs `higher_is_better`, unless that
    name ends as scikit-learn's do. With `on_device`, a GPU passes it CuPy arrays, and not copies on
    the host.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str | None = None,
        *,
        higher_is_better: bool | None = None,
        on_device: bool = False,
    ) -> None:
        if not callable(function):
            raise TypeError(f"a Metric needs a function, got {function!r}")
        own = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        self.function, self.name, self.on_device = function, str(name or own), on_device
        self.higher_is_better = (
            _RISES.get(own.rpartition("_")[2])
            if higher_is_better is None
            else bool(higher_is_better)
        )

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        return self.function(*arguments, **named)

    def __repr__(self) -> str:
        return f"<Metric: {self.name}>"


def scorer_of(metric: Metric, rows: Rows, outputs: Outputs) -> Scorer:
    v, step = rows.vectors, 1 if takes_labels_first(metric.function, True) else -1
    shard = rows.targets.shard

    def passed(array: Array, n_lines: int) -> Any:
        if metric.on_device and not shard:
            return v.lend(array, n_lines)
        found = v.get(array) if n_lines == 1 else v.get(array).reshape(n_lines, -1).T
        # The function may be no sum over rows, so it must see them all.
        return shard.collect(np.arange(rows.size), found) if shard else found

    def score(scored: Scored) -> float:
        labels = passed(rows.labels, len(rows.targets.labels))
        named = {} if rows.targets.weights is None else {"sample_weight": passed(rows.weights, 1)}
        arguments = labels, passed(scored.predictions, outputs.count)
        value = v.call(metric, *arguments[::step], **named)
        try:
            return float(value)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"metric {metric.name!r} must return one number, got {type(value).__name__}"
            ) from error

    return score
