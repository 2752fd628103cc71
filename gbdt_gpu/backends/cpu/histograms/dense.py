"""Histograms of the features that are stored in columns.

A task is one sibling pair and one tile of columns. One thread builds, subtracts and scans it while
its bins are in cache. A task too large to leave to one thread is first cut into pieces by shard,
each with a histogram of its own, which are then added up.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import add_rows, move, next_task
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NONE

_TASKS_PER_THREAD = 4
# To clear, share and merge a piece costs about as much as to hand a call to so many threads.
_PIECE_COST = 3


class Places(NamedTuple):
    """A BinLayout's fields of these names."""

    offsets: np.ndarray
    features: np.ndarray
    defaults: np.ndarray
    first_place: np.ndarray


class Rows(NamedTuple):
    """What histograms are built from."""

    places: Places
    tiles: np.ndarray
    # Where each tile's columns begin among that tile's bins: (tiles, columns of a tile + 1).
    offsets: np.ndarray
    # The first column of each tile, and its first histogram bin; each ends with the total.
    first_column: np.ndarray
    first_bin: np.ndarray
    gradients: np.ndarray
    order: np.ndarray
    spans: np.ndarray  # (shards, nodes, 2)


def new_rows(
    layout: BinLayout,
    tiles: np.ndarray,
    gradients: np.ndarray,
    order: np.ndarray,
    spans: np.ndarray,
) -> Rows:
    n_tiles, _, width = tiles.shape
    columns = width * np.arange(n_tiles + 1)[:, None] + np.arange(width + 1)
    columns = np.minimum(columns, layout.n_columns)
    first_bins = layout.column_offsets[columns]
    return Rows(
        places=Places._make(np.array(getattr(layout, name)) for name in Places._fields),
        tiles=tiles,
        offsets=first_bins - first_bins[:, :1],
        first_column=columns[:, 0].copy(),
        first_bin=first_bins[:, 0].copy(),
        gradients=gradients,
        order=order,
        spans=spans,
    )


class Plan(NamedTuple):
    """The histograms that a batch of sibling pairs asks for."""

    sibling_pairs: np.ndarray
    # The member of each pair that is built from rows. The other comes by subtraction.
    built: np.ndarray
    # Pair i has `pieces[first_piece[i]:first_piece[i + 1]]`, or none if it is built whole.
    first_piece: np.ndarray
    pieces: np.ndarray  # (pieces, tiles, bins of a tile, 2)


@inline
def node_rows(spans: np.ndarray, node: int) -> int:
    count = 0
    for shard in range(len(spans)):
        count += spans[shard, node, 1] - spans[shard, node, 0]
    return count


@inline
def _choose_member(siblings: np.void, spans: np.ndarray) -> tuple[int, int]:
    """The member with fewer rows, and their number."""
    node = np.int64(siblings["node"])
    sibling = node if siblings["sibling"] == NONE else siblings["sibling"]
    n_rows, sibling_rows = node_rows(spans, node), node_rows(spans, sibling)
    return sibling if sibling_rows < n_rows else node, min(n_rows, sibling_rows)  # type: ignore[return-value]


