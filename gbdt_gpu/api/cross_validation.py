"""`cv`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from gbdt_gpu.api.dataset import Dataset, training_data_of
from gbdt_gpu.api.model import Model, by_row
from gbdt_gpu.peers import attributes, keywords
from gbdt_gpu.peers.attributes import Advising
from gbdt_gpu.training.cross_validation import Fold, cross_validate


@dataclass(frozen=True, repr=False, eq=False)
class CVResult(Advising):
    """The learning curves, models, folds and out-of-fold predictions that `cv` returns.

    Attributes
    ----------
    mean, std : dict of str to list of float
        For each metric, its mean and standard deviation over the folds after each round.
    best_round : int or None
        With early stopping, the round with the best mean, at which every model ends.
    models : list of Model
        One model for each fold.
    folds : list of (numpy.ndarray, numpy.ndarray)
        For each model, the positions of its training rows and of its validation rows.
    predictions : numpy.ndarray of shape (n_rows,) or (n_rows, n_outputs)
        Each row's prediction by the model that left it out, or their mean if several did. It is
        NaN for a row that no fold scored, or whose weight is 0.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> result = gg.cv({"n_estimators": 5, "max_depth": 2}, gg.Dataset(X, y), folds=3)
    >>> len(result.models), len(result.mean["rmse"])
    (3, 5)
    """

    mean: dict[str, list[float]]
    std: dict[str, list[float]]
    best_round: int | None
    models: list[Model]
    folds: list[Fold]
    predictions: np.ndarray

    _advice = attributes.OF_CV_RESULT

    def __len__(self) -> int:
        return self.models[0].n_rounds

    def __getitem__(self, key: Any) -> NoReturn:
        raise TypeError(f"a CVResult is no table, and has no {key!r}: {attributes.CV_ADVICE}")

    def __repr__(self) -> str:
        count = len(self)
        figures = [f", {name} {curve[count - 1]:.6g}" for name, curve in self.mean.items() if count]
        return f"<CVResult: {len(self.models)} folds, {count} rounds{''.join(figures)}>"


@keywords.accepts(keywords.CV, keywords.rounds_before_folds)
def cv(
    params: Mapping[str, Any],
    data: Dataset,
    folds: Any = 5,
    *,
    stratified: bool | None = None,
    groups: Any = None,
    callbacks: Any = None,
    **more_params: Any,
) -> CVResult:
    """Cross-validate: train a model for each fold, and score it on the rows that it left out.

    The folds train side by side, so early stopping and callbacks see the mean of their metrics.
    Each fold bins and encodes its own training rows.

    Parameters
    ----------
    params : dict
        The training parameters, as in `train`.
    data : Dataset
        The rows to divide into folds.
    folds : int, scikit-learn splitter or iterable, default=5
        The number of folds, a splitter, or pairs of (training rows, validation rows), as positions
        or masks. So many folds are drawn at random; or if the dataset has a `time`, each scores a
        run of time and trains on all before it.
    stratified : bool, optional
        Whether random folds have the same mix of labels. By default they do for classes and events,
        unless there are groups or queries.
    groups : array-like of shape (n_rows,), optional
        Each row's group. Folds keep a group's rows together. By default, the dataset's `groups`,
        or else its queries.
    callbacks : list of Callback or callable, optional
        Code to run between rounds, as in `train`.
    **more_params
        Parameters as keywords, as in `train`. `nfold` stands for `folds`.

    Returns
    -------
    CVResult
        The metrics after each round, the models, the folds and the out-of-fold predictions.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> result = gg.cv({"n_estimators": 5, "max_depth": 2}, gg.Dataset(X, y), folds=3)
    >>> result.mean["rmse"][-1] < result.mean["rmse"][0]
    True
    """
    params = keywords.with_keywords(params, more_params)
    folds = 5 if folds is None else folds
    folds = list(folds) if isinstance(folds, Iterator) else folds  # they may be needed twice
    trained = cross_validate(params, training_data_of(data), folds, stratified, groups, callbacks)
    models = list(map(Model, trained.ensembles))
    return CVResult(
        mean=trained.mean,
        std=trained.std,
        best_round=models[0].best_round,
        models=models,
        folds=trained.folds,
        predictions=by_row(trained.predictions),
    )
