"""Divide a fit's rows at random into those to train on, and those that judge the model."""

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


def strata_of(objective: Objective, data: RawData) -> np.ndarray:
    strata = objective.strata(data.targets)
    return np.zeros(len(data.targets)) if strata is None else strata


def draw_rows(objective: Objective, data: RawData, share: float, seed: int) -> np.ndarray | None:
    """A mask of that share of the rows, or None if there are too few rows or queries."""
    is_drawn = folds.held_out(share, strata_of(objective, data), data.targets, seed)
    return is_drawn if data.targets.collective.max(is_drawn.any()) else None


def with_capped(objective: Objective, data: RawData) -> RawData:
    """With no row so heavy that it alone would judge a model."""
    targets = data.targets
    capped = with_capped_weights(targets, objective.strata(targets))
    if capped.weights is None or targets.weights is None or capped is targets:
        return data
    return data.reweighted(capped.weights / targets.weights)


def divide(objective: Objective, data: RawData, share: float, seed: int) -> Division | None:
    """With that share held out, unless there are too few rows or queries."""
    if (is_held_out := draw_rows(objective, data, share, seed)) is None:
        return None
    held_out = with_capped(objective, data).subset(np.flatnonzero(is_held_out))
    return Division(training=data.subset(np.flatnonzero(~is_held_out)), held_out=held_out)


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
    if (division := divide(objective, data, share, params.random_state)) is None:
        raise ValueError(
            "there are too few rows or queries to hold some out; pass a validation set"
        )
    return prepared.on(division.training, {**prepared.valid, HELD_OUT: division.held_out})
