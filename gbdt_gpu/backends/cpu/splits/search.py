"""The pool of histograms, and the sharing of a batch's builds and searches among threads."""

import math

import numpy as np

from gbdt_gpu.backends.cpu import binning
from gbdt_gpu.backends.cpu.histograms import dense, sparse
from gbdt_gpu.backends.cpu.runtime import thread_pool
from gbdt_gpu.backends.cpu.splits.dense import Scratch, SearchBatch, finish, search_tiles
from gbdt_gpu.backends.cpu.splits.sparse import search_parts
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import BARRED, RULE, SIBLING_PAIR, SPLIT, Problem

# What a bin costs to clear, subtract and scan, in histogram additions.
_BIN_COST = 6
# Each thread has a tally of its own. Fewer threads work where those would pass this size.
_TALLY_BYTES = 256 << 20


def _aligned(size: int) -> np.ndarray:
    """Uninitialised int64, placed so that no histogram bin straddles two cache lines."""
    memory = np.empty(size + 8, np.int64)
    return memory[-memory.ctypes.data % 64 // 8 :][:size]


class Searcher:
    """The part of a workspace that builds, subtracts and searches histograms."""

    def __init__(self, bins: binning.Bins, problem: Problem, n_shards: int, n_threads: int) -> None:
        n_slots, n_outputs = problem.n_slots, problem.n_outputs
        self._bins, self._problem, self._threads = bins, problem, n_threads
        self._gradients = np.ones((problem.n_channels, problem.n_rows, 2), np.int32)
        # The nodes' lists of rows, as partition.py explains.
        self._order = np.empty(n_outputs * problem.n_rows, np.uint32)
        self._spans = np.empty((n_shards, problem.max_nodes, 2), np.int64)
        self._memory = _aligned(n_slots * bins.layout.n_bins * 2)
        self._homes = np.arange(n_slots)
        self._packed = np.empty(0, bins.tiles.dtype)
        self._scratches = Scratch.new(n_threads)
        self._no_tallies = np.empty((n_threads, n_outputs, 0, 2), np.int64)
        self._slots = bins.sparse and sparse.new_slots(bins.sparse, n_slots, n_threads)
        self._live_features = np.empty((n_threads, bins.layout.n_sparse + 1), np.uint32)
        # The bytes of the sibling pairs whose build is put off. If a search of the same pairs comes
        # next, one task does both while the bins are in cache.
        self._unbuilt = b""
        self._use_tiles(bins.layout, bins.tiles)

    def _use_tiles(self, layout: BinLayout, tiles: np.ndarray) -> None:
        self._layout = layout
        self._rows = dense.new_rows(layout, tiles, self._gradients, self._order, self._spans)
        self._pieces = np.empty((0, len(tiles), self._rows.offsets.max(), 2), np.int64)
        size = len(self._homes) * layout.n_bins * 2
        self._pool = self._memory[:size].reshape(-1, layout.n_bins, 2)
        self._n_tasks = len(tiles) + (len(self._slots.first_feature) - 1 if self._slots else 0)

    def choose_columns(self, columns: np.ndarray) -> None:
        self.wait()
        layout = self._bins.layout.only(columns)
        tiles = binning.pack(layout, self._bins.columns, columns, self._threads, self._packed)
        self._packed = max(self._packed, tiles.ravel(), key=len)
        self._use_tiles(layout, tiles)

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        self.wait()
        self._unbuilt = sibling_pairs.tobytes()

    def build_unsearched(self, sibling_pairs: np.ndarray) -> None:
        """Build at once, for a caller that reads the histograms and searches them itself."""
        self.wait()
        self._run(sibling_pairs, None, build=True, keeps_bounds=False)

    def wait(self) -> None:
        unbuilt, self._unbuilt = self._unbuilt, b""
        if unbuilt:
            self._run(np.frombuffer(bytearray(unbuilt), SIBLING_PAIR), None, build=True)

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        build = sibling_pairs.tobytes() == self._unbuilt
        if not build:
            self.wait()
        self._unbuilt = b""
        task_bests, built, _ = self._run(sibling_pairs, rules, build=build, scan=True)
        best = np.empty((len(sibling_pairs), 2), SPLIT)
        finish(sibling_pairs, built, self._homes, task_bests, best)
        return best

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        """A search in which every feature is barred does nothing but subtract."""
        barred = np.full((len(sibling_pairs), 2, self._layout.n_places), BARRED, RULE)
        self.find_splits(sibling_pairs, barred)

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        self.wait()
        return self._run(sibling_pairs, rules, scan=True, tally=True)[2].sum(axis=0)

    def _plan(self, sibling_pairs: np.ndarray, build: bool) -> tuple[dense.Plan, int]:
        """Plan a batch, build its large nodes' pieces, and say how many threads it is worth."""
        rows, out = self._rows, np.zeros((3, len(sibling_pairs) + 1), np.int64)
        pair_cost = _BIN_COST * self._layout.n_bins
        costs = self._bins.row_cost * build, pair_cost, thread_pool.WORK_PER_THREAD
        limits = self._threads, len(rows.tiles)
        workers = dense.plan_batch(sibling_pairs, rows.spans, costs, limits, out)
        if (n_pieces := out.item(1, -1)) > len(self._pieces):
            self._pieces = np.empty((n_pieces, *self._pieces.shape[1:]), np.int64)
        plan = dense.Plan(sibling_pairs, out[0, :-1], out[1], self._pieces)
        if n_pieces:
            dense.build_pieces(thread_pool.shared_call(workers), rows, plan, out[2, -1:])
            work = n_pieces * self._pieces[0].size // 2
            dense.merge_pieces(thread_pool.shared_call_for(workers, work), plan)
        return plan, workers

    def _run(
        self,
        sibling_pairs: np.ndarray,
        rules: np.ndarray | None,
        build: bool = False,
        scan: bool = False,
        tally: bool = False,
        keeps_bounds: bool = True,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The best split of each task, the members that are built, and each thread's tally."""
        rows, count, tallies = self._rows, len(sibling_pairs), self._no_tallies
        plan, workers = self._plan(sibling_pairs, build)
        task_bests = np.zeros((count, 2, self._n_tasks), SPLIT)
        rules = np.empty((count, 2, 0), RULE) if rules is None else rules
        search = SearchBatch(
            sibling_pairs, rules, self._pool, self._homes, build, scan, keeps_bounds, task_bests
        )
        workers = min(workers, count * self._n_tasks)
        if tally:
            shape = self._problem.n_outputs, self._layout.n_bins, 2
            workers = max(1, min(workers, _TALLY_BYTES // (8 * math.prod(shape))))
            tallies = np.zeros((workers, *shape), np.int64)
        if self._slots:
            search_parts(
                thread_pool.shared_call(workers),
                rows,
                plan,
                search,
                tallies,
                works=self._scratches.work,
                counter=np.zeros(1, np.int64),
                sparse=self._bins.sparse,
                slots=self._slots,
                scratches=self._live_features,
            )
        call = thread_pool.shared_call(min(workers, count * len(rows.tiles)))
        search_tiles(call, rows, plan, search, tallies, self._scratches, np.zeros(1, np.int64))
        return task_bests, plan.built, tallies

    def whole(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pool, with every bin of these slots filled in; and where in it each slot lies."""
        self.wait()
        if self._slots:
            call = thread_pool.shared_call_for(self._threads, len(slots) * self._layout.n_bins)
            sparse.fill_in(call, self._bins.sparse, self._slots, self._homes[slots], self._pool)
        return self._pool, self._homes

    def read_histograms(self, slots: np.ndarray) -> np.ndarray:
        pool, homes = self.whole(slots)
        return pool[homes[slots]]

    def write_histograms(self, slots: np.ndarray, histograms: np.ndarray) -> None:
        pool, homes = self.whole(slots)
        pool[homes[slots]] = histograms
