"""The two callbacks that most scripts for LightGBM pass."""

from dataclasses import dataclass
from typing import Any

from gbdt_gpu.boosting.callbacks import Callback, TrainingState
from gbdt_gpu.boosting.progress import line_of, say


@dataclass(frozen=True)
class AsParameters:
    """Stands among callbacks for parameters, which the trials and checkpoints need to know."""

    params: dict[str, Any]


class _LogEvaluation(Callback):
    def __init__(self, period: int) -> None:
        self._period = period

    def after_round(self, state: TrainingState) -> None:
        if self._period > 0 and state.round % self._period == 0:
            say(line_of(state) + "\n")


def early_stopping(
    stopping_rounds: int,
    first_metric_only: bool = False,
    verbose: bool = True,
    min_delta: float = 0,
) -> AsParameters:
    """Set `early_stopping_rounds` from among the callbacks, as scripts for LightGBM do.

    Parameters
    ----------
    stopping_rounds : int
        Stop when the metric has not improved for this many rounds.
    first_metric_only : bool, default=False
        Watch the first of several metrics, and not the last.
    verbose : bool, default=True
        It has no effect. The fit's progress names the best round.
    min_delta : float, default=0
        A change of at most this is no improvement.

    Returns
    -------
    object
        An item for the `callbacks` of `train`, `cv` or an estimator's `fit`.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data, valid = gg.Dataset([[1], [2]], [0, 10]), gg.Dataset([[1], [2]], [10, 0])
    >>> gg.train({"n_estimators": 50}, data, valid, callbacks=[gg.early_stopping(3)]).best_round
    1
    """
    return AsParameters(
        {
            "early_stopping_rounds": stopping_rounds,
            "early_stopping_min_delta": min_delta,
            "first_metric_only": first_metric_only or None,  # which leaves the parameter as it is
        }
    )


def log_evaluation(period: int = 1) -> Callback:
    """Make a callback that writes a line of metrics to standard error every so many rounds.

    Parameters
    ----------
    period : int, default=1
        The rounds between two lines. 0 writes none.

    Returns
    -------
    Callback
        An item for the `callbacks` of `train`, `cv` or an estimator's `fit`.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> gg.train({"n_estimators": 20}, data, data, callbacks=[gg.log_evaluation(10)]).n_rounds
    20
    """
    return _LogEvaluation(period)


def logs(callback: Any) -> bool:
    return isinstance(callback, _LogEvaluation)
