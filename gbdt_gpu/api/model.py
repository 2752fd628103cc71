"""`Model` and `load`."""

import os
from copy import deepcopy
from typing import Any

import numpy as np

from gbdt_gpu.api.dataset import dataset_as_table, dataset_with_offsets
from gbdt_gpu.api.explaining import Explaining
from gbdt_gpu.api.labelled_rows import UsingLabels
from gbdt_gpu.api.trusted_types import NamingTrustedTypes
from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.trees import Ensemble, History, fingerprint
from gbdt_gpu.explain import overview
from gbdt_gpu.files import PathLike
from gbdt_gpu.inference import intervals, prediction
from gbdt_gpu.inference.leaves import find_leaves
from gbdt_gpu.inference.recorded import params_of
from gbdt_gpu.objectives import STORED
from gbdt_gpu.peers import attributes, keywords
from gbdt_gpu.peers.attributes import Advising
from gbdt_gpu.training import first_runs
from gbdt_gpu.training.devices import backend_for, backend_for_request
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


class Model(Explaining, UsingLabels, Advising, NamingTrustedTypes):
    """A trained model, which predicts, explains itself and can be saved.

    Get one from `train`, from `load`, or as an estimator's `model_`. It is plain data: its trees
    never change, it can be pickled, and it gives the same results on every device.

    Parameters
    ----------
    ensemble : Ensemble
        The trees and all that is stored with them. Only the package itself makes these.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> model = gg.train({"n_estimators": 50}, data)
    >>> model.objective, model.n_rounds, model.n_features
    ('squared_error', 50, 1)
    """

    _advice = attributes.OF_MODEL

    def __repr__(self) -> str:
        sizes = f"{len(self.ensemble.trees):,} trees, {self.n_features:,} features"
        return f"<Model: {self.learner if self.ensemble.classic else self.objective}, {sizes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds the versioned file, so it outlives changes to the classes behind it.
        return _unpickle, (storage.to_bytes(self.ensemble),)

    # So does a file of skops, which MLflow writes. It takes these two in place of `__reduce__`.
    def __getstate__(self) -> dict[str, bytes]:
        return {"file": storage.to_bytes(self.ensemble)}

    def __setstate__(self, state: dict[str, bytes]) -> None:
        vars(self).update(vars(_unpickle(state["file"])))

    @property
    def objective(self) -> str:
        """The name of the loss that the model minimises, or "custom" for a function."""
        return self.ensemble.objective

    @property
    def learner(self) -> str:
        """The algorithm that made the model: "gbdt", or the classic "c45", "cart" or "adaboost"."""
        return self.ensemble.classic.learner if self.ensemble.classic else "gbdt"

    @property
    def n_features(self) -> int:
        """The number of columns that the model takes."""
        return self.ensemble.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, or None if the training table had none."""
        return self.ensemble.feature_names

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The class labels in order, or None if the model was trained on plain numbers."""
        return self.ensemble.classes

    @property
    def n_outputs(self) -> int:
        """The number of raw scores for a row: one for each class, target or quantile.

        A logistic model of two classes has only one.
        """
        return len(self.ensemble.base_scores)

    @property
    def n_rounds(self) -> int:
        """The number of boosting rounds. Each has a tree for each output, or one for all."""
        return self.ensemble.n_rounds

    @property
    def params(self) -> dict[str, Any]:
        """The parameters that the model was trained with, including those that were chosen."""
        return params_of(self.ensemble)

    @property
    def best_round(self) -> int | None:
        """The round at which early stopping ended the model, or None without early stopping."""
        return self.ensemble.best_round

    @property
    def history(self) -> History:
        """The learning curves: `history[set][metric]` has a value for each round that ran."""
        return deepcopy(self.ensemble.history)

    @property
    def tree_weights(self) -> np.ndarray:
        """Each tree's weight from a line search or AdaBoost, or else 1.

        The shape is (n_rounds,), or (n_rounds, n_outputs) for several trees in a round.
        """
        weights = self.ensemble.tree_weights
        weights = np.ones(len(self.ensemble.trees)) if weights is None else weights.copy()
        count = self.ensemble.trees_per_round
        return weights if count == 1 else weights.reshape(-1, count)

    def describe_trials(self) -> str:
        """Say how the parameters that were not given were chosen.

        Returns
        -------
        str
            A line for each trial, with what it changed and its metric; then the rows that judged
            the trials, the parameters that were chosen, and the best trial's metric.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> from sklearn.datasets import make_friedman1
        >>> data = gg.Dataset(*make_friedman1(300, random_state=0))
        >>> "Judged on: 180 rows held out at random" in gg.train({}, data).describe_trials()
        True
        """
        return "\n".join(overview.of_trials(self.ensemble.trial_log))

    @keywords.accepts(keywords.PREDICT, dataset_with_offsets)
    @handles_gpu_failures
    def predict(
        self,
        X: Any,
        raw: bool = False,
        *,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Predict a value, or probabilities, for each row.

        Parameters
        ----------
        X : array, sparse matrix, frame, dict or list of dicts
            The rows, in any form that `Dataset` takes. If the model has `feature_names`, a frame's
            columns and a dict's keys are matched by name. A dict is one row, and the fastest way
            to predict one. It needs a key for every column, with None for a missing value.
        raw : bool, default=False
            Whether to return the raw scores, such as log odds, in place of the predictions.
        base_margin : array-like or float, optional
            An offset that is added to each row's raw scores. A model that was trained with offsets
            needs them here too.
        iteration_range : (int, int), optional
            Use only the base score and the rounds from start up to stop. A stop of 0 means the end.
        device : str, optional
            Where to compute: "auto" (the default), "cuda", "cuda:N", "cpu" or "numpy". The result
            is the same.
        n_jobs : int, optional
            The number of CPU threads. By default, all that the process may use.

        Returns
        -------
        numpy.ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions, as float64. A logistic model gives the probability of the positive
            class, and a softmax model that of each class.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> model = gg.train({"n_estimators": 50}, data)
        >>> model.predict([[1], [4]]).round().tolist()
        [0.0, 10.0]
        """
        if raw not in (False, True, None):  # LightGBM takes the rounds in this place
            raise TypeError(f"raw must be True or False; for rounds, write num_iteration={raw!r}")
        ensemble = self.ensemble
        if (table := prediction.encoded_request(ensemble, X)) is not None:
            backend = backend_for_request(device, n_jobs)
        else:
            features = ensemble.columns.read(X)
            cost = first_runs.allowance.cost_of_prediction(features.n_rows, len(ensemble.trees))
            backend = backend_for(features, device, n_jobs, task=cost)
            table = prediction.encoded(ensemble, features, backend)
        by_output = prediction.predict_encoded(
            ensemble, backend, table, iteration_range, raw=raw, offsets=base_margin
        )
        return by_row(by_output)

    @keywords.accepts(keywords.PREDICT, dataset_with_offsets)
    def predict_proba(
        self,
        X: Any,
        *,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Predict each class's probability, as scikit-learn's classifiers do.

        Parameters
        ----------
        X, base_margin, iteration_range, device, n_jobs
            As in `predict`.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_classes)
            A column for each of `classes`, or else for each of the labels 0, 1, ... A model of
            several yes-or-no labels has a column for each label.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[0], [1]] * 10, [0, 1] * 10)
        >>> model = gg.train({"objective": "logistic", "n_estimators": 20}, data)
        >>> model.predict_proba([[1]]).round().tolist()
        [[0.0, 1.0]]
        """
        if not STORED[self.objective].classifies:
            raise ValueError(
                "predict_proba is for classifiers, but the model's objective is "
                f"{self.objective!r}; call predict, or train with 'logistic' or 'softmax'"
            )
        predictions = self.predict(
            X,
            base_margin=base_margin,
            iteration_range=iteration_range,
            device=device,
            n_jobs=n_jobs,
        )
        return class_probabilities(predictions)

    @keywords.accepts(keywords.PREDICT, dataset_as_table)
    @handles_gpu_failures
    def predict_leaves(
        self,
        X: Any,
        *,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Find the leaf that each row ends in, in each tree.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, as in `predict`.
        iteration_range : (int, int), optional
            The rounds to use, as in `predict`.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_trees)
            The leaves' numbers as int32, as in the column `node` of `trees_table`.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> model = gg.train({"n_estimators": 50}, data)
        >>> model.predict_leaves([[1], [4]], iteration_range=(0, 3)).tolist()
        [[1, 1, 1], [2, 2, 2]]
        """
        trees = prediction.rounds_within(self.ensemble, iteration_range).trees
        features = self.ensemble.columns.read(X)
        backend = backend_for(features, device, n_jobs)
        return find_leaves(backend, prediction.encoded(self.ensemble, features, backend), trees)

    @keywords.accepts(keywords.PREDICT, dataset_with_offsets)
    @handles_gpu_failures
    def predict_interval(
        self,
        X: Any,
        coverage: float = 0.9,
        *,
        base_margin: Any = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Predict a range for each row's label, which is wider where errors tend to be larger.

        It is for a regression of one target. The model must have been trained without
        `n_estimators`, so that trials held rows out, or else have been given rows by `calibrate`.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, as in `predict`.
        coverage : float, default=0.9
            The share of new rows whose labels are to lie within their intervals.
        base_margin : array-like or float, optional
            The rows' offsets, as in `predict`.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        numpy.ndarray of shape (n_rows, 2)
            The lower and the upper ends.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> from sklearn.datasets import make_friedman1
        >>> X, y = make_friedman1(300, noise=1, random_state=0)
        >>> gg.train({}, gg.Dataset(X, y)).predict_interval(X[:5], 0.9).shape
        (5, 2)
        """
        intervals.quantile_for(self.ensemble, coverage)  # before a large table is read
        features = self.ensemble.columns.read(X)
        backend = backend_for(features, device, n_jobs)
        return intervals.predict_interval(self.ensemble, backend, features, coverage, base_margin)

    def fingerprint(self) -> str:
        """Hash the numbers that decide predictions, to check that two models are the same.

        Returns
        -------
        str
            A SHA-256 hash in hexadecimal.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> model = gg.train({"n_estimators": 50}, data)
        >>> again = gg.train({"n_estimators": 50, "device": "numpy"}, data)
        >>> again.fingerprint() == model.fingerprint()
        True
        """
        return fingerprint(self.ensemble)

    def save(self, path: PathLike) -> None:
        """Write the model to a JSON file, which `load` reads.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write, or an s3:// URL. If writing fails, an earlier file there stays whole.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> model = gg.train({"n_estimators": 50}, data)
        >>> model.save("model.json")
        >>> gg.load("model.json").n_rounds
        50
        """
        storage.save(self.ensemble, path)


def by_row(by_output: np.ndarray) -> np.ndarray:
    """From (outputs, rows) to (rows, outputs), or to (rows,) for one output."""
    return by_output[0] if len(by_output) == 1 else np.ascontiguousarray(by_output.T)  # type: ignore[no-any-return]


def class_probabilities(predictions: np.ndarray) -> np.ndarray:
    """A classifier's predictions with one column per class."""
    return np.stack([1 - predictions, predictions], 1) if predictions.ndim == 1 else predictions


def _checked(ensemble: Ensemble, source: PathLike) -> Model:
    objective = STORED.get(ensemble.objective)
    if objective is None:
        raise ValueError(
            f"{source} has the unknown objective {ensemble.objective!r}; upgrade gbdt_gpu"
        )
    if not objective.allows(len(ensemble.base_scores)):
        raise ValueError(f"{source} is damaged: its number of outputs does not suit its objective")
    return Model(ensemble)


def _unpickle(content: bytes) -> Model:
    """Pickles name this function, so it must keep its name and place."""
    return _checked(storage.from_bytes(content, "the pickled model"), "the pickled model")


def load(path: PathLike) -> Model:
    """Read a model from the file that `Model.save` wrote.

    Any other file, or a damaged one, raises a ValueError. For the models of XGBoost and LightGBM,
    see `gbdt_gpu.interop`.

    Parameters
    ----------
    path : str or os.PathLike
        The file to read, or an s3:// URL.

    Returns
    -------
    Model
        The saved model.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> model = gg.train({"n_estimators": 50}, data)
    >>> model.save("model.json")
    >>> gg.load("model.json").fingerprint() == model.fingerprint()
    True
    """
    return _checked(storage.load(path), path)


def as_model(source: Any) -> Model | None:
    """From a model, a fitted estimator or a file."""
    source = getattr(source, "model_", source)
    if source is None or isinstance(source, Model):
        return source
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"init_model must be a Model or its file, got {type(source).__name__}")
    return load(source)


def ensemble_to_continue(init_model: Any) -> Ensemble | None:
    model = as_model(init_model)
    return model.ensemble if model else None
