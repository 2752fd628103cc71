"""The training loop, for one model or for several in step: callbacks, progress, early stopping."""

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

from gbdt_gpu.boosting.callbacks import Callback, Metrics, TrainingState, any_stop, rises
from gbdt_gpu.boosting.progress import Progress
from gbdt_gpu.params import SPECS, Params


class Trainee(Protocol):
    """What the loop trains: one model, or several in step."""

    higher_is_better: dict[str, bool | None]

    @property
    def n_rounds(self) -> int: ...

    def advance(self, learning_rate: float) -> None:
        """Add a round."""

    def evaluate(self) -> Metrics: ...

    def mark_best(self) -> None:
        """Make the model as it is now the one to keep."""


class Journal(Protocol):
    """Where a fit is kept, so that a later run can take it up."""

    def replay(self, state: TrainingState) -> Iterable[None]:
        """Add each kept round to the trainee, bring `state` up to date, and yield."""

    def note(self, learning_rate: float, state: TrainingState, goes_on: bool) -> None:
        """After a round that was grown at `learning_rate`."""


class _Stopping:
    def __init__(self, trainee: Trainee, params: Params) -> None:
        self._trainee, self._params = trainee, params
        self.round: int | None = None
        self._cost = math.inf

    def sees_no_gain(self, state: TrainingState) -> bool:
        valid, metric = state.watched()
        value = state.metrics[valid][metric]
        cost = -value if rises(state, metric) else value
        if self.round is None or cost < self._cost - self._params.early_stopping_min_delta:
            self.round, self._cost = state.round, math.inf if math.isnan(cost) else cost
            self._trainee.mark_best()
        return state.round - self.round >= self._params.early_stopping_rounds


def run(
    trainee: Trainee,
    params: Params,
    callbacks: Sequence[Callback],
    show_progress: bool = False,
    journal: Journal | None = None,
) -> None:
    """With `show_progress`, even a short fit shows its progress."""
    first, rate = trainee.n_rounds, params.learning_rate
    last = first + params.n_estimators
    state = TrainingState(first, last, rate, trainee.higher_is_better)
    stopping = _Stopping(trainee, params) if params.early_stopping_rounds else None
    if stopping and first:  # the model to beat
        state.metrics = trainee.evaluate()
        stopping.sees_no_gain(state)
    for _ in journal.replay(state) if journal else ():
        if stopping:
            stopping.sees_no_gain(state)
    silent = params.verbose is not None and params.verbose <= 0
    is_asked_for = show_progress or params.verbose is not None
    progress = None if silent else Progress(state.round, is_asked_for)
    ending = "stopped"
    try:
        for _ in range(trainee.n_rounds, last):
            for callback in callbacks:
                callback.before_round(state)
            if state.learning_rate is not rate:
                rate = SPECS["learning_rate"].check("learning_rate", state.learning_rate)
                state.learning_rate = rate
            trainee.advance(rate)
            state.round, state.metrics = trainee.n_rounds, trainee.evaluate()
            stops = [stopping is not None and stopping.sees_no_gain(state)]
            stops += [callback.after_round(state) for callback in callbacks]  # type: ignore[misc]
            if progress:
                progress.update(state)
            is_stopped = any_stop(stops)
            if journal:
                journal.note(rate, state, not is_stopped and trainee.n_rounds < last)
            if is_stopped:
                break
        ending = f"best round {stopping.round}" if stopping else ""
    finally:
        if progress:
            progress.close(state, ending)
