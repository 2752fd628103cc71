"""What histograms are built from: the bins, the gradients, and each node's rows."""

from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NONE


class Places(NamedTuple):
    """A BinLayout's fields of these names."""

    offsets: np.ndarray
    features: np.ndarray
    defaults: np.ndarray
    first_place: np.ndarray
    column_of: np.ndarray


class Rows(NamedTuple):
    places: Places
    tiles: np.ndarray
    # Where each tile's columns begin among that tile's bins: (tiles, columns of a tile + 1).
    offsets: np.ndarray
    # The first column of each tile, and its first histogram bin; each ends with the total.
    first_column: np.ndarray
    first_bin: np.ndarray
    # The whole table's bins by column, and which of those columns the tiles hold.
    columns: np.ndarray
    chosen_columns: np.ndarray
    # By channel. Only the first `n_outputs` channels are gradients.
    gradients: np.ndarray
    n_outputs: int
    # The nodes' lists of rows, as partition.py explains.
    order: np.ndarray
    spans: np.ndarray  # (shards, nodes, 2)
    # As `thread_pool.WORK_PER_THREAD`.
    work_per_thread: int


def tiling(layout: BinLayout, tiles: np.ndarray) -> dict[str, Any]:
    """The fields of `Rows` that describe some tiles."""
    n_tiles, _, width = tiles.shape
    columns = width * np.arange(n_tiles + 1)[:, None] + np.arange(width + 1)
    columns = np.minimum(columns, layout.n_columns)
    first_bins = layout.column_offsets[columns]
    return {
        "places": Places._make(np.array(getattr(layout, name)) for name in Places._fields),
        "tiles": tiles,
        "offsets": first_bins - first_bins[:, :1],
        "first_column": columns[:, 0].copy(),
        "first_bin": first_bins[:, 0].copy(),
    }


@inline
def node_rows(spans: np.ndarray, node: int) -> int:
    count = 0
    for shard in range(len(spans)):
        count += spans[shard, node, 1] - spans[shard, node, 0]
    return count


@inline
def built_member(siblings: np.void, spans: np.ndarray) -> tuple[int, int]:
    """The member of a pair that is built from rows, as it has fewer; and their number."""
    node = np.int64(siblings["node"])
    sibling = node if siblings["sibling"] == NONE else siblings["sibling"]
    n_rows, sibling_rows = node_rows(spans, node), node_rows(spans, sibling)
    return sibling if sibling_rows < n_rows else node, min(n_rows, sibling_rows)  # type: ignore[return-value]
