"""A user's own metric."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.metrics.arguments import given_arrays, takes_labels_first
from gbdt_gpu.metrics.scored import Outputs, Scored, Scorer

# By the last word of a function's name, as scikit-learn names its metrics.
_HIGHER_IS_BETTER = {"score": True, "error": False, "loss": False, "deviance": False}


class Metric:
    """A function of your own as a metric, for `eval_metric` and `Model.evaluate`.

    A bare function serves too. Wrap it to name it, or to say whether higher is better.

    Parameters
    ----------
    function : callable
        Called as scikit-learn's metrics are, `function(labels, predictions)`, with
        `sample_weight=` if the rows have weights. It returns one number.
    name : str, optional
        The metric's name in results. Default: the function's name.
    higher_is_better : bool, optional
        Early stopping needs this, unless the function's name ends in `_score`, `_error`, `_loss`
        or `_deviance`.
    on_device : bool, default=False
        On a GPU, pass the function CuPy arrays, and not copies on the host.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[0], [0], [1], [1]], [1, 3, 10, 20])
    >>> model = gg.train({"n_estimators": 50}, data)
    >>> worst = gg.Metric(lambda y, p: abs(y - p).max(), "worst", higher_is_better=False)
    >>> round(model.evaluate(data, worst)["worst"], 1)
    5.0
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
        unwrapped = getattr(function, "func", function)  # a functools.partial has no name
        function_name = getattr(unwrapped, "__name__", type(function).__name__)
        self.function, self.on_device = function, on_device
        self.name = str(name or function_name)
        if higher_is_better is None:
            self.higher_is_better = _HIGHER_IS_BETTER.get(function_name.rpartition("_")[2])
        else:
            self.higher_is_better = bool(higher_is_better)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Metric: {self.name}>"


def scorer_of(metric: Metric, rows: TargetRows, outputs: Outputs) -> Scorer:
    vectors, shard = rows.vectors, rows.targets.shard
    labels_first = takes_labels_first(metric.function, default=True)

    def for_user(array: Array, n_columns: int) -> Any:
        if metric.on_device and not shard:
            return vectors.lend(array, n_columns)
        values = vectors.get(array)
        if n_columns > 1:
            values = values.reshape(n_columns, -1).T
        # The function need not be a sum over rows, so it must see all workers' rows.
        return shard.collect(np.arange(rows.size), values) if shard else values

    def score(scored: Scored) -> float:
        labels = for_user(rows.labels, len(rows.targets.labels))
        named = {} if rows.targets.weights is None else {"sample_weight": for_user(rows.weights, 1)}
        predictions = for_user(scored.predictions, outputs.count)
        first, second = (labels, predictions) if labels_first else (predictions, labels)
        with given_arrays(f"metric {metric.name!r}", "(labels, predictions)"):
            value = vectors.call(metric, first, second, **named)
        try:
            return float(value)
        except (TypeError, ValueError) as error:
            raise TypeError(
                f"metric {metric.name!r} must return one number, got {type(value).__name__}; "
                "its name and direction go in gg.Metric(function, name, higher_is_better=...)"
            ) from error

    return score
