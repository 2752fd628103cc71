"""Raw rows through finished trees."""

import numpy as np

from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.reference.binning import PAGE_BYTES


def _leaf_values(forest: Forest, root: int, page: np.ndarray) -> np.ndarray:
    at = np.full(len(page), root)
    while True:
        node = forest.nodes[at]
        values = page[np.arange(len(page)), node["feature"]]
        level = np.where(node["set"] > 0, np.nan_to_num(values), 0).astype(np.int64)
        in_set = forest.sets[node["set"], level // 32] >> level % 32 & 1 == 1
        goes_left = np.where(node["set"] > 0, in_set, values <= node["threshold"])
        goes_left = np.where(np.isnan(values), node["missing_left"] == 1, goes_left)
        following = node["left"] + ~goes_left
        if (following == at).all():
            return node["value"]
        at = following


def raw_scores(table: Table, forest: Forest) -> np.ndarray:
    scores = np.repeat(forest.base_scores[:, None], table.shape[0], axis=1)
    for rows in pages(table, PAGE_BYTES):
        page = table.read(rows).astype(np.float64)
        for output, roots in enumerate(np.split(forest.roots, forest.first_tree[1:-1])):
            for root in roots:
                scores[output, rows] += _leaf_values(forest, root, page)
    return scores
