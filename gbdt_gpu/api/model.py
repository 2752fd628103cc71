"""`Model` and `load`."""

import os
from copy import deepcopy
from typing import Any

import numpy as np

from gbdt_gpu.api.dataset import Dataset, training_data_of
from gbdt_gpu.data.raw_data import require_raw
from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.trees import Ensemble, History, fingerprint
from gbdt_gpu.explain.dependence import PartialDependence
from gbdt_gpu.explain.explanation import as_explanation, require_shap
from gbdt_gpu.explain.importance import importance
from gbdt_gpu.explain.table import node_table
from gbdt_gpu.files import PathLike
from gbdt_gpu.inference import explaining, prediction
from gbdt_gpu.inference.leaves import find_leaves
from gbdt_gpu.inference.recorded import params_of
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import parse_params
from gbdt_gpu.training.devices import backend_for, choose_backend
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


class Model:
    """A trained model, from `train` or `load`. It is plain data, tied to no device."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble  # for the package's other modules; no part of the API

    def __repr__(self) -> str:
        sizes = f"{len(self.ensemble.trees):,} trees, {self.n_features:,} features"
        classic = self.ensemble.classic
        return f"<Model: {classic.learner if classic else self.objective}, {sizes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds the versioned file, so it outlives changes to the classes behind it.
        return _unpickle, (storage.to_bytes(self.ensemble),)

    @property
    def objective(self) -> str:
        return self.ensemble.objective

    @property
    def learner(self) -> str:
        """`gbdt`; or `c45`, `cart` or `adaboost`, whose rounds are one tree each."""
        return self.ensemble.classic.learner if self.ensemble.classic else "gbdt"

    @property
    def n_features(self) -> int:
        return self.ensemble.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, if the model was trained on a frame."""
        return self.ensemble.feature_names

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The class labels in order, if `GBDTClassifier` or the command trained the model."""
        return self.ensemble.classes

    @property
    def n_outputs(self) -> int:
        """The scores of a row: one for each class, target or quantile level."""
        return len(self.ensemble.base_scores)

    @property
    def n_rounds(self) -> int:
        return self.ensemble.n_rounds

    @property
    def params(self) -> dict[str, Any]:
        """The parameters of its training, with those that were chosen for it."""
        return params_of(self.ensemble)

    @property
    def best_round(self) -> int | None:
        """If early stopping chose where the model ends: its number of rounds."""
        return self.ensemble.best_round

    @property
    def history(self) -> History:
        """By validation set and metric, a value for each round that was run."""
        return deepcopy(self.ensemble.history)

    @property
    def tree_weights(self) -> np.ndarray:
        """From a line search or AdaBoost, or else 1; shaped (rounds,) or (rounds, outputs)."""
        weights = self.ensemble.tree_weights
        weights = np.ones(len(self.ensemble.trees)) if weights is None else weights.copy()
        count = self.ensemble.trees_per_round
        return weights if count == 1 else weights.reshape(-1, count)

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
        """Values or probabilities as a float64 NumPy array; with `raw`, the scores behind them.

        The shape is (rows,), or (rows, outputs). A frame's columns are matched by name if the model
        has names. `iteration_range` takes the base score and the rounds from start up to stop,
        where a stop of 0 is the end. `device` and `n_jobs` are as in `train`, and change no result.
        """
        features = self.ensemble.columns.read(X)
        by_output = prediction.predict(
            self.ensemble,
            backend_for(features, device, n_jobs),
            features,
            raw=raw,
            offsets=base_margin,
            iteration_range=iteration_range,
        )
        return by_row(by_output)

    @handles_gpu_failures
    def predict_leaves(
        self,
        X: Any,
        *,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """The node that each row ends in, for each tree: int32, shaped (rows, trees)."""
        trees = prediction.trees_within(self.ensemble, iteration_range)
        features = self.ensemble.columns.read(X)
        backend = backend_for(features, device, n_jobs)
        return find_leaves(backend, prediction.encoded(self.ensemble, features, backend), trees)

    @handles_gpu_failures
    def evaluate(
        self,
        data: Dataset,
        metrics: Any = None,
        *,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> dict[str, float]:
        """Each metric's value. `metrics` is as `eval_metric`, and by default the objective's."""
        rows = require_raw(training_data_of(data), "scoring a model")
        params = parse_params({"eval_metric": metrics, "device": device, "n_jobs": n_jobs})
        backend = choose_backend(params, home=rows.gpu)
        return prediction.evaluate(self.ensemble, backend, rows, params.eval_metric)

    @handles_gpu_failures
    def contributions(
        self,
        X: Any,
        *,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Exact SHAP values: one for each column, and then the bias. They sum to the raw score.

        The shape is (rows, columns + 1), or (rows, outputs, columns + 1). For a single classic tree
        of classes, they sum to the probability. The arguments are as in `predict`.
        """
        features = self.ensemble.columns.read(X)
        prediction.expect_offsets(self.ensemble, base_margin)
        backend = backend_for(features, device, n_jobs)
        values = explaining.contributions(
            self.ensemble, backend, features, base_margin, iteration_range
        )
        return values[:, 0] if self.n_outputs == 1 else values

    @handles_gpu_failures
    def explanation(
        self,
        X: Any,
        *,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> Any:
        """`contributions` as a `shap.Explanation`, for the shap package's plots."""
        require_shap()
        features = self.ensemble.columns.read(X)
        prediction.expect_offsets(self.ensemble, base_margin)
        backend = backend_for(features, device, n_jobs)
        values = explaining.contributions(
            self.ensemble, backend, features, base_margin, iteration_range
        )
        return as_explanation(self.ensemble, features, values)

    def importance(self, kind: str = "gain") -> np.ndarray:
        """By column: its splits' total `gain`, their rows (`cover`), or their number (`splits`)."""
        return importance(self.ensemble, kind)

    @handles_gpu_failures
    def partial_dependence(
        self,
        X: Any,
        column: str | int,
        values: Any = 30,
        *,
        raw: bool = False,
        base_margin: Any = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> PartialDependence:
        """The mean of `predict` over X's rows, with `column` set to each of some values.

        `values` lists them, or says how many to take from X: quantiles, or the commonest levels.
        """
        features = self.ensemble.columns.read(X)
        return explaining.partial_dependence(
            self.ensemble,
            backend_for(features, device, n_jobs),
            features,
            column=column,
            values=values,
            raw=raw,
            offsets=base_margin,
        )

    def trees_table(self) -> Any:
        """A `pyarrow.Table` with a row for each node. Its `to_pandas()` gives a frame."""
        return node_table(self.ensemble)

    def fingerprint(self) -> str:
        """SHA-256, in hex, of the numbers that decide predictions."""
        return fingerprint(self.ensemble)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. An earlier file at `path` stays whole if this fails."""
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
    """Read a file that `Model.save` wrote. Anything else raises a ValueError."""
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
