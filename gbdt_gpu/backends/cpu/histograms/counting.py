"""A node's rows per bin, for one feature at a time and only when `min_rows` might bind."""

import numpy as np

from gbdt_gpu.backends.cpu.histograms.dense import restore_default
from gbdt_gpu.backends.cpu.histograms.rows import Rows, node_rows
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal
from gbdt_gpu.backends.records import GRADIENT_BITS, NARROW_BITS


@inline
def proves_enough(split: np.void, siblings: np.void) -> bool:
    """Whether each child has more hessian than fewer than `min_rows` rows could have."""
    lighter = min(split["left_hessian"], split["hessian"] - split["left_hessian"])
    bits = NARROW_BITS if siblings["is_narrow"] else GRADIENT_BITS
    return bool(lighter > (siblings["min_rows"] - 1) << bits)


@internal
def count_feature_rows(rows: Rows, node: int, place: int, counts: np.ndarray) -> int:
    """Count a node's rows in a column's bins, and return the feature's first bin among them."""
    offsets, _, defaults, first_place, column_of = rows.places
    column = column_of[place]
    origin, end = offsets[first_place[column]], offsets[first_place[column + 1]]
    flat = counts.reshape(counts.size)
    for i in range(2 * (end - origin)):
        flat[i] = 0
    bins = rows.columns[rows.chosen_columns[column]]
    for shard in range(len(rows.spans)):
        shard_rows = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        for i in range(len(shard_rows)):
            counts[bins[shard_rows[i]], 0] += 1
    first, stop = offsets[place] - origin, offsets[place + 1] - origin
    if stop - first < end - origin:
        restore_default(counts, first, stop, defaults[place], (node_rows(rows.spans, node), 0))
    return first  # type: ignore[no-any-return]
