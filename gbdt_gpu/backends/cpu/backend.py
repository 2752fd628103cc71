"""The CPU backend and its workspace: they own the arrays, and share the work among threads."""

import numpy as np

from gbdt_gpu.backends.cpu import binning, gradients, histogram, partition, predict, split, threads
from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import NONE, SPLIT, BinLayout, Forest, Problem
from gbdt_gpu.formulas.losses import Loss

# Rough costs in histogram additions, to decide how many threads a step is worth.
_ROW_COST = 8
_CELL_COST = 6


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Uninitialised int64, placed so that no histogram cell straddles two cache lines."""
    memory = np.empty(int(np.prod(shape)) + 8, np.int64)
    skip = -memory.ctypes.data % 64 // 8
    return memory[skip : len(memory) - 8 + skip].reshape(shape)


class CpuWorkspace:
    def __init__(self, bins: binning.Bins, problem: Problem, n_threads: int) -> None:
        n_tiles, n_rows, width = bins.tiles.shape
        self._bins = bins
        self._threads = n_threads
        self._n_shards = threads.worth(n_threads, _ROW_COST * n_rows * problem.n_outputs)
        self._borders = n_rows * np.arange(self._n_shards + 1) // self._n_shards
        self._derive = gradients.functions_for(problem.loss).derive
        self._scores = np.repeat(problem.base_scores[:, None], n_rows, axis=1)
        self._targets = problem.labels, np.empty(0) if problem.weights is None else problem.weights
        self._pool = _aligned((problem.n_slots, bins.layout.n_cells, 2))
        self._spare = np.empty(n_rows, np.uint32)
        features = width * np.arange(n_tiles + 1)[:, None] + np.arange(width + 1)
        features = np.minimum(features, bins.layout.n_features)
        cells = bins.layout.offsets[features]
        self._rows = histogram.Rows(
            tiles=bins.tiles,
            offsets=cells - cells[:, :1],
            first_feature=features[:, 0].copy(),
            first_cell=cells[:, 0].copy(),
            gradients=np.ones((problem.n_planes, n_rows, 2), np.int32),
            order=np.empty(problem.n_outputs * n_rows, np.uint32),
            spans=np.empty((self._n_shards, problem.max_nodes, 2), np.int64),
        )
        # Families whose build waits for `find_splits`, so that both use the cells while in cache.
        self._unbuilt: np.ndarray | None = None

    def _derive_shard(self, shard: int, scales: np.ndarray) -> np.ndarray:
        start, stop = self._borders[shard : shard + 2]
        return self._derive(self._scores, *self._targets, start, stop, scales, self._rows.gradients)

    def measure_gradients(self) -> np.ndarray:
        no_scales = np.empty((0, 2))
        return np.max(
            threads.run(self._n_shards, lambda i: self._derive_shard(i, no_scales)), axis=0
        )

    def quantise_gradients(self, scales: np.ndarray) -> None:
        self._finish_build()
        n_outputs, n_rows = self._scores.shape

        def start_shard(shard: int) -> None:
            self._derive_shard(shard, scales)
            span = self._borders[shard : shard + 2]
            partition.number_rows(self._rows.order, n_rows, *span)
            self._rows.spans[shard, :n_outputs] = n_rows * np.arange(n_outputs)[:, None] + span

        threads.run(self._n_shards, start_shard)

    def partition(self, routes: np.ndarray) -> None:
        self._finish_build()
        order, spans = self._rows.order, self._rows.spans

        def divide(shard: int) -> None:
            spare = self._spare[self._borders[shard] :]
            partition.partition_shard(self._bins.columns, routes, order, spans[shard], spare)

        threads.run(self._n_shards, divide)

    def build_histograms(self, families: np.ndarray) -> None:
        self._finish_build()
        self._unbuilt = families

    def find_splits(self, families: np.ndarray) -> np.ndarray:
        build = families is self._unbuilt
        if not build:
            self._finish_build()
        self._unbuilt = None
        return split.best_of_tiles(self._search(families, build, True), self._rows.first_feature)

    def _finish_build(self) -> None:
        families, self._unbuilt = self._unbuilt, None
        if families is not None:
            self._search(families, True, False)

    def _smaller_members(self, families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The member of each family with fewer rows, and that number."""
        node, sibling = families["node"], families["sibling"]
        sibling = np.where(sibling == NONE, node, sibling)
        spans = self._rows.spans[:, (node, sibling)]
        sizes = (spans[..., 1] - spans[..., 0]).sum(axis=0)
        return np.where(sizes[1] < sizes[0], sibling, node), sizes.min(axis=0)

    def _search(self, families: np.ndarray, build: bool, scan: bool) -> np.ndarray:
        rows, layout = self._rows, self._bins.layout
        built, sizes = self._smaller_members(families)
        sizes *= build
        work = int(sizes.sum()) * layout.n_features + _CELL_COST * len(families) * layout.n_cells
        workers = threads.worth(self._threads, work)
        plan = histogram.plan(rows, families["plane"].copy(), built, sizes, workers)
        pieces, tasks = np.zeros((2, 1), np.int64)
        if len(plan.owner):
            threads.run(workers, lambda _: histogram.build_pieces(rows, plan, pieces))
        found = np.zeros((len(families), 2, len(rows.tiles)), SPLIT)
        arguments = rows, plan, families, self._pool, (build, scan), found, tasks
        threads.run(min(workers, found[:, 0].size), lambda _: split.search_tiles(*arguments))
        return found

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        def update(shard: int) -> np.ndarray:
            span = self._borders[shard : shard + 2]
            return partition.update_scores(self._bins.tiles, routes, values, self._scores, *span)

        return np.sum(threads.run(self._n_shards, update), axis=0)

    def read_scores(self) -> np.ndarray:
        return self._scores.copy()

    def read_gradients(self) -> np.ndarray:
        return self._rows.gradients.copy()

    def read_rows(self, node: int) -> np.ndarray:
        return np.concatenate([self._rows.order[a:b] for a, b in self._rows.spans[:, node]])

    def read_histogram(self, slot: int) -> np.ndarray:
        self._finish_build()
        return self._pool[slot].copy()


class CpuBackend:
    name = "cpu"

    def __init__(self, n_threads: int) -> None:
        self._threads = n_threads
        self.description = f"cpu ({n_threads} thread{'s' * (n_threads > 1)})"

    def histogram_budget(self) -> int:
        return 1 << 30

    def bin_table(self, table: Table, layout: BinLayout) -> tuple[binning.Bins, np.ndarray]:
        return binning.bin_table(table, layout, self._threads)

    def workspace(self, bins: binning.Bins, problem: Problem) -> CpuWorkspace:
        return CpuWorkspace(bins, problem, self._threads)

    def predict(self, table: Table, forest: Forest, loss: Loss | None) -> np.ndarray:
        scores = np.repeat(forest.base_scores[:, None], table.shape[0], axis=1)
        workers = threads.worth(self._threads, _ROW_COST * table.shape[0] * len(forest.roots))
        runs = pages(table, binning.PAGE_BYTES, workers)

        def predict_pages(worker: int) -> None:
            for rows in runs[worker::workers]:
                page = table.read(rows)
                for output in range(len(scores)):
                    roots = forest.roots[forest.first_tree[output] : forest.first_tree[output + 1]]
                    predict.add_trees(page, forest.nodes, roots, scores[output, rows])
                if loss is not None:
                    gradients.functions_for(loss).respond(scores, rows.start, rows.stop)

        threads.run(workers, predict_pages)
        return scores
