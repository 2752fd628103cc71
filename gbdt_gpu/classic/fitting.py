"""A classic learner's fit, from checked rows to a `Model`, for the estimators and the command."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from gbdt_gpu.api.model import Model
from gbdt_gpu.boosting.settings import class_factors
from gbdt_gpu.classic.complexity import weakest_links
from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.params import parse_settings
from gbdt_gpu.classic.pruning import prune
from gbdt_gpu.classic.samme import boost
from gbdt_gpu.classic.trees import Tree
from gbdt_gpu.data.encoding.model_columns import ModelColumns
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.ensemble.classic import ADABOOST, C45, Classic, outputs_for
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.ensemble.used_features import without_unused_categories
from gbdt_gpu.objectives import make_objective
from gbdt_gpu.params import PLACEMENT, parse_params
from gbdt_gpu.training.classes import for_classes
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


def start_growth(
    learner: str, estimator: BaseEstimator, data: RawData, classes: np.ndarray | None
) -> tuple[Growth, RawData]:
    """The rows binned on a backend; and the same rows raw, with their classes' weights applied."""
    settings, n_classes = parse_settings(learner, estimator), 0 if classes is None else len(classes)
    if len(data.targets.labels) > 1:
        raise ValueError(f"{type(estimator).__name__} takes one column in y; fit one for each")
    data = data.for_first_fit(settings.shared)
    if classes is not None and settings.shared.class_weight is not None:
        params = parse_params(for_classes({"class_weight": estimator.class_weight}, list(classes)))
        objective = make_objective(params, outputs_for(n_classes)[1])
        data = data.weighted_by_class(class_factors(objective, data))
    backend = choose_backend(settings.shared, data.gpu)
    return Growth(backend, data, settings, n_classes), data


def _pruned_tree(learner: str, growth: Growth, data: RawData) -> Tree:
    tree, alpha = growth.tree()[0], growth.settings.ccp_alpha
    if learner == C45 and growth.settings.prune:
        columns = ModelColumns(data.column_names, data.n_columns, data.notation, growth.encoding)
        return prune(growth, tree, data.encoded(columns, growth.backend))
    return tree.with_leaves(weakest_links(tree.nodes)[0] <= alpha) if alpha else tree


def _recordable(value: Any) -> Any:
    """JSON's keys are text, which class_weight takes too."""
    return {str(storable(k)): v for k, v in value.items()} if isinstance(value, dict) else value


@handles_gpu_failures
def fit_classic(
    learner: str, estimator: BaseEstimator, data: RawData, classes: np.ndarray | None
) -> tuple[Model, str]:
    """The model for an estimator's parameters, and the device that trained it."""
    growth, data = start_growth(learner, estimator, data, classes)
    if learner == ADABOOST:
        trees, weights, errors = boost(growth)
    else:
        trees, weights, errors = [_pruned_tree(learner, growth, data)], None, None
    if not trees:
        warnings.warn(
            "the first weak classifier is no better than chance, so the model has none, and "
            "finds all classes equally likely; try a larger max_depth",
            stacklevel=4,
        )
    objective, n_outputs = outputs_for(growth.n_classes)
    settled = vars(growth.settings.shared) | vars(growth.settings)
    ensemble = Ensemble(
        objective=objective,
        base_scores=np.zeros(n_outputs),
        trees=tuple(tree.nodes for tree in trees),
        n_features=data.n_columns,
        feature_names=data.column_names,
        encoding=growth.encoding,
        classes=None if classes is None else tuple(map(storable, classes)),
        params={n: _recordable(settled[n]) for n in estimator.get_params() if n not in PLACEMENT},
        saw_sparse=data.is_sparse,
        stored_missing=data.stored_missing(growth.encoding.zero_as_missing),
        notation=data.notation,
        tree_weights=weights,
        classic=Classic(learner, tuple(tree.details() for tree in trees), errors),
    )
    return Model(without_unused_categories(ensemble)), growth.backend.description
