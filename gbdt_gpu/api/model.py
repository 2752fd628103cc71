"""`Model` and `load`."""

from copy import deepcopy
from functools import cached_property, partial
from typing import Any

import numpy as np

from gbdt_gpu.api import explaining, memory, prediction, voting
from gbdt_gpu.api.dataset import Dataset, require_dataset
from gbdt_gpu.api.gpu_failures import handles_gpu_failures
from gbdt_gpu.api.leaves import find_leaves
from gbdt_gpu.backends.protocol import AnyTable, Backend
from gbdt_gpu.backends.records import Forest, Tour
from gbdt_gpu.data.inputs import Input
from gbdt_gpu.data.targets import as_offsets, start_scores
from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.trees import Ensemble, History, fingerprint, forest_of, to_forest
from gbdt_gpu.explain.dependence import PartialDependence
from gbdt_gpu.explain.explanation import as_explanation, require_shap
from gbdt_gpu.explain.importance import importance
from gbdt_gpu.explain.table import node_table
from gbdt_gpu.files import PathLike
from gbdt_gpu.formulas.losses import identity
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.parsing import in_effect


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
    def params(self) -> dict[str, Any]:
        """The parameters of its training, with those that were chosen for it."""
        params = deepcopy(in_effect(self._ensemble.params))
        # A file's keys are all text, and it has the classes by their numbers.
        if isinstance(directions := params.get("monotone_constraints"), dict):
            names = self.feature_names or ()
            params["monotone_constraints"] = {
                column if column in names else int(column): direction
                for column, direction in directions.items()
            }
        if isinstance(factors := params.get("class_weight"), dict):
            labels = self.classes or range(max(2, self.n_outputs))
            params["class_weight"] = {labels[int(float(at))]: factors[at] for at in factors}
        return params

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
        params = parse_params({"device": device, "n_jobs": n_jobs})
        backend, table = prediction.placed(self._ensemble, X, params)
        prediction.expect_offsets(self._ensemble, base_margin)
        return by_row(self._lines(backend, table, raw, base_margin, iteration_range))

    def _lines(
        self, backend: Backend, table: AnyTable, raw: bool, offsets: Any, iteration_range: Any
    ) -> np.ndarray:
        ensemble, objective, start = self._ensemble, STORED[self.objective], None
        memory.require_for_result(table.shape[0], self.n_outputs, 8)
        if ensemble.votes:
            own = prediction.votes_within(ensemble, iteration_range)
            return voting.results(backend, table, own, raw)
        if iteration_range is None:
            forest = self._forest
        else:
            trees = prediction.trees_within(ensemble, iteration_range)
            forest = forest_of(trees, ensemble.base_scores)
        if offsets is not None:
            base_scores = ensemble.for_offsets(offsets).base_scores
            start = start_scores(base_scores, as_offsets(offsets, table.shape[0]))
        linked = not raw and (objective.loss.softmax or objective.loss.response is not identity)
        result = backend.predict(table, forest, objective.loss if linked else None, start)
        return np.sort(result, axis=0) if objective.kind is Kind.QUANTILES and not raw else result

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
        params = parse_params({"device": device, "n_jobs": n_jobs})
        trees = prediction.trees_within(self._ensemble, iteration_range)
        return find_leaves(*prediction.placed(self._ensemble, X, params), trees)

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
        require_dataset(data, "data")
        prediction.expect_offsets(self._ensemble, data._targets.offsets)
        params = parse_params({"eval_metric": metrics, "device": device, "n_jobs": n_jobs})
        return prediction.evaluate(self._ensemble, data._numbered(self.classes), params)

    @cached_property
    def _tour(self) -> Tour:
        return explaining.tour_of(self._ensemble)

    def _shap(self, given: Input, offsets: Any, iteration_range: Any, **place: Any) -> np.ndarray:
        ensemble, params = self._ensemble, parse_params(place)
        whole = iteration_range is None
        tour = self._tour if whole else explaining.tour_of(ensemble, iteration_range)
        return explaining.contributions(ensemble, tour, given, offsets, params)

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
        given = prediction.arranged(self._ensemble, X)
        prediction.expect_offsets(self._ensemble, base_margin)
        values = self._shap(given, base_margin, iteration_range, device=device, n_jobs=n_jobs)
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
        given = prediction.arranged(self._ensemble, X)
        prediction.expect_offsets(self._ensemble, base_margin)
        values = self._shap(given, base_margin, iteration_range, device=device, n_jobs=n_jobs)
        return as_explanation(self._ensemble, given, values)

    def importance(self, kind: str = "gain") -> np.ndarray:
        """By column: its splits' total `gain`, their rows (`cover`), or their number (`splits`)."""
        return importance(self._ensemble, kind)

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
        ensemble, params = self._ensemble, parse_params({"device": device, "n_jobs": n_jobs})
        given = prediction.arranged(ensemble, X)
        prediction.expect_offsets(ensemble, base_margin)
        predict = partial(self._lines, raw=raw, offsets=base_margin, iteration_range=None)
        return explaining.partial_dependence(ensemble, given, column, values, params, predict)

    def trees_table(self) -> Any:
        """A `pyarrow.Table` with a row for each node. Its `to_pandas()` gives a frame."""
        return node_table(self._ensemble)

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
