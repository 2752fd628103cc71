"""`cv`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gbdt_gpu.api.dataset import Dataset, training_data_of
from gbdt_gpu.api.model import Model
from gbdt_gpu.training.cross_validation import Fold, cross_validate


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
        figures = [f", {name} {curve[count - 1]:.6g}" for name, curve in self.mean.items() if count]
        return f"<CVResult: {len(self.models)} folds, {count} rounds{''.join(figures)}>"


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
    trained = cross_validate(
        params,
        training_data_of(data),
        folds=folds,
        stratified=stratified,
        groups=groups,
        callbacks=callbacks,
    )
    models = list(map(Model, trained.ensembles))
    return CVResult(
        mean=trained.mean,
        std=trained.std,
        best_round=models[0].best_round,
        models=models,
        folds=trained.folds,
    )
