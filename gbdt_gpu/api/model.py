"""`Model` and `load`."""

from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_gpu.api import memory, prediction, voting
from gbdt_gpu.api.dataset import Dataset, require_dataset
from gbdt_gpu.api.leaves import find_leaves
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.data.targets import as_offsets, start_scores
from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.trees import Ensemble, History, fingerprint, forest_of, to_forest
from gbdt_gpu.files import PathLike
from gbdt_gpu.formulas.losses import identity
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import parse_params


class Model:
    """A trained model, from `train` or `load`. It is plain data, tied to no device."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble

    def __repr__(self) -> str:
        sizes = f"{len(self._ensemble.trees):,} trees, {self.n_features:,} features"
        classic = self._ensemble.classic
        return f"<Model: {classic.learner if classic else self.objective}, {sizes}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle holds the versioned file, so it outlives changes to the classes behind it.
        return _unpickle, (storage.to_bytes(self._ensemble),)

    @property
    def objective(self) -> str:
        return self._ensemble.objective

    @property
    def learner(self) -> str:
        """`gbdt`; or `c45`, `cart` or `adaboost`, whose rounds are one tree each."""
        return self._ensemble.classic.learner if self._ensemble.classic else "gbdt"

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

    @property
    def n_outputs(self) -> int:
        """The scores of a row: one for each class, target or quantile level."""
        return len(self._ensemble.base_scores)

    @property
    def n_rounds(self) -> int:
        return self._ensemble.n_rounds

    @property
    def best_round(self) -> int | None:
        """If early stopping chose where the model ends: its number of rounds."""
        return self._ensemble.best_round

    @property
    def history(self) -> History:
        """By validation set and metric, a value for each round that was run."""
        return deepcopy(self._ensemble.history)

    @property
    def tree_weights(self) -> np.ndarray:
        """From a line search or AdaBoost, or else 1; shaped (rounds,) or (rounds, outputs)."""
        weights = self._ensemble.tree_weights
        weights = np.ones(len(self._ensemble.trees)) if weights is None else weights.copy()
        count = self._ensemble.trees_per_round
        return weights if count == 1 else weights.reshape(-1, count)

    @cached_property
    def _forest(self) -> Forest:
        return to_forest(self._ensemble)

    @memory.frees_gpu_on_failure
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
        ensemble, objective, start = self._ensemble, STORED[self.objective], None
        params = parse_params({"device": device, "n_jobs": n_jobs})
        backend, table = prediction.placed(ensemble, X, params)
        memory.require_for_result(table.shape[0], self.n_outputs, 8)
        prediction.refuse_offsets(ensemble, base_margin)
        if ensemble.votes:
            rounds = prediction.trees_of_range(ensemble, iteration_range)
            return by_row(voting.results(backend, table, ensemble, raw, rounds))
        if iteration_range is None:
            forest = self._forest
        else:
            trees = prediction.trees_within(ensemble, iteration_range)
            forest = forest_of(trees, ensemble.base_scores)
        if base_margin is not None:
            start = start_scores(ensemble.base_scores, as_offsets(base_margin, table.shape[0]))
        elif ensemble.has_offsets:
            prediction.warn_of_absent_offsets()
        linked = not raw and (objective.loss.softmax or objective.loss.response is not identity)
        result = backend.predict(table, forest, objective.loss if linked else None, start)
        if objective.kind is Kind.QUANTILES and not raw:
            result = np.sort(result, axis=0)
        return by_row(result)

    @memory.frees_gpu_on_failure
    def predict_leaves(
        self,
        X: Any,
        *,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """The node that each row ends in, for each tree: int32, shaped (rows, trees)."""
        params = parse_params({"device": device, "n_jobs": n_jobs})
        trees = prediction.trees_within(self._ensemble, iteration_range)
        return find_leaves(*prediction.placed(self._ensemble, X, params), trees)

    @memory.frees_gpu_on_failure
    def evaluate(
        self,
        data: Dataset,
        metrics: Any = None,
        *,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> dict[str, float]:
        """Each metric's value. `metrics` is as `eval_metric`, and by default the objective's."""
        require_dataset(data, "data")
        if self._ensemble.has_offsets and data._targets.offsets is None:
            prediction.warn_of_absent_offsets()
        params = parse_params({"eval_metric": metrics, "device": device, "n_jobs": n_jobs})
        return prediction.evaluate(self._ensemble, data._numbered(self.classes), params)

    def fingerprint(self) -> str:
        """SHA-256, in hex, of the numbers that decide predictions."""
        return fingerprint(self._ensemble)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON. An earlier file at `path` stays whole if this fails."""
        storage.save(self._ensemble, path)


def by_row(lines: np.ndarray) -> np.ndarray:
    return lines[0] if len(lines) == 1 else np.ascontiguousarray(lines.T)  # type: ignore[no-any-return]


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
