"""A finished model's predictions and metrics."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gbdt_gpu.backends import host_memory
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.boosting.validation import Scoreboard
from gbdt_gpu.data.encoding.encoder import encode
from gbdt_gpu.data.encoding.row_encoder import MOST_ROWS, RowEncoder
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.dict_rows import as_dict_rows
from gbdt_gpu.data.table.host_tables import for_backend
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.domains import require_events
from gbdt_gpu.data.targets.targets import as_offsets, start_scores
from gbdt_gpu.ensemble.forests import AnyForest, predict_with, to_forest
from gbdt_gpu.ensemble.trees import Ensemble, with_values
from gbdt_gpu.formulas.losses import identity
from gbdt_gpu.inference import voting
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import STORED

_forests: WeakKeyDictionary[Ensemble, AnyForest] = WeakKeyDictionary()
_row_encoders: WeakKeyDictionary[Ensemble, RowEncoder] = WeakKeyDictionary()


def encoded(ensemble: Ensemble, features: InputTable, backend: Backend) -> AnyTable:
    """`features` is as `ensemble.columns.read` gives it."""
    return for_backend(encode(features, ensemble.encoding), backend)


def encoded_request(ensemble: Ensemble, X: Any) -> AnyTable | None:
    """The features of a few dicts of plain values, by the short cut. None for any other `X`."""
    if not ensemble.feature_names or (rows := as_dict_rows(X)) is None or len(rows) > MOST_ROWS:
        return None
    if (encoder := _row_encoders.get(ensemble)) is None:
        encoder = _row_encoders[ensemble] = RowEncoder(ensemble.columns)
    return encoder.encode(rows)


def expect_offsets(ensemble: Ensemble, offsets: Any) -> None:
    if ensemble.votes and offsets is not None:
        raise ValueError("a classic classifier takes no base_margin")
    if ensemble.has_offsets and offsets is None:
        raise ValueError(
            "the model was trained with a base_margin, and gets none here; "
            "pass each row's, or base_margin=0 for the rate of a unit of exposure"
        )


def _trees_of_range(ensemble: Ensemble, rounds: Any) -> slice:
    if rounds is None:
        return slice(None)
    is_pair = isinstance(rounds, Sequence) and len(rounds) == 2
    if not is_pair or not all(isinstance(bound, numbers.Integral) for bound in rounds):
        raise TypeError(f"iteration_range must be two integers, (start, stop), got {rounds!r}")
    start, stop = int(rounds[0]), int(rounds[1]) or ensemble.n_rounds
    if not 0 <= start <= stop <= ensemble.n_rounds:
        raise ValueError(
            f"iteration_range {tuple(rounds)} is not within the model's {ensemble.n_rounds} rounds"
        )
    return slice(start * ensemble.trees_per_round, stop * ensemble.trees_per_round)


def rounds_within(ensemble: Ensemble, iteration_range: Any) -> Ensemble:
    """The model of only some of its rounds, for scoring."""
    if iteration_range is None:
        return ensemble
    kept, weights = _trees_of_range(ensemble, iteration_range), ensemble.tree_weights
    trees, vectors = ensemble.trees[kept], ensemble.leaf_vectors
    if ensemble.params.get("booster") == "rf" and ensemble.grown is not None and trees:
        share = 1 / (len(trees) // len(ensemble.base_scores))
        pairs = zip(trees, ensemble.grown[kept], strict=True)
        trees = tuple(with_values(tree, grown * share) for tree, grown in pairs)
    return replace(
        ensemble,
        trees=trees,
        tree_weights=None if weights is None else weights[kept],
        leaf_vectors=None if vectors is None else vectors[kept],
    )


def votes_within(ensemble: Ensemble, iteration_range: Any) -> Ensemble:
    """The same for a classic classifier."""
    within = rounds_within(ensemble, iteration_range)
    if within.tree_weights is None and not within.trees:
        raise ValueError("iteration_range leaves out the model's only tree")
    return within


def _forest(ensemble: Ensemble, iteration_range: Any = None) -> AnyForest:
    """That of all rounds is laid out once, and lives as long as the model."""
    if iteration_range is not None:
        return to_forest(rounds_within(ensemble, iteration_range))
    if (forest := _forests.get(ensemble)) is None:
        forest = _forests[ensemble] = to_forest(ensemble)
    return forest


def predict(
    ensemble: Ensemble,
    backend: Backend,
    features: InputTable,
    iteration_range: Any = None,
    *,
    raw: bool,
    offsets: Any,
) -> np.ndarray:
    """Shaped (outputs, rows)."""
    table = encoded(ensemble, features, backend)
    return predict_encoded(ensemble, backend, table, iteration_range, raw=raw, offsets=offsets)


def predict_encoded(
    ensemble: Ensemble,
    backend: Backend,
    table: AnyTable,
    iteration_range: Any = None,
    *,
    raw: bool,
    offsets: Any,
) -> np.ndarray:
    """The same from a table of features."""
    objective = STORED[ensemble.objective]
    expect_offsets(ensemble, offsets)
    host_memory.require_for_result(table.shape[0], len(ensemble.base_scores), 8)
    if ensemble.votes:
        return voting.results(backend, table, votes_within(ensemble, iteration_range), raw)
    forest, start = _forest(ensemble, iteration_range), None
    if offsets is not None:
        base_scores = ensemble.for_offsets(offsets).base_scores
        start = start_scores(base_scores, as_offsets(offsets, table.shape[0]))
    is_linked = not raw and (objective.loss.softmax or objective.loss.response is not identity)
    result = predict_with(backend, table, forest, objective.loss if is_linked else None, start)
    return np.sort(result, axis=0) if objective.kind is Kind.QUANTILES and not raw else result


def evaluate(
    ensemble: Ensemble, backend: Backend, data: RawData, metrics: Sequence[Any] | None
) -> dict[str, float]:
    expect_offsets(ensemble, data.targets.offsets)
    data, objective = data.with_classes(ensemble.classes), objective_of(ensemble)
    targets, measures = data.targets, objective.find_measures(metrics)
    if ensemble.has_events:
        require_events(data.all_targets)
    objective.check_scorable(data.all_targets, measures)
    table = data.encoded(ensemble.columns, backend)
    if ensemble.votes:
        scores = voting.results(backend, table, ensemble, raw=True)
    else:
        start = targets.start(ensemble.for_offsets(targets.offsets).base_scores)
        scores = predict_with(backend, table, _forest(ensemble), start=start)
    return Scoreboard(backend.vectors, targets, objective.outputs, measures, scores).evaluate()
