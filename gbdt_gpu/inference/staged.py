"""A model's predictions after each of its rounds."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import as_offsets, start_scores
from gbdt_gpu.ensemble.forests import add_forest, to_forest
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.inference import prediction
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import STORED


def staged_predictions(
    ensemble: Ensemble, backend: Backend, features: InputTable, *, raw: bool, offsets: Any
) -> Iterator[np.ndarray]:
    """Each is shaped (outputs, rows), and equals `predict` with the rounds so far."""
    if ensemble.params.get("booster") == "rf":  # each tree changes the others' shares
        for stop in range(1, ensemble.n_rounds + 1):
            yield prediction.predict(
                ensemble, backend, features, (0, stop), raw=raw, offsets=offsets
            )
        return
    prediction.expect_offsets(ensemble, offsets)
    vectors, objective = backend.vectors, STORED[ensemble.objective]
    table = backend.hold(prediction.encoded(ensemble, features, backend))
    base_scores, n_rows = ensemble.for_offsets(offsets).base_scores, features.n_rows
    scores = vectors.put(
        start_scores(base_scores, as_offsets(0.0 if offsets is None else offsets, n_rows))
    )
    for start in range(ensemble.n_rounds):
        one_round = prediction.rounds_within(ensemble, (start, start + 1))
        add_forest(vectors, table, to_forest(one_round), scores)
        values = scores if raw else vectors.respond(objective.loss, scores, len(base_scores))
        result = vectors.get(values).reshape(len(base_scores), n_rows).copy()
        yield np.sort(result, axis=0) if objective.kind is Kind.QUANTILES and not raw else result
