"""Code of the user's that runs between rounds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gbdt_gpu.params import suggestion

Metrics = dict[str, dict[str, float]]


@dataclass
class TrainingState:
    """What a callback sees. It may set `learning_rate`, which holds from the next round on."""

    # The rounds that the model has so far, and will have unless training is stopped.
    round: int
    n_rounds: int
    learning_rate: float
    higher_is_better: Mapping[str, bool | None]
    # After the last round, by validation set and metric.
    metrics: Metrics = field(default_factory=dict)

    def watched(self, valid: str | None = None, metric: str | None = None) -> tuple[str, str]:
        """The names of a set and a metric; by default the last ones, as for early stopping."""
        if not self.metrics:
            raise ValueError("there is no metric to watch: pass a validation set")
        valid = _one_of(valid, self.metrics, "validation set")
        return valid, _one_of(metric, self.metrics[valid], "metric")


def rises(state: TrainingState, metric: str) -> bool:
    if (higher := state.higher_is_better[metric]) is None:
        raise ValueError(
            f"say which way metric {metric!r} is better: Metric(function, higher_is_better=...)"
        )
    return higher


def any_stop(answers: Iterable[object]) -> bool:
    """Only `True` stops training, not whatever else a callback happens to return."""
    return any(answer is True or answer is np.True_ for answer in answers)


def _one_of(name: str | None, known: Iterable[str], what: str) -> str:
    names = list(known)
    if name is not None and name not in names:
        raise ValueError(f"there is no {what} {name!r} among {names}{suggestion(name, names)}")
    return names[-1] if name is None else name


class Callback:
    """Override either method. A plain function serves as `after_round`."""

    def before_round(self, state: TrainingState) -> None:
        """Called with `state.round` as the coming round's number, counted from 0."""

    def after_round(self, state: TrainingState) -> bool | None:
        """Return True to stop training."""
        return None


class _Function(Callback):
    def __init__(self, function: Callable[[TrainingState], Any]) -> None:
        self._function = function

    def after_round(self, state: TrainingState) -> Any:
        return self._function(state)


def as_callbacks(given: Any) -> list[Callback]:
    listed = [] if given is None else list(given) if isinstance(given, Iterable) else [given]
    for each in listed:
        if str(getattr(each, "__module__", "")).startswith(("lightgbm.", "xgboost.")):
            raise TypeError(
                f"{each!r} is another library's callback; see early_stopping_rounds and verbose"
            )
        if isinstance(each, type) or not (isinstance(each, Callback) or callable(each)):
            raise TypeError(f"a callback must be a Callback or a function, got {each!r}")
    return [each if isinstance(each, Callback) else _Function(each) for each in listed]


class LearningRateSchedule(Callback):
    """Takes each round's rate from a function of its number, or from a list.

    Rounds count from 0, and on from those of an initial model.
    """

    def __init__(self, rates: Callable[[int], float] | Sequence[float]) -> None:
        self.rates = rates if callable(rates) else list(rates)

    def before_round(self, state: TrainingState) -> None:
        if callable(self.rates):
            state.learning_rate = self.rates(state.round)
        elif len(self.rates) < state.n_rounds:
            raise ValueError(
                f"the schedule has {len(self.rates)} rates, but there are {state.n_rounds} rounds"
            )
        else:
            state.learning_rate = self.rates[state.round]


class OptunaPruning(Callback):
    """Reports a metric to an Optuna trial after each round, and ends the fit if it is pruned."""

    def __init__(self, trial: Any, metric: str | None = None, valid: str | None = None) -> None:
        self.trial, self.metric, self.valid = trial, metric, valid

    def after_round(self, state: TrainingState) -> None:
        import optuna  # the user has it, since they have a trial

        valid, metric = state.watched(self.valid, self.metric)
        wanted = "maximize" if rises(state, metric) else "minimize"
        study = getattr(self.trial, "study", None)  # a trial that is replayed has none
        if study is not None and study.direction.name.lower() != wanted:
            raise ValueError(f"to prune by metric {metric!r}, the study must {wanted}")
        self.trial.report(state.metrics[valid][metric], state.round)
        if self.trial.should_prune():
            raise optuna.TrialPruned(f"pruned after round {state.round}")
