"""The training loop, for one model or for several in step: callbacks, progress, early stopping."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from gbdt_gpu.boosting.callbacks import Callback, Metrics, TrainingState, rises
from gbdt_gpu.boosting.progress import Progress
from gbdt_gpu.params import SPECS, Params


class Trainee(Protocol):
    @property
    def n_rounds(self) -> int: ...

    @property
    def higher_is_better(self) -> Mapping[str, bool | None]: ...

    def advance(self, learning_rate: float) -> None:
        """Add a round."""

    def evaluate(self) -> Metrics: ...

    def mark_best(self) -> None:
        """Make the model as it is now the one to keep."""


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


def run(trainee: Trainee, params: Params, callbacks: Sequence[Callback], asked: bool) -> None:
    """`asked` is whether to show the progress of even a short fit."""
    first, rate = trainee.n_rounds, params.learning_rate
    state = TrainingState(first, first + params.n_estimators, rate, trainee.higher_is_better)
    silent = params.verbose is not None and params.verbose <= 0
    progress = None if silent else Progress(first, asked or params.verbose is not None)
    stopping = _Stopping(trainee, params) if params.early_stopping_rounds else None
    if stopping and first:  # the model to beat
        state.metrics = trainee.evaluate()
        stopping.sees_no_gain(state)
    ending = "stopped"
    try:
        for _ in range(params.n_estimators):
            for callback in callbacks:
                callback.before_round(state)
            if state.learning_rate is not rate:
                rate = state.learning_rate = SPECS["learning_rate"].check(
                    "learning_rate", state.learning_rate
                )
            trainee.advance(rate)
            state.round, state.metrics = trainee.n_rounds, trainee.evaluate()
            stops = [stopping is not None and stopping.sees_no_gain(state)]
            stops += [callback.after_round(state) for callback in callbacks]  # type: ignore[misc]
            if progress:
                progress.update(state)
            if any(stop is True or stop is np.True_ for stop in stops):
                break
        ending = f"best round {stopping.round}" if stopping else ""
    finally:
        if progress:
            progress.close(state, ending)
