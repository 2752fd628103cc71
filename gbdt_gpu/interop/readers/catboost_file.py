"""From the document that CatBoost saved to a model."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.ensemble.checks import convert, require
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.annotations import Annotations
from gbdt_gpu.interop.constraints import MONOTONE
from gbdt_gpu.interop.readers.assembly import finished, require_sizes
from gbdt_gpu.interop.readers.catboost_categories import categories_by_hash, pooled_categories
from gbdt_gpu.interop.readers.catboost_objectives import class_labels, read_objective
from gbdt_gpu.interop.readers.catboost_schema import (
    FeaturesInfo,
    Forest,
    Header,
    OneHotSplit,
    Params,
)
from gbdt_gpu.interop.readers.catboost_trees import Tree, drafts_of, one_hot_test, read_trees
from gbdt_gpu.interop.readers.category_sets import encode_categories
from gbdt_gpu.interop.readers.columns import Categories, Columns
from gbdt_gpu.interop.readers.documents import read_json


def _stored_names(features: FeaturesInfo) -> list[str]:
    """Each column's name, which may be empty."""
    require(not features.text_features, "its text features have no equal here")
    require(not features.embedding_features, "its embedding features have no equal here")
    kinds = features.float_features, features.categorical_features
    for kind in kinds:
        in_order = all(feature.feature_index == at for at, feature in enumerate(kind))
        require(in_order, "a 'feature_index' is out of order")
    names = sorted((f.flat_feature_index, f.feature_id) for kind in kinds for f in kind)
    are_numbered = all(column == at for at, (column, _) in enumerate(names))
    require(are_numbered, "its columns' 'flat_feature_index' are not 0, 1, …")
    return [name for _, name in names]


def _refuse_ctrs(features: FeaturesInfo, columns: Columns) -> None:
    used = {element.cat_feature_index for ctr in features.ctrs for element in ctr.elements}
    labels = [
        columns.label(feature.flat_feature_index)
        for feature in features.categorical_features
        if feature.feature_index in used
    ]
    require(
        not features.ctrs,
        f"its CTR features (target statistics) of {', '.join(labels[:10])} have no equal here; "
        "train it with a one_hot_max_size of at least their number of categories",
    )


def _categories(
    trees: Sequence[Tree], features: FeaturesInfo, columns: Columns, categories: Categories | None
) -> dict[int, dict[int, Any]]:
    """By categorical column, and then by hash."""
    hashes = {feature.flat_feature_index: set[int]() for feature in features.categorical_features}
    for split in (split for tree in trees for split in tree.splits):
        if isinstance(split, OneHotSplit):
            column, category_hash = one_hot_test(split, features)
            hashes[column].add(category_hash)
    named = columns.by_position(categories)
    for column in named:
        require(column in hashes, f"categories names {columns.label(column)}, which is numeric")
    pooled = pooled_categories(entry.value for entry in features.cat_features_hash)
    return {
        column: categories_by_hash(hashes[column], named.get(column), pooled, columns.label(column))
        for column in hashes
    }


def _inherited(
    params: Params, features: FeaturesInfo, n_classes: int
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our parameters, and the constraints. Its rate and penalties would not suit our trees."""
    weights = params.data_processing_options.class_weights
    ours = {"class_weight": dict(enumerate(weights))} if 0 < n_classes == len(weights) else {}
    directions = params.tree_learner_options.monotone_constraints
    by_column = [0] * (len(features.float_features) + len(features.categorical_features))
    for feature in features.float_features:  # it numbers only these
        by_column[feature.flat_feature_index] = directions.get(feature.feature_index, 0)
    return ours, {MONOTONE: by_column} if any(by_column) else {}


def read_model(
    content: bytes,
    feature_names: Iterable[Any] | None,
    categories: Categories | None,
    notes: list[str],
) -> Model:
    """The arguments are those of `from_catboost`. Warnings are added to `notes`."""
    document = read_json(content)
    is_model = isinstance(document, dict) and "features_info" in document
    require(is_model, "it is not a CatBoost model")
    header = convert(document, Header)
    features, info, (scale, bias) = header.features_info, header.model_info, header.scale_and_bias
    names, base_scores = _stored_names(features), np.atleast_1d(bias) + 0.0
    require_sizes(len(names), len(base_scores))
    is_named = all(names) and names != list(map(str, range(len(names))))
    columns = Columns(len(names), names if is_named else None, feature_names)
    _refuse_ctrs(features, columns)
    objective, settings = read_objective(info, notes)

    trees = read_trees(convert(document, Forest), len(base_scores))
    by_hash = _categories(trees, features, columns, categories)
    code_of = {(at, key): code for at in by_hash for code, key in enumerate(by_hash[at])}
    drafts = [draft for tree in trees for draft in drafts_of(tree, features, code_of, scale)]
    encoding = encode_categories(
        drafts,
        columns,
        by_code={column: list(values.values()) for column, values in by_hash.items()},
        codes_only={},
        zero_as_missing=False,
        file_size=len(content),
    )

    classes = class_labels(info.class_params)
    params, constraints = _inherited(info.params, features, len(classes))
    ensemble = Ensemble(
        objective=objective,
        base_scores=base_scores,
        trees=tuple(draft.nodes for draft in drafts),
        n_features=columns.count,
        feature_names=columns.names,
        encoding=encoding,
        classes=None,
        params=params | settings,
    )
    return finished(ensemble, source=None, extras=Annotations(classes), constraints=constraints)
