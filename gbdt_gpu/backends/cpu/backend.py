"""The CPU backend and its workspace: they own the arrays, and share the work among threads."""

import numpy as np

from gbdt_gpu.backends.cpu import binning, gradients, partition, sampling, scores
from gbdt_gpu.backends.cpu.impurity.operations import CpuImpurity
from gbdt_gpu.backends.cpu.impurity.small_nodes import Source, storage_of
from gbdt_gpu.backends.cpu.inference import held, shapley, walking
from gbdt_gpu.backends.cpu.runtime import thread_pool as threads
from gbdt_gpu.backends.cpu.runtime.compiling import SOURCES, is_compiled
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall
from gbdt_gpu.backends.cpu.splits import compiled_search
from gbdt_gpu.backends.cpu.splits.batch import run_batch
from gbdt_gpu.backends.cpu.splits.search import Searcher
from gbdt_gpu.backends.cpu.vectors.operations import CpuVectors
from gbdt_gpu.backends.host import HostBackend, HostWorkspace
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import (
    MAGNITUDES,
    Forest,
    Problem,
    RowChoice,
    TraversalPlan,
    joined_magnitudes,
)
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.backends.tables import AnyTable, Table
from gbdt_gpu.backends.workspace import CompiledSearch
from gbdt_gpu.formulas.losses import Loss

# A row's rough cost in histogram additions, to decide how many threads a step is worth.
_ROW_COST = 8
# Up to so many additions for the roots' histograms, a round takes a second at most.
_ONE_CALL_WORK = 1 << 26


