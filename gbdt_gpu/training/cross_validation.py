"""Train a model for each fold, all in step."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting import loop
from gbdt_gpu.boosting.callbacks import as_callbacks
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.targets.folds import fold_numbers, time_blocks, whole_groups
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.errors import naming
from gbdt_gpu.inference import prediction
from gbdt_gpu.training.choosing import with_chosen_params
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.gpu_failures import handles_gpu_failures
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.lockstep import Lockstep
from gbdt_gpu.training.prepare import PreparedFit, prepare

_SET = "valid"
# The rows to train on, and those to score.
Fold = tuple[np.ndarray, np.ndarray]


class TrainedFolds(NamedTuple):
    folds: list[Fold]
    ensembles: list[Ensemble]
    # By metric, a value over the folds for each round.
    mean: dict[str, list[float]]
    std: dict[str, list[float]]
    # Out of fold, and shaped (outputs, rows).
    predictions: np.ndarray


def _folds_in_time(count: int, prepared: PreparedFit, kept: np.ndarray) -> Iterator[Fold]:
    """Each fold scores one run of time, and trains on all runs before it."""
    blocks = time_blocks(max(count, 0) + 1, prepared.data.targets, prepared.params.random_state)
    if count < 2 or len(np.unique(blocks)) <= count:
        raise ValueError(
            f"folds must be at least 2, and the times must fill one more run of as many rows; "
            f"got {count}, and they fill {len(np.unique(blocks))}"
        )
    return ((kept[blocks <= fold], kept[blocks == fold + 1]) for fold in range(count))


def _own_folds(
    count: int, prepared: PreparedFit, kept: np.ndarray, stratified: Any
) -> Iterator[Fold]:
    objective, targets = prepared.objective, prepared.data.targets
    if targets.times is not None:
        if stratified:
            raise ValueError("folds by time cannot be stratified")
        return _folds_in_time(count, prepared, kept)
    groups = whole_groups(targets)
    strata = None if stratified is False else objective.strata(targets)
    if stratified and groups is not None:
        raise ValueError("for stratified groups, pass scikit-learn's StratifiedGroupKFold as folds")
    if stratified and strata is None:  # by the labels' order, in runs of one row for each fold
        strata = np.argsort(np.argsort(targets.labels[0], kind="stable")) // count
    units = len(targets) if groups is None else len(np.unique(groups))
    if not 2 <= count <= units:
        what = "rows" if groups is None else "groups"
        raise ValueError(f"folds must be from 2 to the number of {what}, {units}, got {count}")
    strata = np.zeros(len(targets)) if strata is None else strata
    numbers = fold_numbers(count, strata, groups, objective.params.random_state)
    return ((kept[numbers != fold], kept[numbers == fold]) for fold in range(count))


def _row_numbers(fold_rows: Any, n_rows: int) -> np.ndarray:
    rows = np.asarray(fold_rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= n_rows)).any():
        raise ValueError(f"a fold's rows must be a list of numbers from 0 to {n_rows - 1}")
    return rows


def _users_folds(folds: Any, prepared: PreparedFit) -> Iterator[Fold]:
    targets = prepared.data.all_targets
    if hasattr(folds, "get_n_splits"):
        strata = prepared.objective.strata(targets)
        labels = targets.labels[0] if strata is None else strata
        folds = folds.split(np.zeros((len(targets), 1)), labels, whole_groups(targets))
    if isinstance(folds, str) or not isinstance(folds, Iterable):
        raise TypeError(f"folds must be a number, a splitter or pairs of row lists, got {folds!r}")
    for fold in folds:
        if not isinstance(fold, tuple | list) or len(fold) != 2:
            raise TypeError("each of folds must be a pair: (training rows, validation rows)")
        yield _row_numbers(fold[0], len(targets)), _row_numbers(fold[1], len(targets))


def _out_of_fold(
    backend: Backend,
    ensembles: list[Ensemble],
    scored: list[tuple[np.ndarray, RawData]],
    n_rows: int,
) -> np.ndarray:
    """`scored` has each fold's validation rows, by their positions among all `n_rows`."""
    sums, counts = np.zeros((len(ensembles[0].base_scores), n_rows)), np.zeros(n_rows)
    for ensemble, (rows, valid) in zip(ensembles, scored, strict=True):
        offsets = valid.targets.offsets
        predictions = prediction.predict(
            ensemble,
            backend,
            ensemble.columns.read(valid.features),
            raw=False,
            offsets=None if offsets is None else offsets.T,
        )
        np.add.at(sums.T, rows, predictions.T)
        np.add.at(counts, rows, 1)
    return sums / np.where(counts, counts, np.nan)  # type: ignore[no-any-return]


@handles_gpu_failures
def cross_validate(
    params: Mapping[str, Any],
    data: TrainingData,
    folds: Any,
    stratified: bool | None,
    groups: Any,
    callbacks: Any,
) -> TrainedFolds:
    """The arguments are those of `cv`."""
    if groups is not None:
        data = require_raw(data, "cv").with_groups(groups)
    prepared = prepare(params, data)
    objective, targets = prepared.objective, prepared.data.all_targets
    if prepared.params.validation_fraction:
        raise ValueError("cv takes no validation_fraction, since each fold has a validation set")
    objective.check_scorable(targets, prepared.measures())
    data = require_raw(prepared.data, "cv")
    has_weight = targets.weights_or_ones > 0
    if isinstance(folds, numbers.Integral):
        kept = np.flatnonzero(has_weight)
        folds = list(_own_folds(int(folds), prepared, kept, stratified))
    elif not (folds := list(_users_folds(folds, prepared))):
        raise ValueError("folds is empty")

    backend = choose_backend(prepared.params, home=data.gpu)
    prepared = with_chosen_params(backend, prepared)
    positions, models, scored = np.cumsum(has_weight) - 1, [], []
    for index, fold in enumerate(folds):
        with naming(f"fold {index}"):
            if not all(has_weight[rows].any() for rows in fold):
                raise ValueError("it has no training rows or no validation rows")
            training, valid = (data.subset(positions[rows[has_weight[rows]]]) for rows in fold)
            models.append(ModelInTraining(backend, prepared.on(training, {_SET: valid})))
            scored.append((fold[1][has_weight[fold[1]]], valid))
    lockstep = Lockstep(models, _SET)
    loop.run(lockstep, prepared.params, as_callbacks(callbacks))
    ensembles = [model.result() for model in models]
    predictions = _out_of_fold(backend, ensembles, scored, len(targets))
    return TrainedFolds(folds, ensembles, lockstep.mean, lockstep.std, predictions)
