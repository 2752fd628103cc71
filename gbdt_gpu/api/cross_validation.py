"""`cv`."""

import numbers
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.api.checks import check_scorable, measures_for, naming, objective_for
from gbdt_gpu.api.choosing import chosen
from gbdt_gpu.api.classes import for_classes
from gbdt_gpu.api.continuing import continuing
from gbdt_gpu.api.dataset import Dataset, require_dataset
from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.api.fitting import Fit
from gbdt_gpu.api.gpu_failures import handles_gpu_failures
from gbdt_gpu.api.in_step import InStep
from gbdt_gpu.api.model import Model
from gbdt_gpu.api.training import with_implied
from gbdt_gpu.boosting import loop
from gbdt_gpu.boosting.callbacks import as_callbacks
from gbdt_gpu.data.classes import as_array
from gbdt_gpu.data.folds import fold_numbers
from gbdt_gpu.data.row_names import as_groups
from gbdt_gpu.data.tables import home_gpu
from gbdt_gpu.objectives import Objective, make_objective
from gbdt_gpu.params import parse_params

_SET = "valid"
Fold = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, repr=False)
class CVResult:
    """By metric, `mean` and `std` have a value over the folds for each round that was run.

    With early stopping, `best_round` is that of the best mean, and every model ends there.
    `folds` has each model's training rows and validation rows.
    """

    mean: dict[str, list[float]]
    std: dict[str, list[float]]
    best_round: int | None
    models: list[Model]
    folds: list[Fold]

    def __repr__(self) -> str:
        count = self.models[0].n_rounds
        figures = [f", {name} {own[count - 1]:.6g}" for name, own in self.mean.items() if count]
        return f"<CVResult: {len(self.models)} folds, {count} rounds{''.join(figures)}>"


def _random_folds(
    count: int, objective: Objective, data: Dataset, kept: np.ndarray, stratified: Any, groups: Any
) -> Iterator[Fold]:
    targets, groups = data._targets, None if groups is None else groups[kept]
    strata = None if stratified is False else objective.strata(targets)
    if groups is not None and targets.queries is not None:
        pairs = np.unique([targets.queries, groups], axis=1)
        if pairs.shape[1] > len(np.unique(pairs[0])):
            raise ValueError("groups must not divide a query: some query's rows are in two groups")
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


def _row_numbers(given: Any, n_rows: int) -> np.ndarray:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or ((rows < 0) | (rows >= n_rows)).any():
        raise ValueError(f"a fold's rows must be a list of numbers from 0 to {n_rows - 1}")
    return rows


def _given_folds(
    folds: Any, objective: Objective, data: Dataset, groups: np.ndarray | None
) -> Iterator[Fold]:
    targets = data._all_targets
    if hasattr(folds, "get_n_splits"):
        strata = objective.strata(targets)
        labels = targets.labels[0] if strata is None else strata
        folds = folds.split(np.zeros((len(targets), 1)), labels, groups)
    if isinstance(folds, str) or not isinstance(folds, Iterable):
        raise TypeError(f"folds must be a number, a splitter or pairs of row lists, got {folds!r}")
    for fold in folds:
        if not isinstance(fold, tuple | list) or len(fold) != 2:
            raise TypeError("each of folds must be a pair: (training rows, validation rows)")
        yield _row_numbers(fold[0], len(targets)), _row_numbers(fold[1], len(targets))


def cv(
    params: Mapping[str, Any],
    data: Dataset,
    folds: Any = 5,
    *,
    stratified: bool | None = None,
    groups: Any = None,
    callbacks: Any = None,
) -> CVResult:
    """Train a model for each fold, all in step, and score each on the rows that it left out.

    `folds` is their number, a scikit-learn splitter, or pairs of (training rows, validation rows).
    Random folds keep `groups`, or else queries, whole. Without either, they are `stratified` by
    default for classes and events. Early stopping and callbacks see the mean over the folds.
    """
    folds = list(folds) if isinstance(folds, Iterator) else folds  # they may be needed twice
    return _cross_validate(params, data, folds, stratified, groups, callbacks)


@handles_gpu_failures
def _cross_validate(
    params: Mapping[str, Any],
    data: Dataset,
    folds: Any,
    stratified: bool | None,
    groups: Any,
    callbacks: Any,
) -> CVResult:
    require_dataset(data, "data")
    params = with_implied(continuing(params, None), data)
    checked = parse_params(
        for_classes(params, as_array(data._classes)) if data._classes else params
    )
    if checked.validation_fraction:
        raise ValueError("cv takes no validation_fraction, since each fold has a validation set")
    data = data._with_text_parsed(checked)
    objective, targets = objective_for(checked, data), data._all_targets
    check_scorable(data, objective, measures_for(objective, checked.eval_metric))
    used = np.ones(len(targets), bool) if targets.weights is None else targets.weights > 0
    groups = targets.queries if groups is None else as_groups(groups, "groups", len(targets))
    if isinstance(folds, numbers.Integral):
        kept = np.flatnonzero(used)
        listed = list(_random_folds(int(folds), objective, data, kept, stratified, groups))
    elif not (listed := list(_given_folds(folds, objective, data, groups))):
        raise ValueError("folds is empty")
    backend, place = choose_backend(checked, home_gpu(data._input.table)), np.cumsum(used) - 1
    checked, fits = chosen(backend, objective, data), []
    for index, fold in enumerate(listed):
        with naming(f"fold {index}"):
            if not all(used[rows].any() for rows in fold):
                raise ValueError("it has no training rows or no validation rows")
            training, valid = (data._subset(place[rows[used[rows]]]) for rows in fold)
            own = make_objective(checked, objective.n_outputs)
            fits.append(Fit(backend, own, training, {_SET: valid}, classes=data._classes))
    together = InStep(fits, _SET)
    loop.run(together, checked, as_callbacks(callbacks), False)
    models = [Model(fit.result()) for fit in fits]
    return CVResult(together.mean, together.std, models[0].best_round, models, listed)
