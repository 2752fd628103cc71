"""Short fits on some of a table's rows, scored on others."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.fitting import Fit
from gbdt_gpu.api.in_step import InStep
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import defaults, loop
from gbdt_gpu.boosting.settings import class_factors
from gbdt_gpu.data import folds
from gbdt_gpu.data.weights import with_capped_weights
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.objectives import Objective, make_objective
from gbdt_gpu.params import Params
from gbdt_gpu.params.parsing import with_chosen

# The rows to train on, and those held out.
Division = tuple[Dataset, Dataset]


def _strata(objective: Objective, data: Dataset) -> np.ndarray:
    strata = objective.strata(data._targets)
    return np.zeros(len(data._targets)) if strata is None else strata


def _drawn(objective: Objective, data: Dataset, share: float, seed: int) -> np.ndarray | None:
    marked = folds.held_out(share, _strata(objective, data), data._targets, seed)
    return marked if data._targets.team.max(marked.any()) else None


def with_caps(objective: Objective, data: Dataset) -> Dataset:
    """With no row so heavy that it alone would judge a model."""
    targets = data._targets
    capped = with_capped_weights(targets, objective.strata(targets))
    if capped.weights is None or targets.weights is None or capped is targets:
        return data
    return data._reweighted(capped.weights / targets.weights)


def divided(objective: Objective, data: Dataset, share: float, seed: int) -> Division | None:
    """With that share held out, unless there are too few rows or queries."""
    if (held := _drawn(objective, data, share, seed)) is None:
        return None
    judges = with_caps(objective, data)._subset(np.flatnonzero(held))
    return data._subset(np.flatnonzero(~held)), judges


def as_trained(objective: Objective, data: Dataset) -> Dataset:
    """With the factors that training puts on classes among its weights."""
    params = objective.params
    if params.class_weight is not None:
        data = data._reweighted(class_factors(objective, data._all_targets, data._targets))
    if params.scale_pos_weight is not None:
        positive = np.add.accumulate(data._targets.labels)[-1] / len(data._targets.labels)
        data = data._reweighted(positive * params.scale_pos_weight + (1 - positive))
    return data


def _varies(data: Dataset) -> bool:
    labels, team = data._targets.labels, data._targets.team
    highest, lowest = (team.max((s * labels).max(axis=1, initial=-np.inf)) for s in (1, -1))
    return bool((highest > -lowest).any())


def divisions(objective: Objective, data: Dataset, shape: defaults.Shape) -> list[Division]:
    """None at all, if held-out rows could not tell a good model from a bad one."""

    def n_strata(own: Dataset) -> int:
        return min(2, len(own._targets.team.distinct(_strata(objective, own))))

    seed, needed = objective.params.random_state, n_strata(data)
    if (n_rows := defaults.trial_rows(shape)) < shape.n_rows:
        if (sampled := _drawn(objective, data, n_rows / shape.n_rows, seed)) is None:
            return []
        data = data._subset(np.flatnonzero(sampled))
    found = []
    for index in range(defaults.n_divisions(shape)):
        parts = divided(objective, data, defaults.HELD_SHARE, seed ^ (index + 1))
        if parts is None or min(map(n_strata, parts)) < needed or not all(map(_varies, parts)):
            return []
        found.append(parts)
    return found


class Trials:
    def __init__(
        self,
        backend: Backend,
        objective: Objective,
        shape: defaults.Shape,
        parts: list[Division],
        show_progress: bool,
    ) -> None:
        self._backend, self._objective, self.shape = backend, objective, shape
        self._parts, self._show_progress = parts, show_progress
        self._count = 0

    def run(self, values: defaults.Values) -> defaults.Outcome:
        given = self._objective.params
        params = replace(
            with_chosen(given, values),
            **defaults.trial_settings(given, self.shape),
            eval_metric=None,
        )
        together = self._until_best(params, initial=None)
        ((metric, curve),), best = together.mean.items(), together.best_round
        assert best is not None
        sign = -1 if together.higher_is_better[metric] else 1
        return defaults.Outcome(sign * curve[best - 1], best)

    def best_rounds_after(self, initial: Ensemble, params: Params) -> int:
        """How many more rounds serve the held-out rows best. That may be none."""
        params = replace(
            params,
            **defaults.settings_for_adding(params),
            eval_metric=None if self._objective.metric else params.eval_metric,
        )
        best = self._until_best(params, initial).best_round
        assert best is not None
        return best - initial.n_rounds

    def _until_best(self, params: Params, initial: Ensemble | None) -> InStep:
        self._count += 1
        params, name = replace(params, early_stopping_min_delta=0.0), f"trial {self._count}"
        fits = [
            Fit(
                self._backend,
                make_objective(params, self.shape.n_outputs),
                training,
                {name: held_out},
                initial,
            )
            for training, held_out in self._parts
        ]
        together = InStep(fits, name)
        loop.run(together, params, (), self._show_progress)
        return together
