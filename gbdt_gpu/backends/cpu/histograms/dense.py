"""Histograms of the features that are stored in columns.

A task is one sibling pair and one tile of columns. One thread builds, subtracts and scans it while
its bins are in cache. A task too large to leave to one thread is first cut into pieces by shard,
each with a histogram of its own, which are then added up.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.histograms import packed
from gbdt_gpu.backends.cpu.histograms.packed import PACKED_ROWS
from gbdt_gpu.backends.cpu.histograms.pool import Pool, tile_bins_of
from gbdt_gpu.backends.cpu.histograms.rows import Rows, built_member, node_rows
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import add_rows, move, next_task
from gbdt_gpu.backends.cpu.runtime.parallel import (
    SharedCall,
    dispatch,
    this_call,
    worker_range,
)
from gbdt_gpu.backends.records import NONE

_TASKS_PER_THREAD = 4
# To clear, share and merge a piece costs about as much as to hand a call to so many threads.
_PIECE_COST = 6


class Pieces(NamedTuple):
    """Pair i has `bins[first[i]:first[i + 1]]`, or none if it is built whole."""

    first: np.ndarray
    bins: np.ndarray  # (pieces, tiles, bins of a tile, 2)


def new_pieces(rows: Rows, n_slots: int, n_threads: int) -> Pieces:
    n_tiles = len(rows.tiles)
    most = 2 * _TASKS_PER_THREAD * n_threads // n_tiles if n_tiles % n_threads else 0
    shape = most, n_tiles, rows.offsets.max(), 2
    return Pieces(np.zeros(n_slots + 1, np.int64), np.empty(shape, np.int64))


@inline
def cut_into_pieces(
    rows: Rows, sibling_pairs: np.ndarray, total_rows: int, n_workers: int, pieces: Pieces
) -> None:
    """So that no task is far over its share of a batch, which builds from `total_rows` rows."""
    n_tiles, width, first = len(rows.tiles), rows.tiles.shape[2], pieces.first
    fair_size = max(1, total_rows * n_tiles // (n_workers * _TASKS_PER_THREAD))
    for index in range(len(sibling_pairs)):
        n_rows = built_member(sibling_pairs[index], rows.spans)[1] if total_rows else 0
        affordable = n_rows * width // (_PIECE_COST * rows.work_per_thread)
        count = min(-(-n_rows // fair_size), affordable, len(rows.spans), n_workers)
        count = min(count, len(pieces.bins) - first[index])
        first[index + 1] = first[index] + count * (count > 1)


@internal
def _add_shards(
    rows: Rows,
    siblings: np.void,
    tile: int,
    shards: tuple[int, int],
    words: np.ndarray,
    tile_bins: np.ndarray,
) -> None:
    """One tile's histogram of a pair's built member, over a range of shards.

    Narrow gradients go to `words`, which are spilled before they can overflow. If `tile_bins` is
    empty, the rows are too few for that, and the sums stay in the words.
    """
    node, flat = built_member(siblings, rows.spans)[0], tile_bins.reshape(tile_bins.size)
    for i in range(len(flat)):
        flat[i] = 0
    width = rows.first_column[tile + 1] - rows.first_column[tile]
    bins, offsets = rows.tiles[tile], rows.offsets[tile, :width]
    pairs = rows.gradients[siblings["channel"]]
    for shard in range(shards[0], shards[1]):
        shard_rows = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        if not siblings["is_narrow"]:
            add_rows(tile_bins, offsets, bins, pairs, shard_rows)
            continue
        for start in range(0, len(shard_rows), PACKED_ROWS - 1):
            add_rows(words, offsets, bins, pairs, shard_rows[start : start + PACKED_ROWS - 1])
            packed.spill(words, tile_bins)


@internal
def build_pieces(
    call: SharedCall,
    rows: Rows,
    sibling_pairs: np.ndarray,
    pieces: Pieces,
    words: np.ndarray,
    counter: np.ndarray,
) -> None:
    """Build the pieces of large nodes. Workers take one tile of one piece at a time."""
    if dispatch(call, this_call()):
        return
    n_tiles, n_shards, first, index = len(rows.tiles), len(rows.spans), pieces.first, 0
    while True:
        task = next_task(counter)
        if task >= first[len(sibling_pairs)] * n_tiles:
            return
        piece, tile = divmod(task, n_tiles)
        while first[index + 1] <= piece:
            index += 1
        rank, count = piece - first[index], first[index + 1] - first[index]
        shards = n_shards * rank // count, n_shards * (rank + 1) // count
        tile_bins = pieces.bins[piece, tile, : rows.first_bin[tile + 1] - rows.first_bin[tile]]
        _add_shards(rows, sibling_pairs[index], tile, shards, words[call.worker], tile_bins)


@internal
def merge_pieces(call: SharedCall, pieces: Pieces, n_pairs: int) -> None:
    """Add each sibling pair's pieces to its first. Each worker takes a range of the bins."""
    if dispatch(call, this_call()):
        return
    flat, first = pieces.bins.reshape(len(pieces.bins), pieces.bins[0].size), pieces.first
    low, high = worker_range(call, flat.shape[1])
    for index in range(n_pairs):
        for piece in range(first[index] + 1, first[index + 1]):
            total, addend = flat[first[index], low:high], flat[piece, low:high]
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


