"""One fit on one backend. `train`, the estimators, the command and the self-test all end here."""

from collections.abc import Callable
from dataclasses import asdict, replace

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting.rounds import boost, with_weight_defaults
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import PLACEMENT, Params


def fit(
    backend: Backend, params: Params, data: Dataset, after_round: Callable[[], None] = lambda: None
) -> Ensemble:
    objective = find_objective(params.objective)
    labels, weights = data._labels, data._weights
    objective.check_labels(data._all_labels, params.num_class)
    base_scores = objective.base_scores(labels, weights, params.num_class) + 0.0
    params = replace(with_weight_defaults(params, weights), objective=objective.name)
    binned = data._binned(backend, params)
    trees = []
    for grown in boost(backend, binned, objective.loss, labels, weights, base_scores, params):
        trees += grown
        after_round()
    return Ensemble(
        objective=objective.name,
        base_scores=base_scores,
        trees=tuple(trees),
        n_features=binned.layout.n_features,
        feature_names=data._feature_names,
        classes=None,
        params={name: value for name, value in asdict(params).items() if name not in PLACEMENT},
    )
