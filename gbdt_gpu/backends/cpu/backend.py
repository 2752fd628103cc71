"""The CPU backend and its workspace: they own the arrays, and share the work among threads."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.cpu import (
    binning,
    gradients,
    histogram,
    partition,
    predict,
    sampling,
    split,
    threads,
)
from gbdt_gpu.backends.protocol import Table, pages
from gbdt_gpu.backends.records import NONE, RULE, SPLIT, BinLayout, Forest, Problem, RowChoice
from gbdt_gpu.formulas.losses import Loss

# Rough costs in histogram additions, to decide how many threads a step is worth.
_ROW_COST = 8
_CELL_COST = 6


def _aligned(size: int) -> np.ndarray:
    """Uninitialised int64, placed so that no histogram cell straddles two cache lines."""
    memory = np.empty(size + 8, np.int64)
    return memory[-memory.ctypes.data % 64 // 8 :][:size]


class CpuWorkspace:
    def __init__(self, bins: binning.Bins, problem: Problem, n_threads: int) -> None:
        n_rows = len(problem.labels)
        self._bins = bins
        self._threads = n_threads
        self._n_shards = threads.worth(n_threads, _ROW_COST * n_rows * problem.n_outputs)
        self._borders = n_rows * np.arange(self._n_shards + 1) // self._n_shards
        self._derive = gradients.functions_for(problem.loss).derive
        self._scores = np.repeat(problem.base_scores[:, None], n_rows, axis=1)
        self._targets = problem.labels, np.empty(0) if problem.weights is None else problem.weights
        self._memory = _aligned(problem.n_slots * bins.layout.n_cells * 2)
        self._spare = np.empty(n_rows, np.uint32)
        self._sizes = np.empty(0, np.uint32)
        self._packed = np.empty(0, bins.tiles.dtype)
        # What the fields of `Rows` hold after the tiles.
        self._state = (
            np.ones((problem.n_planes, n_rows, 2), np.int32),
            np.empty(problem.n_outputs * n_rows, np.uint32),
            np.empty((self._n_shards, problem.max_nodes, 2), np.int64),
        )
        self._use_tiles(bins.layout, bins.tiles)
        # Families whose build waits for `find_splits`, so that both use the cells while in cache.
        self._unbuilt: np.ndarray | None = None

    def _use_tiles(self, layout: BinLayout, tiles: np.ndarray) -> None:
        self._layout = layout
        self._rows = histogram.Rows(*histogram.tile_borders(layout, tiles), *self._state)
        whole_slots = len(self._memory) - len(self._memory) % (2 * layout.n_cells)
        self._pool = self._memory[:whole_slots].reshape(-1, layout.n_cells, 2)

    def _on_shards(self, function: Any, *arguments: Any) -> list[Any]:
        """Call `function(*arguments, start, stop)` for each shard's rows."""
        return threads.run(
            self._n_shards, lambda i: function(*arguments, *self._borders[i : i + 2])
        )

    def _derive_rows(self, scales: np.ndarray, start: int, stop: int) -> np.ndarray:
        return self._derive(self._scores, *self._targets, start, stop, scales, self._rows.gradients)

    def measure_gradients(self) -> np.ndarray:
        return np.max(self._on_shards(self._derive_rows, np.empty((0, 2))), axis=0)

    def quantise_gradients(self, scales: np.ndarray) -> None:
        self._finish_build()
        n_outputs, n_rows = self._scores.shape

        def start_shard(shard: int) -> None:
            span = self._borders[shard : shard + 2]
            self._derive_rows(scales, *span)
            partition.number_rows(self._rows.order, n_rows, *span)
            self._rows.spans[shard, :n_outputs] = n_rows * np.arange(n_outputs)[:, None] + span

        threads.run(self._n_shards, start_shard)

    def rank_rows(self, shifts: np.ndarray) -> None:
        if not len(self._sizes):
            self._sizes = np.empty(self._scores.shape[1], np.uint32)
        self._on_shards(sampling.size_rows, self._rows.gradients, shifts, self._sizes)

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        return np.sum(self._on_shards(sampling.count_digits, self._sizes, prefix, shift), axis=0)

    def choose_rows(self, choice: RowChoice) -> None:
        rule = self._sizes, np.uint64(choice.key), choice.limit, choice.cutoff

        def choose(shard: int) -> None:
            start, stop = self._borders[shard : shard + 2]
            listed = self._spare[start:stop]
            listed = listed[: sampling.list_chosen(*rule, listed, start, stop)]
            for output, span in enumerate(self._rows.spans[shard, : len(self._scores)]):
                span[1] = span[0] + len(listed)
                self._rows.order[span[0] : span[1]] = listed
                if choice.factor != 1:
                    pairs = self._rows.gradients[output]
                    sampling.scale_drawn(pairs, listed, self._sizes, choice.cutoff, choice.factor)

        threads.run(self._n_shards, choose)

    def choose_features(self, features: np.ndarray) -> None:
        self._finish_build()
        layout, tiles = binning.pack_features(self._bins, features, self._threads, self._packed)
        self._packed = max(self._packed, tiles.ravel(), key=len)
        self._use_tiles(layout, tiles)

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

    def find_splits(self, families: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        build = families is self._unbuilt
        if not build:
            self._finish_build()
        self._unbuilt = None
        found, _ = self._search(families, rules, build=build, scan=True)
        return split.best_of_tiles(found, self._rows.first_feature)

    def tally_splits(self, families: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        self._finish_build()
        return self._search(families, rules, scan=True, tally=True)[1].sum(axis=0)

    def _finish_build(self) -> None:
        families, self._unbuilt = self._unbuilt, None
        if families is not None:
            self._search(families, None, build=True)

    def _smaller_members(self, families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The member of each family with fewer rows, and that number."""
        node, sibling = families["node"], families["sibling"]
        sibling = np.where(sibling == NONE, node, sibling)
        spans = self._rows.spans[:, (node, sibling)]
        sizes = (spans[..., 1] - spans[..., 0]).sum(axis=0)
        return np.where(sizes[1] < sizes[0], sibling, node), sizes.min(axis=0)

    def _search(
        self,
        families: np.ndarray,
        rules: np.ndarray | None,
        build: bool = False,
        scan: bool = False,
        tally: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The best split of each tile, and each thread's tally."""
        rows, layout = self._rows, self._layout
        built, sizes = self._smaller_members(families)
        sizes *= build
        work = int(sizes.sum()) * layout.n_features + _CELL_COST * len(families) * layout.n_cells
        workers = threads.worth(self._threads, work)
        plan = histogram.plan(rows, families["plane"].copy(), built, sizes, workers)
        pieces, tasks = np.zeros((2, 1), np.int64)
        if len(plan.owner):
            threads.run(workers, lambda _: histogram.build_pieces(rows, plan, pieces))
        found = np.zeros((len(families), 2, len(rows.tiles)), SPLIT)
        rules = np.empty((len(families), 2, 0), RULE) if rules is None else rules
        search = split.Search(families, rules, self._pool, build, scan, found)
        workers = min(workers, found[:, 0].size)
        tallies = np.zeros((workers, len(self._scores), layout.n_cells * tally, 2), np.int64)
        threads.run(workers, lambda i: split.search_tiles(rows, plan, search, tallies[i], tasks))
        return found, tallies

    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        arguments = self._bins.tiles, routes, values, self._scores
        return np.sum(self._on_shards(partition.update_scores, *arguments), axis=0)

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
                    predict.add_trees(page, forest.nodes, forest.sets, roots, scores[output, rows])
                if loss is not None:
                    gradients.functions_for(loss).respond(scores, rows.start, rows.stop)

        threads.run(workers, predict_pages)
        return scores
