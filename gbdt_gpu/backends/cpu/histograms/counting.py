"""A node's rows per bin, for one feature at a time and only when `min_rows` might bind."""

import numpy as np

from gbdt_gpu.backends.cpu.histograms.dense import Rows, restore_default
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, unsigned
from gbdt_gpu.backends.records import GRADIENT_BITS


@inline
def node_rows(rows: Rows, node: int) -> int:
    count = 0
    for shard in range(len(rows.spans)):
        count += rows.spans[shard, node, 1] - rows.spans[shard, node, 0]
    return count


@inline
def proves_enough(split: np.void, min_rows: int) -> bool:
    """Whether each child has more hessian than fewer rows could have."""
    lighter = min(split["left_hessian"], split["hessian"] - split["left_hessian"])
    return bool(lighter > (min_rows - 1) << GRADIENT_BITS)


@internal
def count_place(rows: Rows, node: int, tile: int, column: int, place: int, room: np.ndarray) -> int:
    """Count the column's rows into `room`. Return the place's first cell there."""
    offsets, _, defaults, first_place = rows.places
    origin, end = offsets[first_place[column]], offsets[first_place[column + 1]]
    for cell in range(end - origin):
        room[cell, 0] = 0
    bins, across = rows.tiles[tile], unsigned(column - rows.first_column[tile])
    for shard in range(len(rows.spans)):
        listed = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        for i in range(len(listed)):
            room[bins[listed[i], across], 0] += 1
    first, stop = offsets[place] - origin, offsets[place + 1] - origin
    if stop - first < end - origin:
        restore_default(room, first, stop, defaults[place], (node_rows(rows, node), 0))
    return first  # type: ignore[no-any-return]