class CpuWorkspace(Searcher, HostWorkspace):
    def __init__(self, bins: binning.Bins, problem: Problem, n_threads: int) -> None:
        n_rows = problem.n_rows
        self._n_shards = threads.worth(n_threads, _ROW_COST * n_rows * problem.n_outputs)
        super().__init__(bins, problem, self._n_shards, n_threads)
        self._derive = gradients.functions_for(problem.loss).derive
        self._scores = np.repeat(problem.base_scores[:, None], n_rows, axis=1)
        self._inputs = self._scores, np.atleast_2d(problem.labels)  # of the loss's formula
        self._weights = np.empty(0) if problem.weights is None else problem.weights
        # The last round's scales, and whether measuring has stored this round's gradients at them.
        self._scales, self._is_stored = np.zeros((problem.n_outputs, 2)), False
        self._spare = np.empty(n_rows, np.uint32)
        self._sizes, self._numbers = np.empty(0, np.uint32), np.empty(0, np.uint32)
        if problem.n_classes:  # a row fills only the channel of its class
            self._gradients[: problem.n_summed_channels] = 0
        # The bytes of the routes that have divided the rows, if the roots began with all of them.
        self._applied_routes: bytearray | None = None

    def _workers(self) -> SharedCall:
        """A worker for each shard."""
        return threads.shared_call(self._n_shards)

    def _derive_rows(self) -> np.ndarray:
        """Store the gradients at `_scales`, and return each shard's MAGNITUDES."""
        by_shard = np.zeros((self._n_shards, len(self._scores), 2, 3), np.int64)
        (inputs, labels), call = self._inputs, self._workers()
        self._derive(call, inputs, labels, self._weights, self._scales, self._gradients, by_shard)
        return by_shard.view(MAGNITUDES)[..., 0]

    def set_derivatives(self, gradients: np.ndarray, hessians: np.ndarray) -> None:
        self._inputs = gradients.reshape(self._scores.shape), hessians.reshape(self._scores.shape)

    def measure_gradients(self) -> np.ndarray:
        self.wait()
        self._is_stored = True
        return joined_magnitudes(self._derive_rows())

    def _plant(self) -> None:
        partition.plant(self._workers(), self._order, self._spans, self._scores.shape[1])
        self._applied_routes = bytearray()

    def quantise_gradients(self, scales: np.ndarray) -> None:
        self.wait()
        if not self._is_stored or scales.tobytes() != self._scales.tobytes():
            self._scales = scales.copy()
            self._derive_rows()
        self._is_stored = False
        self._plant()

    def number_rows(self, numbers: np.ndarray) -> None:
        self._numbers = numbers

    def rank_rows(self, shifts: np.ndarray) -> None:
        if not len(self._sizes):
            self._sizes = np.empty(self._scores.shape[1], np.uint32)
        sampling.size_rows(self._workers(), self._gradients, shifts, self._sizes)

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        counts = np.zeros((self._n_shards, sampling.DIGITS), np.int64)
        sampling.count_digits(self._workers(), (self._sizes, self._numbers), prefix, shift, counts)
        return np.add.reduce(counts)

    def choose_rows(self, choice: RowChoice) -> None:
        rule = np.uint64(choice.key), choice.limit, choice.cutoff, float(choice.factor)
        call, ranks = self._workers(), (self._sizes, self._numbers)
        sampling.choose_rows(call, ranks, rule, self._gradients, self._order, self._spans)
        self._applied_routes = None

    def partition(self, routes: np.ndarray) -> None:
        self.wait()
        call, columns, sparse = self._workers(), self._bins.columns, self._bins.sparse
        partition.partition(call, columns, sparse, routes, self._order, self._spans, self._spare)
        self.note_partition(routes)

    def note_partition(self, routes: np.ndarray) -> None:
        if self._applied_routes is not None:
            self._applied_routes += routes.tobytes()

    def suits_one_call(self) -> bool:
        problem, is_dense = self._problem, self._bins.sparse is None
        work = problem.n_rows * problem.n_outputs * self._bins.row_cost
        return is_dense and not problem.count_channel and work <= _ONE_CALL_WORK

    def compiled_search(self, shares_splits: bool) -> CompiledSearch:
        self.wait()
        addresses = compiled_search.addresses_for(self._state, self._spare, shares_splits)
        n_workers = self._workers_for(self._problem.n_slots // 2, len(self._order))
        call = threads.shared_call(max(n_workers, self._n_shards))
        state = compiled_search.State(addresses, call, self._state, self._spare)
        return CompiledSearch(state, compiled_search.search, compiled_search.share)

    def _find_lists(self, routes: np.ndarray) -> np.ndarray:
        """The node whose list of rows serves each node. Empty if rows are best walked down."""
        n_outputs, n_columns = len(self._scores), len(self._bins.columns)
        lists = np.empty(0, np.int64)
        if self._applied_routes is not None:
            applied = np.frombuffer(self._applied_routes, routes.dtype).copy()
            lists = scores.find_lists(routes, applied, n_outputs, n_columns)
        if len(lists) or routes["column"].max() < n_columns:
            return lists
        # To look a sparse feature up in every row costs far more than to divide the rows again.
        self._plant()
        self._applied_routes = None
        self.partition(routes[routes["left"] != routes["node"]])
        return np.arange(len(routes))

    def _add(self, routes: np.ndarray, values: np.ndarray, totals: np.ndarray) -> np.ndarray:
        counts = np.zeros((self._n_shards, len(routes)), np.int64)
        lists = self._find_lists(routes)
        call = self._workers()
        if len(lists):
            columns, order, spans = self._bins.columns, self._order, self._spans
            scores.add_by_lists(call, columns, routes, values, lists, order, spans, totals, counts)
        else:
            scores.add_by_walking(call, self._bins.tiles, routes, values, totals, counts)
        return np.add.reduce(counts)

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        return self._add(routes, values, self._scores)

    def add_to_scores(self, routes: np.ndarray, values: np.ndarray) -> None:
        self._add(routes, values, self._scores)

    def values_by_row(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        self._add(routes, values, totals := np.zeros_like(self._scores))
        return totals.ravel()

    def impurity(self) -> CpuImpurity:
        tiles = self._bins.tiles
        storage = storage_of(self._bins.layout, tiles)
        source = Source(storage, tiles, self._gradients, self._order, self._spans)
        return CpuImpurity(
            self._bins.layout, self._problem, source, self._plant, self, self._threads
        )


def uncompiled_code(for_prediction: bool) -> str | None:
    """A name for this version of the code, if it is yet to be compiled for such work."""
    function = walking.add_trees if for_prediction else run_batch
    return None if is_compiled(function) else SOURCES


class CpuBackend(HostBackend):
    name = "cpu"

    def __init__(self, n_threads: int) -> None:
        self._threads = n_threads
        self.vectors = CpuVectors(n_threads)
        self.description = f"cpu ({n_threads} thread{'s' * (n_threads > 1)})"

    def bin_bytes(self, layout: BinLayout) -> int:
        return 2 * layout.n_columns * layout.bin_type.itemsize

    def counts_by_itself(self, layout: BinLayout) -> bool:
        return not layout.n_sparse

    def bin_table(
        self, table: Table, layout: BinLayout
    ) -> tuple[binning.Bins, np.ndarray, np.ndarray]:
        return binning.bin_table(table, layout, self._threads)

    def adopt_bins(
        self, layout: BinLayout, columns: np.ndarray, sparse: SparseBins
    ) -> binning.Bins:
        return binning.adopt_bins(layout, columns, sparse, self._threads)

    def workspace(self, bins: binning.Bins, problem: Problem) -> CpuWorkspace:
        return CpuWorkspace(bins, problem, self._threads)

    def hold(self, table: AnyTable) -> held.HeldTable:
        return held.HeldTable(table, self._threads)

    def predict(
        self, table: AnyTable, forest: Forest, loss: Loss | None, start: np.ndarray | None = None
    ) -> np.ndarray:
        totals = forest.start(table.shape[0]) if start is None else start
        held.predict_once(table, forest, loss, totals, self._threads)
        return totals

    def contributions(self, table: Table, traversal: TraversalPlan, values: np.ndarray) -> None:
        shapley.contributions(table, traversal, values, self._threads)
