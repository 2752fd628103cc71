"""The pool of histograms, and the sharing of a batch's builds and searches among threads."""

import math

import numpy as np

from gbdt_gpu.backends.cpu import binning
from gbdt_gpu.backends.cpu.histograms import dense as histogram
from gbdt_gpu.backends.cpu.histograms import sparse as listed
from gbdt_gpu.backends.cpu.runtime import thread_pool as threads
from gbdt_gpu.backends.cpu.splits import dense as split
from gbdt_gpu.backends.cpu.splits import sparse as listed_split
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import BARRED, RULE, SPLIT

# What a cell costs to clear, subtract and scan, in histogram additions.
_CELL_COST = 6
# Each thread has a tally of its own. Fewer threads work where those would pass this size.
_TALLY_BYTES = 256 << 20


def _aligned(size: int) -> np.ndarray:
    """Uninitialised int64, placed so that no histogram cell straddles two cache lines."""
    memory = np.empty(size + 8, np.int64)
    return memory[-memory.ctypes.data % 64 // 8 :][:size]


class Searcher:
    def __init__(
        self,
        bins: binning.Bins,
        state: tuple[np.ndarray, ...],
        n_outputs: int,
        n_slots: int,
        n_threads: int,
    ) -> None:
        """`state` is the workspace's gradients, order and spans."""
        self._bins, self._state = bins, state
        self._n_outputs, self._threads = n_outputs, n_threads
        self._memory = _aligned(n_slots * bins.layout.n_cells * 2)
        self._homes = np.arange(n_slots)
        self._packed = np.empty(0, bins.tiles.dtype)
        self._rooms = split.Room.new(n_threads)
        self._no_tallies = np.empty((n_threads, n_outputs, 0, 2), np.int64)
        self._slots = bins.listed and listed.new_slots(bins.listed, n_slots, n_threads)
        self._scratch = np.empty((n_threads, bins.layout.n_sparse + 1), np.uint32)
        # Sibling pairs whose build waits for `find`, so that both use the cells while in cache.
        self._unbuilt: np.ndarray | None = None
        self._use_tiles(bins.layout, bins.tiles)

    def _use_tiles(self, layout: BinLayout, tiles: np.ndarray) -> None:
        self._layout = layout
        self._rows = histogram.Rows(*histogram.tile_borders(layout, tiles), *self._state)
        self._partial = np.empty((0, len(tiles), self._rows.offsets.max(), 2), np.int64)
        size = len(self._homes) * layout.n_cells * 2
        self._pool = self._memory[:size].reshape(-1, layout.n_cells, 2)
        self._n_tasks = len(tiles) + (len(self._slots.first_feature) - 1 if self._slots else 0)

    def choose_columns(self, columns: np.ndarray) -> None:
        self.finish_build()
        layout = self._bins.layout.only(columns)
        tiles = binning.pack(layout, self._bins.columns, columns, self._threads, self._packed)
        self._packed = max(self._packed, tiles.ravel(), key=len)
        self._use_tiles(layout, tiles)

    def build(self, sibling_pairs: np.ndarray) -> None:
        self.finish_build()
        self._unbuilt = sibling_pairs

    def finish_build(self) -> None:
        sibling_pairs, self._unbuilt = self._unbuilt, None
        if sibling_pairs is not None:
            self._run(sibling_pairs, None, build=True)

    def find(self, sibling_pairs: np.ndarray, rules: np.ndarray | None) -> np.ndarray:
        build = sibling_pairs is self._unbuilt
        if not build:
            self.finish_build()
        self._unbuilt = None
        found, built, _ = self._run(sibling_pairs, rules, build=build, scan=True)
        best = np.empty((len(sibling_pairs), 2), SPLIT)
        split.finish(sibling_pairs, built, self._homes, found, best)
        return best

    def subtract(self, sibling_pairs: np.ndarray) -> None:
        self.find(
            sibling_pairs, np.full((len(sibling_pairs), 2, self._layout.n_places), BARRED, RULE)
        )

    def tally(self, sibling_pairs: np.ndarray, rules: np.ndarray | None) -> np.ndarray:
        self.finish_build()
        return self._run(sibling_pairs, rules, scan=True, tally=True)[2].sum(axis=0)

    def _plan(self, sibling_pairs: np.ndarray, build: bool) -> tuple[histogram.Plan, int]:
        """Also builds the pieces of large nodes, and says how many threads the batch is worth."""
        rows, out = self._rows, np.zeros((3, len(sibling_pairs) + 1), np.int64)
        sibling_pair_cost = _CELL_COST * self._layout.n_cells
        costs = self._bins.row_cost * build, sibling_pair_cost, threads.WORK_PER_THREAD
        limits = self._threads, len(rows.tiles)
        workers = histogram.plan_batch(sibling_pairs, rows.spans, costs, limits, out)
        if (n_pieces := out.item(1, -1)) > len(self._partial):
            self._partial = np.empty((n_pieces, *self._partial.shape[1:]), np.int64)
        plan = histogram.Plan(sibling_pairs, out[0, :-1], out[1], self._partial)
        if n_pieces:
            histogram.build_pieces(threads.team(workers), rows, plan, out[2, -1:])
            work = n_pieces * self._partial[0].size // 2
            histogram.merge_pieces(threads.team_for(workers, work), plan)
        return plan, workers

    def _run(
        self,
        sibling_pairs: np.ndarray,
        rules: np.ndarray | None,
        build: bool = False,
        scan: bool = False,
        tally: bool = False,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best split of each task, the members that are built, and each thread's tally."""
        rows, count, tallies = self._rows, len(sibling_pairs), self._no_tallies
        plan, workers = self._plan(sibling_pairs, build)
        found = np.zeros((count, 2, self._n_tasks), SPLIT)
        rules = np.empty((count, 2, 0), RULE) if rules is None else rules
        search = split.Search(sibling_pairs, rules, self._pool, self._homes, build, scan, found)
        workers = min(workers, count * self._n_tasks)
        if tally:
            shape = self._n_outputs, self._layout.n_cells, 2
            workers = max(1, min(workers, _TALLY_BYTES // (8 * math.prod(shape))))
            tallies = np.zeros((workers, *shape), np.int64)
        if self._slots:
            own = self._rooms.work, np.zeros(1, np.int64), self._bins.listed, self._slots
            team = threads.team(workers)
            listed_split.search_parts(team, rows, plan, search, tallies, *own, self._scratch)
        team, counter = threads.team(min(workers, count * len(rows.tiles))), np.zeros(1, np.int64)
        split.search_tiles(team, rows, plan, search, tallies, self._rooms, counter)
        return found, plan.built, tallies

    def whole(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pool, with every cell of these slots filled in; and where in it each slot lies."""
        self.finish_build()
        if self._slots:
            team = threads.team_for(self._threads, len(slots) * self._layout.n_cells)
            listed.fill_in(team, self._bins.listed, self._slots, self._homes[slots], self._pool)
        return self._pool, self._homes
