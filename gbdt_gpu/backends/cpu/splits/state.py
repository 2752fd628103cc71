"""All that compiled code needs to search a workspace's nodes, so that it allocates nothing."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.histograms import packed
from gbdt_gpu.backends.cpu.histograms.dense import Pieces, sum_bins
from gbdt_gpu.backends.cpu.histograms.pool import Pool, tile_bins_of
from gbdt_gpu.backends.cpu.histograms.rows import Rows
from gbdt_gpu.backends.cpu.runtime.compiling import inline, view
from gbdt_gpu.backends.cpu.runtime.lanes import WORDS
from gbdt_gpu.backends.cpu.splits import scan
from gbdt_gpu.backends.records import FREE, NONE, SPLIT

# So many int64 keep two threads' counters off one pair of cache lines.
COUNTER_WORDS = 16


def aligned(*shape: int) -> np.ndarray:
    """Zeros of int64 that begin at a cache line. They take memory only once they are written."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 8, np.int64)
    return memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(shape)


class Scratch(NamedTuple):
    """Working space: either every worker's, along the first axis, or one worker's."""

    work: np.ndarray
    # One feature's histogram, row counts and tally.
    histogram: np.ndarray
    counts: np.ndarray
    tally: np.ndarray
    # For a tile: its words, which are zeros between tasks; and 16 bytes of floats for each bin.
    words: np.ndarray
    floats: np.ndarray
    trial: np.ndarray

    def holds(self, tile_bins: int) -> bool:
        return tile_bins + WORDS <= int(self.words.shape[-1])


def new_scratch(n_workers: int, tile_bins: int) -> Scratch:
    of_feature, of_tile = (n_workers, scan.WORK_SHAPE[1], 2), (tile_bins // WORDS + 2) * WORDS
    return Scratch(
        work=aligned(n_workers, *scan.WORK_SHAPE),
        histogram=aligned(*of_feature),
        counts=aligned(*of_feature),
        tally=aligned(*of_feature),
        words=aligned(n_workers, of_tile),
        floats=aligned(n_workers, 2 * of_tile).view(np.float64),
        trial=np.zeros((n_workers, 3), SPLIT),  # only the first is used, so no cache line is shared
    )


@inline
def scratch_of(every: Scratch, worker: int) -> Scratch:
    return Scratch(
        every.work[worker],
        every.histogram[worker],
        every.counts[worker],
        every.tally[worker],
        every.words[worker],
        every.floats[worker],
        every.trial[worker],
    )


class SearchState(NamedTuple):
    rows: Rows
    pool: Pool
    pieces: Pieces
    scratch: Scratch
    # A batch's best splits: (slots, 2, tiles and then parts of the sparse features).
    task_bests: np.ndarray
    # From which threads take their tasks: (tiles + 1, COUNTER_WORDS).
    counters: np.ndarray
    # For symmetric trees, a bound on each place's tally.
    place_bounds: np.ndarray


@inline
def rule_of(rules: np.ndarray, place: int) -> int:
    """From one member's RULEs, which are empty if all are FREE."""
    return np.int64(rules[place]) if len(rules) else FREE  # type: ignore[return-value]


@view
def counts_of(pool: Pool, siblings: np.void) -> np.ndarray:
    """A pair's histogram of row counts, which is empty if it has none."""
    slot = siblings["count_slot"]
    return pool.bins[0, :0] if slot == NONE else pool.bins[pool.homes[slot]]  # type: ignore[no-any-return]


@inline
def total_of(rows: Rows, pool: Pool, home: int, tile: int) -> tuple[int, int]:
    """A node's sums, which are those of any one feature."""
    tile_bins, places = tile_bins_of(rows, pool, home, tile), rows.places
    stop = places.offsets[places.first_place[rows.first_column[tile]] + 1] - rows.first_bin[tile]
    if not pool.is_packed[home, tile]:
        return sum_bins(tile_bins, np.int64(0), stop)  # type: ignore[no-any-return]
    gradient, hessian = packed.sums_before(packed.running_sums_in(tile_bins), stop)
    return np.int64(gradient), np.int64(hessian)  # type: ignore[return-value]


@view
def histogram_of(
    rows: Rows, pool: Pool, home: int, tile: int, place: int, scratch: Scratch
) -> np.ndarray:
    """One feature's bins in the ordinary form."""
    first, stop = rows.places.offsets[place], rows.places.offsets[place + 1]
    if not pool.is_packed[home, tile]:
        return pool.bins[home, first:stop]
    running = packed.running_sums_in(tile_bins_of(rows, pool, home, tile))
    packed.unpack(running, first - rows.first_bin[tile], scratch.histogram[: stop - first])
    return scratch.histogram[: stop - first]
