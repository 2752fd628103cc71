"""A model's nodes as a table."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import Ensemble, categories_going_left, joined, node_depths
from gbdt_gpu.ensemble.vector_leaves import node_vectors
from gbdt_gpu.explain.conditions import Wording


def _left_categories(ensemble: Ensemble, nodes: np.ndarray) -> list[list[str] | None]:
    encoding = ensemble.encoding
    by_node: list[list[str] | None] = [None] * len(nodes)
    for lookup in encoding.lookups:
        texts = np.array(list(map(str, encoding.categories[lookup.column])), object)
        for node in np.flatnonzero((nodes["feature"] == lookup.feature) & (nodes["left"] != NONE)):
            left = categories_going_left(nodes[node], lookup, encoding.zero_as_missing)
            by_node[node] = texts[left].tolist()
    return by_node


def node_table(ensemble: Ensemble) -> Any:
    import pyarrow as pa  # slow to import

    nodes, sizes = joined(ensemble.trees), np.array(list(map(len, ensemble.trees)), np.int64)
    roots, leaf = np.cumsum(sizes) - sizes, nodes["left"] == NONE
    tree, left = np.arange(len(sizes)).repeat(sizes), nodes["left"]
    features = np.where(leaf, 0, nodes["feature"])
    sources = ensemble.encoding.sources(ensemble.n_features)[features]
    wording, derived = Wording(ensemble), ensemble.encoding.derived(ensemble.n_features)
    is_derived = np.isin(features, list(derived))
    derived_names = {feature: wording.name(feature) for feature in derived}
    column, names = pa.array(sources, mask=leaf), ensemble.feature_names
    of_categories = np.isin(sources, list(ensemble.encoding.categories)) & ~is_derived
    columns = {
        "tree": tree,
        "round": tree // ensemble.trees_per_round,
        "output": tree % ensemble.trees_per_round,
        "node": np.arange(len(nodes)) - roots[tree],
        "depth": node_depths(left + roots[tree], leaf, roots).astype(np.int32),
        "column": pa.array(names).take(column) if names else column,
        "derived": pa.array(map(derived_names.get, features.tolist()), pa.string()),
        "threshold": pa.array(nodes["threshold"], mask=leaf | of_categories),
        "left_levels": pa.array(_left_categories(ensemble, nodes), pa.list_(pa.string())),
        "missing_left": pa.array(nodes["missing_left"], mask=leaf),
        "left": pa.array(left, mask=leaf),
        "right": pa.array(left + 1, mask=leaf),
        "gain": pa.array(nodes["gain"], mask=leaf),
        "value": nodes["value"],
        "hessian": nodes["hessian"],
        "rows": pa.array(nodes["rows"], mask=nodes["rows"][roots][tree] == 0),
    }
    if ensemble.leaf_vectors:
        vectors = np.concatenate(list(map(node_vectors, ensemble.trees, ensemble.leaf_vectors)))
        columns["output"] = pa.nulls(len(nodes), pa.int64())
        columns["value"] = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.table(columns)
