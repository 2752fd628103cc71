"""The pool of histograms, and the sharing of a batch's builds and searches among threads."""

import math

import numpy as np

from gbdt_gpu.backends.cpu import binning, histogram, listed, listed_split, split, threads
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
        self._rooms = [split.Room.new() for _ in range(n_threads)]
        self._slots = bins.listed and listed.new_slots(bins.listed, n_slots, n_threads)
        self._scratch = np.empty((n_threads, bins.layout.n_listed + 1), np.uint32)
        # Families whose build waits for `find`, so that both use the cells while in cache.
        self._unbuilt: np.ndarray | None = None
        self._use_tiles(bins.layout, bins.tiles)

    def _use_tiles(self, layout: BinLayout, tiles: np.ndarray) -> None:
        self._layout = layout
        self._rows = histogram.Rows(*histogram.tile_borders(layout, tiles), *self._state)
        self._partial = np.empty((0, len(tiles), self._rows.offsets.max(), 2), np.int64)
        size = len(self._homes) * layout.n_cells * 2
        self._pool = self._memory[:size].reshape(-1, layout.n_cells, 2)

    def choose_columns(self, columns: np.ndarray) -> None:
        self.finish_build()
        layout = self._bins.layout.only(columns)
        tiles = binning.pack(layout, self._bins.columns, columns, self._threads, self._packed)
        self._packed = max(self._packed, tiles.ravel(), key=len)
        self._use_tiles(layout, tiles)

    def build(self, families: np.ndarray) -> None:
        self.finish_build()
        self._unbuilt = families

    def finish_build(self) -> None:
        families, self._unbuilt = self._unbuilt, None
        if families is not None:
            self._run(families, None, build=True)

    def find(self, families: np.ndarray, rules: np.ndarray | None) -> np.ndarray:
        build = families is self._unbuilt
        if not build:
            self.finish_build()
        self._unbuilt = None
        found, built, _ = self._run(families, rules, build=build, scan=True)
        best = np.empty((len(families), 2), SPLIT)
        split.finish(families, built, self._homes, found, best)
        return best

    def subtract(self, families: np.ndarray) -> None:
        self.find(families, np.full((len(families), 2, self._layout.n_places), BARRED, RULE))

    def tally(self, families: np.ndarray, rules: np.ndarray | None) -> np.ndarray:
        self.finish_build()
        return self._run(families, rules, scan=True, tally=True)[2].sum(axis=0)

    def _plan(self, families: np.ndarray, build: bool) -> tuple[histogram.Plan, int]:
        """Also builds the pieces of large nodes, and says how many threads the batch is worth."""
        rows, count = self._rows, len(families)
        built, sizes = np.empty(count, np.int64), np.empty(count, np.int64)
        n_rows = histogram.choose_members(families, rows.spans, built, sizes) * build
        cost = n_rows * self._bins.row_cost + _CELL_COST * count * self._layout.n_cells
        workers = threads.worth(self._threads, cost)
        if workers == 1 or len(rows.spans) == 1 or not build:
            return histogram.Plan(
                families, built, np.zeros(count + 1, np.int64), self._partial
            ), workers
        first_piece = histogram.cut_pieces(rows, sizes, n_rows, workers)
        if first_piece[-1] > len(self._partial):
            self._partial = np.empty((first_piece[-1], *self._partial.shape[1:]), np.int64)
        plan, counter = (
            histogram.Plan(families, built, first_piece, self._partial),
            np.zeros(1, np.int64),
        )
        if first_piece[-1]:
            threads.run(workers, lambda _: histogram.build_pieces(rows, plan, counter))
            mergers = threads.worth(workers, int(first_piece[-1]) * self._partial[0].size // 2)
            threads.run(mergers, lambda worker: histogram.merge_pieces(plan, worker, mergers))
        return plan, workers

    def _run(
        self,
        families: np.ndarray,
        rules: np.ndarray | None,
        build: bool = False,
        scan: bool = False,
        tally: bool = False,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best split of each task, the members that are built, and each thread's tally."""
        rows, layout, slots = self._rows, self._layout, self._slots
        plan, workers = self._plan(families, build)
        tiles, parts = np.zeros(1, np.int64), np.zeros(1, np.int64)
        n_tasks = len(rows.tiles) + (len(slots.first_feature) - 1 if slots else 0)
        found = np.zeros((len(families), 2, n_tasks), SPLIT)
        rules = np.empty((len(families), 2, 0), RULE) if rules is None else rules
        search = split.Search(families, rules, self._pool, self._homes, build, scan, found)
        workers = min(workers, len(families) * n_tasks)
        shape = self._n_outputs, layout.n_cells * tally, 2
        workers = max(1, min(workers, _TALLY_BYTES // (1 + 8 * math.prod(shape))))
        tallies = np.zeros((workers, *shape), np.int64)

        def take_tasks(worker: int) -> None:
            own, room = tallies[worker], self._rooms[worker]
            if slots:
                more = self._bins.listed, slots, self._scratch[worker]
                listed_split.search_parts(rows, plan, search, own, room.work, parts, *more)
            split.search_tiles(rows, plan, search, own, room, tiles)

        threads.run(workers, take_tasks)
        return found, plan.built, tallies

    def read(self, slot: int) -> np.ndarray:
        self.finish_build()
        layout, home = self._layout, self._homes[slot]
        cells = self._pool[home].copy()
        if self._slots:
            places = slice(layout.first_listed, layout.n_places)
            defaults = layout.offsets[places] + layout.defaults[places]
            cells[layout.column_offsets[-1] :][
                ~self._slots.live[home].repeat(layout.sizes[places])
            ] = 0
            cells[defaults] = 0
            cells[defaults] = self._slots.totals[home, 0] - np.add.reduceat(
                cells, layout.offsets[places]
            )
        return cells
