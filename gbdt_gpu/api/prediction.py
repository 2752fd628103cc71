"""What `Model` computes from its ensemble: predictions, leaves and metrics."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api import voting
from gbdt_gpu.api.checks import check_scorable, measures_for, require_events
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.backends.protocol import AnyTable, Backend
from gbdt_gpu.boosting.validation import Scoreboard
from gbdt_gpu.data.encoding import encode
from gbdt_gpu.data.inputs import Input, as_input
from gbdt_gpu.data.sentinels import without_sentinels
from gbdt_gpu.data.tables import for_backend, home_gpu
from gbdt_gpu.data.text.parsing import parse_as_in_training
from gbdt_gpu.ensemble.trees import Ensemble, to_forest, with_values
from gbdt_gpu.objectives import STORED, Objective
from gbdt_gpu.params import Params, parse_params


def arranged(ensemble: Ensemble, X: Any) -> Input:
    """With the model's columns in its order, and with text read as it was in training."""
    names, notation = ensemble.feature_names, ensemble.notation
    features = as_input(X, names).arranged(names, ensemble.n_features)
    parsed = parse_as_in_training(
        without_sentinels(features, notation.missing_words),
        encoding=ensemble.encoding,
        feature_names=names,
        styles=notation.styles,
        missing_words=notation.missing_words,
    )
    return ensemble.encoding.reading(parsed.features)


def placed(
    ensemble: Ensemble, X: Any, params: Params, every_kernel: bool = False
) -> tuple[Backend, AnyTable]:
    return on_backend(ensemble, arranged(ensemble, X), params, every_kernel)


def on_backend(
    ensemble: Ensemble, given: Input, params: Params, every_kernel: bool = False
) -> tuple[Backend, AnyTable]:
    table = encode(given, ensemble.encoding)
    backend = choose_backend(params, home_gpu(table), every_kernel)
    return backend, for_backend(table, backend)


def refuse_offsets(ensemble: Ensemble, offsets: Any) -> None:
    if ensemble.votes and offsets is not None:
        raise ValueError("a classic classifier takes no base_margin")


def expect_offsets(ensemble: Ensemble, offsets: Any) -> None:
    refuse_offsets(ensemble, offsets)
    if ensemble.has_offsets and offsets is None:
        raise ValueError(
            "the model was trained with a base_margin, and gets none here; "
            "pass each row's, or base_margin=0 for the rate of a unit of exposure"
        )


def trees_of_range(ensemble: Ensemble, given: Any) -> slice:
    if given is None:
        return slice(None)
    pair = isinstance(given, Sequence) and len(given) == 2
    if not pair or not all(isinstance(each, numbers.Integral) for each in given):
        raise TypeError(f"iteration_range must be two integers, (start, stop), got {given!r}")
    start, stop = int(given[0]), int(given[1]) or ensemble.n_rounds
    if not 0 <= start <= stop <= ensemble.n_rounds:
        raise ValueError(
            f"iteration_range {tuple(given)} is not within the model's {ensemble.n_rounds} rounds"
        )
    return slice(start * ensemble.trees_per_round, stop * ensemble.trees_per_round)


def trees_within(ensemble: Ensemble, iteration_range: Any) -> Sequence[np.ndarray]:
    if iteration_range is None:
        return ensemble.trees
    own = trees_of_range(ensemble, iteration_range)
    trees = ensemble.trees[own]
    if ensemble.params.get("booster") != "rf" or ensemble.grown is None or not trees:
        return trees
    share = 1 / (len(trees) // len(ensemble.base_scores))
    return [
        with_values(t, grown * share) for t, grown in zip(trees, ensemble.grown[own], strict=True)
    ]


def votes_within(ensemble: Ensemble, iteration_range: Any) -> Ensemble:
    """A classic classifier with only some of its trees."""
    own, weights = trees_of_range(ensemble, iteration_range), ensemble.tree_weights
    if weights is None and not ensemble.trees[own]:
        raise ValueError("iteration_range leaves out the model's only tree")
    kept = None if weights is None else weights[own]
    return replace(ensemble, trees=ensemble.trees[own], tree_weights=kept)


def objective_of(ensemble: Ensemble) -> Objective:
    kind = STORED[ensemble.objective]
    settings = {name: ensemble.params.get(name) for name in (*kind.settings, "num_class")}
    return kind(parse_params(settings), len(ensemble.base_scores))


def evaluate(ensemble: Ensemble, data: Dataset, params: Params) -> dict[str, float]:
    objective = objective_of(ensemble)
    measures = measures_for(objective, params.eval_metric)
    if ensemble.has_events:
        require_events(data)
    check_scorable(data, objective, measures)
    backend, targets = choose_backend(params, home_gpu(data._input.table)), data._targets
    arranged = data._arranged(ensemble.feature_names, ensemble.n_features)
    features, start = (
        arranged._written_in(ensemble.notation)._encoded(ensemble.encoding, backend),
        targets.start(ensemble.for_offsets(targets.offsets).base_scores),
    )
    refuse_offsets(ensemble, targets.offsets)
    if ensemble.votes:
        scores = voting.results(backend, features, ensemble, raw=True)
    else:
        scores = backend.predict(features, to_forest(ensemble), None, start)
    return Scoreboard(backend.vectors, targets, objective.outputs, measures, scores).evaluate()
