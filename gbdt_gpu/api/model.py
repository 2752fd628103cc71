"""`Model` and `load`."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.data.encoding import encode
from gbdt_gpu.data.tables import as_input, for_backend, home_gpu
from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.trees import Ensemble, fingerprint, to_forest
from gbdt_gpu.files import PathLike
from gbdt_gpu.objectives import OBJECTIVES, find_objective
from gbdt_gpu.params import parse_params


class Model:
    """A trained model, from `train` or `load`. It is plain data, tied to no device."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble

    def __repr__(self) -> str:
        sizes = f"{len(self._ensemble.trees):,} trees, {self.n_features:,} features"
        return f"<Model: {self.objective}, {sizes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds the versioned file, so it outlives changes to the classes behind it.
        return _unpickle, (storage.to_bytes(self._ensemble),)

    @property
    def objective(self) -> str:
        return self._ensemble.objective

    @property
    def n_features(self) -> int:
        return self._ensemble.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        """The columns' names, if the model was trained on a frame."""
        return self._ensemble.feature_names

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The class labels in order, if `GBDTClassifier` or the command trained the model."""
        return self._ensemble.classes

    @cached_property
    def _forest(self) -> Forest:
        return to_forest(self._ensemble)

    def predict(
        self, X: Any, raw: bool = False, *, device: str | None = None, n_jobs: int | None = None
    ) -> np.ndarray:
        """Values or probabilities as a float64 NumPy array; with `raw`, the scores behind them.

        The shape is (rows,), or (rows, classes) for softmax. A frame's columns are matched by name
        if the model has names. `device` and `n_jobs` are as in `train`, and change no result.
        """
        params = parse_params({"device": device, "n_jobs": n_jobs})
        given = as_input(X, self.feature_names)
        if (width := given.table.shape[1]) != self.n_features:
            raise ValueError(
                f"X has {width} features, but the model is expecting {self.n_features} "
                "features as input"
            )
        table = encode(given, self._ensemble.encoding)
        backend = choose_backend(params, home_gpu(table))
        loss = None if raw else find_objective(self.objective).loss
        result = backend.predict(for_backend(table, backend), self._forest, loss)
        return result[0] if len(result) == 1 else np.ascontiguousarray(result.T)

    def fingerprint(self) -> str:
        """SHA-256, in hex, of the numbers that decide predictions."""
        return fingerprint(self._ensemble)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. An earlier file at `path` stays whole if this fails."""
        storage.save(self._ensemble, path)


def with_classes(model: Model, classes: np.ndarray) -> Model:
    return Model(replace(model._ensemble, classes=tuple(classes.tolist())))


def class_probabilities(predictions: np.ndarray) -> np.ndarray:
    """A classifier's predictions with one column per class."""
    return np.stack([1 - predictions, predictions], 1) if predictions.ndim == 1 else predictions


def _checked(ensemble: Ensemble, source: PathLike) -> Model:
    objective = next((each for each in OBJECTIVES if each.name == ensemble.objective), None)
    if objective is None:
        raise ValueError(
            f"{source} has the unknown objective {ensemble.objective!r}; upgrade gbdt_gpu"
        )
    if objective.loss.softmax != (len(ensemble.base_scores) > 1):
        raise ValueError(f"{source} is damaged: its number of outputs does not suit its objective")
    return Model(ensemble)


def _unpickle(content: bytes) -> Model:
    """Pickles name this function, so it must keep its name and place."""
    return _checked(storage.from_bytes(content, "the pickled model"), "the pickled model")


def load(path: PathLike) -> Model:
    """Read a file that `Model.save` wrote. Anything else raises a ValueError."""
    return _checked(storage.load(path), path)