@inline
def _restore_bundles(rows: Rows, tile: int, tile_bins: np.ndarray) -> None:
    """A row is counted under only one of a bundle's features, so their default bins lack some."""
    (offsets, _, defaults, first_place, _), origin = rows.places, rows.first_bin[tile]
    for column in range(rows.first_column[tile], rows.first_column[tile + 1]):
        low, high = first_place[column], first_place[column + 1]
        if high - low > 1:
            total = sum_bins(tile_bins, offsets[low] - origin, offsets[high] - origin)
            for place in range(low, high):
                first, stop = offsets[place] - origin, offsets[place + 1] - origin
                restore_default(tile_bins, first, stop, defaults[place], total)


@inline
def can_pack(rows: Rows, siblings: np.void, node: int, tile: int) -> bool:
    is_wide_enough = rows.first_bin[tile + 1] - rows.first_bin[tile] >= packed.FEWEST_BINS
    is_narrow = siblings["is_narrow"] != 0 and siblings["channel"] < rows.n_outputs
    return bool(is_narrow and is_wide_enough and node_rows(rows.spans, node) < PACKED_ROWS)


@internal
def build_tile(
    rows: Rows,
    pool: Pool,
    siblings: np.void,
    tile: int,
    merged: np.ndarray,
    words: np.ndarray,
    is_searched: bool,
) -> None:
    """Fill one tile of a pair's `slot`, from its `merged` pieces unless they are empty.

    For a search, it goes straight into the packed form, if its parent's is packed or it has none.
    """
    home, packs = pool.homes[siblings["slot"]], is_searched and len(merged) == 0
    if siblings["sibling"] == NONE:
        packs = packs and can_pack(rows, siblings, siblings["node"], tile)
    else:
        packs = packs and pool.is_packed[pool.homes[siblings["sibling_slot"]], tile]
    tile_bins, pool.is_packed[home, tile] = tile_bins_of(rows, pool, home, tile), packs
    if len(merged):
        move(tile_bins, 0, merged[0, tile], 0, tile_bins.size)
    else:
        shards = np.int64(0), len(rows.spans)
        _add_shards(
            rows, siblings, tile, shards, words, tile_bins[: 0 if packs else len(tile_bins)]
        )
    if packs:
        _restore_bundles(rows, tile, words.view(np.int32).reshape(len(words), 2))
        packed.pack(words, tile_bins)
    else:
        _restore_bundles(rows, tile, tile_bins)
