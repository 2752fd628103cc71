"""Code of the user's that runs between rounds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gbdt_gpu.params import suggestion

Metrics = dict[str, dict[str, float]]


@dataclass
class TrainingState:
    """The state of a fit between two rounds, which every callback is given.

    Attributes
    ----------
    round : int
        The number of rounds that the model has so far, counting those of an initial model.
    n_rounds : int
        The number of rounds that it will have, unless the fit stops early.
    learning_rate : float
        The current rate. A callback may set it, and the new rate holds from the next round on.
    higher_is_better : dict of str to bool or None
        For each metric, whether a higher value is better. It is None if that is unknown.
    metrics : dict
        The values after the last round, as `metrics[validation set][metric]`.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> def report(state):
    ...     print(f"round {state.round} of {state.n_rounds}:", list(state.metrics["test"]))
    >>> model = gg.train({"n_estimators": 2}, data, {"test": data}, callbacks=[report])
    round 1 of 2: ['rmse']
    round 2 of 2: ['rmse']
    """

    round: int
    n_rounds: int
    learning_rate: float
    higher_is_better: Mapping[str, bool | None]
    metrics: Metrics = field(default_factory=dict)

    def watched(self, valid: str | None = None, metric: str | None = None) -> tuple[str, str]:
        """Choose a validation set and a metric to watch, and check that they exist.

        Parameters
        ----------
        valid, metric : str, optional
            Their names. By default the last ones, which early stopping watches.

        Returns
        -------
        (str, str)
            The set's name and the metric's name, which are keys of `metrics`.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> metrics = {"test": {"rmse": 0.5, "mae": 0.4}}
        >>> state = gg.TrainingState(1, 10, 0.3, {"rmse": False, "mae": False}, metrics)
        >>> state.watched()
        ('test', 'mae')
        """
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
    """The base class for code that runs between rounds. Override either method, or both.

    If you need only `after_round`, a plain function of the state serves as well.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> class StopAtThree(gg.Callback):
    ...     def after_round(self, state):
    ...         return state.round == 3
    >>> gg.train({"n_estimators": 50}, data, callbacks=[StopAtThree()]).n_rounds
    3
    """

    def before_round(self, state: TrainingState) -> None:
        """Run before each round, for example to set its learning rate.

        Parameters
        ----------
        state : TrainingState
            The state of the fit. Its `round` is the coming round's number, counted from 0.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> class Announce(gg.Callback):
        ...     def before_round(self, state):
        ...         print("starting round", state.round)
        >>> model = gg.train({"n_estimators": 1}, data, callbacks=[Announce()])
        starting round 0
        """

    def after_round(self, state: TrainingState) -> bool | None:
        """Run after each round, once the validation sets have been scored.

        Parameters
        ----------
        state : TrainingState
            The state of the fit. Its `round` counts the round that has just ended.

        Returns
        -------
        bool or None
            True to stop the fit. Any other value lets it go on.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> class StopAtThree(gg.Callback):
        ...     def after_round(self, state):
        ...         return state.round == 3
        >>> gg.train({"n_estimators": 50}, data, callbacks=[StopAtThree()]).n_rounds
        3
        """


class _Function(Callback):
    def __init__(self, function: Callable[[TrainingState], Any]) -> None:
        self._function = function

    def after_round(self, state: TrainingState) -> Any:
        return self._function(state)


def _as_callback(callback: Any) -> Callback:
    if str(getattr(callback, "__module__", "")).startswith(("lightgbm.", "xgboost.")):
        raise TypeError(
            f"{callback!r} is another library's callback; "
            "pass early_stopping_rounds= and verbose=, or gg.early_stopping and gg.log_evaluation"
        )
    if isinstance(callback, type) or not (isinstance(callback, Callback) or callable(callback)):
        raise TypeError(f"a callback must be a Callback or a function, got {callback!r}")
    return callback if isinstance(callback, Callback) else _Function(callback)


def as_callbacks(callbacks: Any) -> list[Callback]:
    """Check what a user passed: None, one callback or function, or several."""
    if not isinstance(callbacks, Iterable):
        callbacks = [] if callbacks is None else [callbacks]
    return list(map(_as_callback, callbacks))


class LearningRateSchedule(Callback):
    """A callback that gives each round its own learning rate.

    Parameters
    ----------
    rates : callable or sequence of float
        A function from a round's number to its rate, or a list with a rate for every round. Rounds
        count from 0, and include those of an initial model.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> schedule = gg.LearningRateSchedule(lambda number: 0.4 / (1 + number))
    >>> callbacks = [schedule, lambda state: print(state.learning_rate)]
    >>> model = gg.train({"n_estimators": 2}, data, callbacks=callbacks)
    0.4
    0.2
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
    """A callback that reports a metric to an Optuna trial after each round.

    If the study's pruner rejects the trial, the fit ends with `optuna.TrialPruned`.

    Parameters
    ----------
    trial : optuna.Trial
        The trial that this fit belongs to. Its study's direction must suit the metric.
    metric : str, optional
        The metric to report. By default, the last one.
    valid : str, optional
        The validation set to take it from. By default, the last one.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> import optuna
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> def error(trial):
    ...     params = {"n_estimators": 5, "max_depth": trial.suggest_int("max_depth", 1, 4)}
    ...     model = gg.train(params, data, valid=data, callbacks=[gg.OptunaPruning(trial)])
    ...     return model.history["valid_0"]["rmse"][-1]
    >>> study = optuna.create_study(direction="minimize")
    >>> study.optimize(error, n_trials=2)
    >>> len(study.best_trial.intermediate_values)
    5
    """

    def __init__(self, trial: Any, metric: str | None = None, valid: str | None = None) -> None:
        self.trial, self.metric, self.valid = trial, metric, valid

    def after_round(self, state: TrainingState) -> bool:
        import optuna  # the user has it, since they have a trial

        valid, metric = state.watched(self.valid, self.metric)
        wanted = "maximize" if rises(state, metric) else "minimize"
        study = getattr(self.trial, "study", None)  # a trial that is replayed has none
        if study is not None and study.direction.name.lower() != wanted:
            raise ValueError(f"to prune by metric {metric!r}, the study must {wanted}")
        self.trial.report(state.metrics[valid][metric], state.round)
        if self.trial.should_prune():
            raise optuna.TrialPruned(f"pruned after round {state.round}")
        return False