@jit
def plan_batch(
    sibling_pairs: np.ndarray,
    spans: np.ndarray,
    costs: tuple[int, int, int],
    limits: tuple[int, int],
    out: np.ndarray,
) -> int:
    """Return how many threads a batch is worth; and cut it so that no task is far over its share.

    The `costs` are those of a row (0 if none is to be read), a sibling pair and a thread. The
    `limits` are the numbers of threads and tiles. The three rows of `out` get the plan's `built`,
    its `first_piece`, and the built members' numbers of rows.
    """
    row_cost, pair_cost, thread_cost = costs
    n_threads, n_tiles = limits
    total = 0
    for index, siblings in enumerate(sibling_pairs):
        out[0, index], out[2, index] = _choose_member(siblings, spans)
        total += out[2, index]
    workers = (total * row_cost + len(sibling_pairs) * pair_cost) // thread_cost
    workers = max(1, min(n_threads, workers))
    fair_size = max(1, total * n_tiles // (workers * _TASKS_PER_THREAD))
    for index in range(len(sibling_pairs) if row_cost else 0):
        affordable = out[2, index] * row_cost // (n_tiles * _PIECE_COST * thread_cost)
        pieces = min(-(-out[2, index] // fair_size), affordable, len(spans), workers)
        out[1, index + 1] = out[1, index] + pieces * (pieces > 1)
    return workers


@internal
def _from_rows(
    rows: Rows, plan: Plan, index: int, tile: int, shards: tuple[int, int], histogram: np.ndarray
) -> None:
    """One tile's histogram of the built member of pair `index`, over a range of shards."""
    channel, node = plan.sibling_pairs[index].channel, plan.built[index]
    flat = histogram.reshape(histogram.size)
    for i in range(len(flat)):
        flat[i] = 0
    width = rows.first_column[tile + 1] - rows.first_column[tile]
    bins, offsets, pairs = rows.tiles[tile], rows.offsets[tile, :width], rows.gradients[channel]
    for shard in range(shards[0], shards[1]):
        shard_rows = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        add_rows(histogram, offsets, bins, pairs, shard_rows)


@jit
def build_pieces(call: SharedCall, rows: Rows, plan: Plan, counter: np.ndarray) -> None:
    """Build the pieces of large nodes. Workers take one tile of one piece at a time."""
    if dispatch(call, this_call()):
        return
    n_tiles, n_shards, index = len(rows.tiles), len(rows.spans), 0
    while True:
        task = next_task(counter)
        if task >= plan.first_piece[-1] * n_tiles:
            return
        piece, tile = divmod(task, n_tiles)
        while plan.first_piece[index + 1] <= piece:
            index += 1
        rank = piece - plan.first_piece[index]
        count = plan.first_piece[index + 1] - plan.first_piece[index]
        shards = n_shards * rank // count, n_shards * (rank + 1) // count
        tile_bins = plan.pieces[piece, tile, : rows.first_bin[tile + 1] - rows.first_bin[tile]]
        _from_rows(rows, plan, index, tile, shards, tile_bins)


@jit
def merge_pieces(call: SharedCall, plan: Plan) -> None:
    """Add each sibling pair's pieces to its first. Each worker takes a range of the bins."""
    if dispatch(call, this_call()):
        return
    flat = plan.pieces.reshape(len(plan.pieces), -1)
    low, high = worker_range(call, flat.shape[1])
    for index in range(len(plan.built)):
        for piece in range(plan.first_piece[index] + 1, plan.first_piece[index + 1]):
            total, addend = flat[plan.first_piece[index], low:high], flat[piece, low:high]
            for i in range(len(total)):
                total[i] += addend[i]


@inline
def sum_bins(histogram: np.ndarray, first: int, stop: int) -> tuple[int, int]:
    gradient = hessian = 0
    for bin_ in range(first, stop):
        gradient += histogram[unsigned(bin_), 0]
        hessian += histogram[unsigned(bin_), 1]
    return gradient, hessian


@inline
def restore_default(
    histogram: np.ndarray, first: int, stop: int, default: int, total: tuple[int, int]
) -> None:
    """Give a feature's default bin what its other bins leave of the node's total."""
    counted = sum_bins(histogram, first, stop)
    histogram[first + default, 0] += total[0] - counted[0]
    histogram[first + default, 1] += total[1] - counted[1]


@internal
def build_tile(rows: Rows, plan: Plan, index: int, tile: int, histogram: np.ndarray) -> None:
    """Fill one tile of the histogram of pair `index`, from its merged pieces if it has any.

    A row is counted under only one of a bundle's features, so their default bins are restored.
    """
    tile_bins = histogram[rows.first_bin[tile] : rows.first_bin[tile + 1]]
    piece = plan.first_piece[index]
    if piece == plan.first_piece[index + 1]:
        shards = np.int64(0), len(rows.spans)
        _from_rows(rows, plan, index, tile, shards, tile_bins)
    else:
        move(tile_bins, 0, plan.pieces[piece, tile], 0, tile_bins.size)
    offsets, _, defaults, first_place = rows.places
    for column in range(rows.first_column[tile], rows.first_column[tile + 1]):
        low, high = first_place[column], first_place[column + 1]
        if high - low > 1:
            total = sum_bins(histogram, offsets[low], offsets[high])
            for place in range(low, high):
                first, stop = offsets[place], offsets[place + 1]
                restore_default(histogram, first, stop, defaults[place], total)
