"""Divide a fit's rows into those to train on, and those that judge the model."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.targets import folds
from gbdt_gpu.data.targets.weights import with_capped_weights
from gbdt_gpu.objectives import Objective
from gbdt_gpu.training.prepare import PreparedFit

HELD_OUT = "held_out"
_USUAL_FRACTION = 0.1


class Division(NamedTuple):
    training: RawData
    held_out: RawData
    # The positions of the latter among the rows that were divided.
    held_rows: np.ndarray


def strata_of(objective: Objective, data: RawData) -> np.ndarray:
    strata = objective.strata(data.targets)
    return np.zeros(len(data.targets)) if strata is None else strata


def sample_of(objective: Objective, data: RawData, n_rows: int) -> RawData | None:
    """About so many random rows, if it has more. None if its queries are too few to sample."""
    targets, seed = data.targets, objective.params.random_state
    if targets.n_total <= n_rows:
        return data
    is_drawn = folds.sampled(n_rows / targets.n_total, strata_of(objective, data), targets, seed)
    return data.subset(np.flatnonzero(is_drawn)) if targets.collective.max(is_drawn.any()) else None


def with_capped(objective: Objective, data: RawData) -> RawData:
    """With no row so heavy that it alone would judge a model."""
    targets = data.targets
    capped = with_capped_weights(targets, objective.strata(targets))
    if capped.weights is None or targets.weights is None or capped is targets:
        return data
    return data.reweighted(capped.weights / targets.weights)


def divide(
    objective: Objective, data: RawData, share: float, seeds: Iterable[int]
) -> Iterator[Division]:
    """With that share held out, once for each seed, as long as the rows can be divided.

    By time there is only one way, so each division is that of the last one's training rows.
    """
    positions = np.arange(len(data.targets))
    for seed in seeds:
        targets = data.targets
        is_held_out = folds.held_out(share, strata_of(objective, data), targets, seed)
        if not targets.collective.max(is_held_out.any()):
            return
        held_out = with_capped(objective, data).subset(np.flatnonzero(is_held_out))
        training = data.subset(np.flatnonzero(~is_held_out))
        yield Division(training, held_out, positions[is_held_out])
        if targets.times is not None:
            data, positions = training, positions[~is_held_out]


def with_held_out_set(prepared: PreparedFit) -> PreparedFit:
    """If `validation_fraction` asks for one, or early stopping has no set to watch."""
    params, objective = prepared.params, prepared.objective
    if not params.validation_fraction and (prepared.valid or not params.early_stopping_rounds):
        return prepared
    objective.check_scorable(prepared.data.all_targets, prepared.measures())
    if HELD_OUT in prepared.valid:
        raise ValueError(f"the name {HELD_OUT!r} is taken by validation_fraction's set")
    data = require_raw(prepared.data, "holding rows out")
    share = params.validation_fraction or _USUAL_FRACTION
    if (division := next(divide(objective, data, share, [params.random_state]), None)) is None:
        raise ValueError(
            "there are too few rows, queries, groups or times to hold some out; "
            "pass a validation set"
        )
    return prepared.on(division.training, {**prepared.valid, HELD_OUT: division.held_out})
