"""The half of a CPU workspace that builds, subtracts and searches histograms."""

import numpy as np

from gbdt_gpu.backends.cpu import binning
from gbdt_gpu.backends.cpu.histograms import dense, sparse
from gbdt_gpu.backends.cpu.histograms.pool import Pool, unpack_homes
from gbdt_gpu.backends.cpu.histograms.rows import Rows, tiling
from gbdt_gpu.backends.cpu.runtime import thread_pool
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall
from gbdt_gpu.backends.cpu.splits import shared
from gbdt_gpu.backends.cpu.splits.batch import BIN_COST, Batch, rows_to_build, run_batch
from gbdt_gpu.backends.cpu.splits.sparse import SparseState, search_parts
from gbdt_gpu.backends.cpu.splits.state import COUNTER_WORDS, SearchState, aligned, new_scratch
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import BARRED, RULE, SIBLING_PAIR, SPLIT, Problem


def _or_all_free(rules: np.ndarray | None, n_pairs: int) -> np.ndarray:
    return np.empty((n_pairs, 2, 0), RULE) if rules is None else rules


class Searcher:
    def __init__(self, bins: binning.Bins, problem: Problem, n_shards: int, n_threads: int) -> None:
        n_slots, layout = problem.n_slots, bins.layout
        self._bins, self._problem, self._threads = bins, problem, n_threads
        self._gradients = np.ones((problem.n_channels, problem.n_rows, 2), np.int32)
        # The nodes' lists of rows, as partition.py explains.
        self._order = np.empty(problem.n_outputs * problem.n_rows, np.uint32)
        self._spans = np.empty((n_shards, problem.max_nodes, 2), np.int64)
        self._memory = aligned(n_slots * layout.n_bins * 2)
        self._chosen_tiles = np.empty(0, bins.tiles.dtype)
        self._scratch = new_scratch(n_threads, tile_bins=0)
        self._sparse = bins.sparse and SparseState(
            features=bins.sparse,
            slots=sparse.new_slots(bins.sparse, n_slots, n_threads),
            lists=np.empty((n_threads, layout.n_sparse + 1), np.uint32),
        )
        # The bytes of the sibling pairs whose build is put off. If a search of the same pairs comes
        # next, one task does both while the bins are in cache.
        self._unbuilt = b""
        self._use_tiles(layout, bins.tiles, np.arange(layout.n_columns))

    def _use_tiles(self, layout: BinLayout, tiles: np.ndarray, columns: np.ndarray) -> None:
        n_slots, n_tiles = self._problem.n_slots, len(tiles)
        n_parts = len(self._sparse.slots.first_feature) - 1 if self._sparse else 0
        rows = Rows(
            **tiling(layout, tiles),
            columns=self._bins.columns,
            chosen_columns=np.array(columns, np.int64),
            gradients=self._gradients,
            n_outputs=self._problem.n_outputs,
            order=self._order,
            spans=self._spans,
            work_per_thread=thread_pool.WORK_PER_THREAD,
        )
        if not self._scratch.holds(tile_bins := int(rows.offsets.max())):
            self._scratch = new_scratch(self._threads, tile_bins)
        bins = self._memory[: n_slots * layout.n_bins * 2].reshape(n_slots, layout.n_bins, 2)
        self._layout = layout
        self._state = SearchState(
            rows=rows,
            pool=Pool(bins, np.arange(n_slots), np.zeros((n_slots, n_tiles), bool)),
            pieces=dense.new_pieces(rows, n_slots, self._threads),
            scratch=self._scratch,
            task_bests=np.empty((n_slots, 2, n_tiles + n_parts), SPLIT),
            counters=np.zeros((n_tiles + 1, COUNTER_WORDS), np.int64),
            place_bounds=np.empty(layout.n_places),
        )

    def choose_columns(self, columns: np.ndarray) -> None:
        self.wait()
        layout, buffer = self._bins.layout.only(columns), self._chosen_tiles
        tiles = binning.pack(layout, self._bins.columns, columns, self._threads, buffer)
        self._chosen_tiles = max(buffer, tiles.ravel(), key=len)
        self._use_tiles(layout, tiles, columns)

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        self.wait()
        self._unbuilt = sibling_pairs.tobytes()

    def build_unsearched(self, sibling_pairs: np.ndarray) -> None:
        """Build at once, for a caller that reads the histograms and searches them itself."""
        self.wait()
        self._run(sibling_pairs, None, build=True, scan=False, keeps_bounds=False)

    def wait(self) -> None:
        unbuilt, self._unbuilt = self._unbuilt, b""
        if unbuilt:
            self._run(np.frombuffer(bytearray(unbuilt), SIBLING_PAIR), None, build=True, scan=False)

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        build = sibling_pairs.tobytes() == self._unbuilt
        if not build:
            self.wait()
        self._unbuilt = b""
        return self._run(sibling_pairs, rules, build=build, scan=True)

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        """A search in which every feature is barred does nothing but subtract."""
        barred = np.full((len(sibling_pairs), 2, self._layout.n_places), BARRED, RULE)
        self.find_splits(sibling_pairs, barred)

    def _workers_for(self, n_pairs: int, n_rows: int, bin_cost: int = BIN_COST) -> int:
        work = n_rows * self._bins.row_cost + n_pairs * bin_cost * self._layout.n_bins
        return thread_pool.worth(self._threads, work)

    def _threads_for(self, n_pairs: int, n_rows: int, bin_cost: int = BIN_COST) -> SharedCall:
        return thread_pool.shared_call(self._workers_for(n_pairs, n_rows, bin_cost))

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        self.wait()
        tally = np.zeros((self._problem.n_outputs, self._layout.n_bins, 2), np.int64)
        rules = _or_all_free(rules, len(sibling_pairs))
        call = self._threads_for(len(sibling_pairs), 0, shared.SCAN_COST)
        shared.tally_all(call, self._state, self._sparse, sibling_pairs, rules, tally)
        return tally

    def find_shared_splits(self, leaves: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        self.wait()
        best, rules = np.empty((len(leaves), 2), SPLIT), _or_all_free(rules, len(leaves))
        call = self._threads_for(len(leaves), 0)
        shared.share_splits(call, self._state, self._sparse, leaves, rules, best)
        return best

    def _run(
        self,
        sibling_pairs: np.ndarray,
        rules: np.ndarray | None,
        build: bool,
        scan: bool,
        keeps_bounds: bool = True,
    ) -> np.ndarray:
        count, rules = len(sibling_pairs), _or_all_free(rules, len(sibling_pairs))
        n_rows = rows_to_build(sibling_pairs, self._spans) if build else 0
        best = np.zeros((count, 2), SPLIT)
        if self._sparse:
            batch, counter = Batch(sibling_pairs, rules, build, scan), np.zeros(1, np.int64)
            call = self._threads_for(count, n_rows)
            search_parts(call, self._state, self._sparse, batch, keeps_bounds, counter)
        call = self._threads_for(count, n_rows)
        run_batch(call, self._state, sibling_pairs, rules, build, scan, best)
        return best

    def whole(self, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pool, with every bin of these slots filled in; and where in it each slot lies."""
        self.wait()
        bins, homes, is_packed = pool = self._state.pool
        if is_packed[homes[slots]].any():
            unpack_homes(self._state.rows, pool, homes[slots])
        if self._sparse:
            call = thread_pool.shared_call_for(self._threads, len(slots) * self._layout.n_bins)
            sparse.fill_in(call, self._sparse.features, self._sparse.slots, homes[slots], bins)
        return bins, homes

    def read_histograms(self, slots: np.ndarray) -> np.ndarray:
        pool, homes = self.whole(slots)
        return pool[homes[slots]]

    def write_histograms(self, slots: np.ndarray, histograms: np.ndarray) -> None:
        pool, homes = self.whole(slots)
        pool[homes[slots]] = histograms
