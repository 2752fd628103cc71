"""The node table on the device. Launches kernels/round.cu, divide.cu, search.cu and choose.cu.

A depth of the trees takes three launches: `divide_nodes`, `build_and_search` and `choose_splits`.
Their arguments stay the same from round to round, so each is checked once and then only launched.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import histogram, partition, programs, split
from gbdt_gpu.backends.cuda.binning import PANEL_BYTES, PANEL_FEATURES, tile_width
from gbdt_gpu.backends.cuda.fit_arrays import FitArrays
from gbdt_gpu.backends.cuda.gathered import Rows
from gbdt_gpu.backends.cuda.launching import Arguments, Launch
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.node_table import DeviceNodeTable
from gbdt_gpu.backends.cuda.rules import DeviceRules
from gbdt_gpu.backends.cuda.symmetric import SharedSplits
from gbdt_gpu.backends.records import NARROW_BIN, NONE, SPLIT
from gbdt_gpu.backends.resident import LeafStep, Report, ResidentPlan, RowSample

# A block sums a tile by itself if the node has at most this part of a block's even share of rows.
WHOLE_PART = 0.6


class CudaResidentNodes:
    def __init__(self, fit: FitArrays, plan: ResidentPlan, may_fuse: bool = True) -> None:
        gpu, layout, problem = fit.gpu, fit.bins.layout, fit.problem
        self._gpu, self._fit, self._plan = gpu, fit, plan
        self._histograms = fit.histograms
        self._first_count_slot = problem.n_slots // 2 if problem.count_channel else NONE
        # Wide bins and sparse features have their own kernels, and are searched in the pool.
        self._is_fused = may_fuse and layout.bin_type == NARROW_BIN and not layout.n_sparse
        self._table = DeviceNodeTable(gpu, plan, problem, layout.bin_type)
        self._rules = DeviceRules(gpu, plan, self._table, fit.histograms, layout)
        self._shared = None
        if plan.shares_splits:
            self._shared = SharedSplits(gpu, plan, self._table, self._rules, fit.histograms)
        n_tiles = -(-layout.n_columns // PANEL_FEATURES)
        # Arguments that stay the same for the whole fit.
        self._fixed = self._table.arguments | fit.row_arguments
        self._fixed |= {
            "candidates": gpu.empty(2 * plan.max_searched * layout.n_places, SPLIT),
            "arrived": gpu.zeros(1 + plan.max_searched * (n_tiles + 1), np.uint32),
            "is_whole": gpu.empty(plan.max_searched, bool),
            "moved": gpu.zeros(plan.max_searched, np.uint64),
        }
        self._search_tuner = fit.tuner_for("build_and_search", histogram.SEARCH_SHAPES)
        self._divide_tuner = fit.tuner_for("divide_nodes", partition.SHAPES)
        self._n_rounds = 0
        self._launches: dict[Hashable, Launch] = {}
        gpu.expected |= {"resident": True, "categories": self._rules.has_categories}
        self._round_program = programs.round_ends(layout.bin_type, plan.label_share is not None)
        self._choice_program = programs.choose(layout.bin_type, self._rules.has_categories)
        needed = [
            programs.gradients(problem.loss),
            self._round_program,
            self._choice_program,
            fit.rows.program("divide", self._divide_tuner.best),
            fit.update_program,
        ]
        if self._is_fused:
            needed.append(self._search_program(fit.bins.tile_width))
        gpu.compile(needed)

    @property
    def _arguments(self) -> Arguments:
        """Everything on the device, for a kernel to take what it names."""
        return self._fixed | self._histograms.arguments | self._rules.arguments

    def _search_program(self, width: int) -> programs.Program:
        fit = self._fit
        return programs.search(width, fit.problem.count_channel, fit.bins.layout.has_bundles)

    def _bound(self, bind: Callable[..., Launch], *variant: Any) -> Launch:
        """The launch that `bind(*variant)` makes, which is kept for later rounds."""
        key = bind.__name__, variant
        return self._launches.get(key) or self._launches.setdefault(key, bind(*variant))

    def _bind_planting(self) -> Launch:
        penalties = self._plan.penalties
        kernel = self._gpu.kernel(self._round_program, "plant_roots")
        return kernel.bind(
            self._gpu.grid_over(kernel, self._histograms.layout.n_bins, self._table.n_outputs),
            **self._arguments,
            headroom=self._plan.headroom,
            may_be_narrow=self._plan.may_be_narrow,
            reg_lambda=float(penalties.reg_lambda),
            reg_alpha=float(penalties.reg_alpha),
            gamma=float(penalties.gamma),
            min_child_weight=float(penalties.min_child_weight),
            cat_smooth=float(penalties.cat_smooth),
            min_rows=penalties.min_child_samples,
            first_count_slot=self._first_count_slot,
            scales=self._fit.gradients.scales,
        )

    def _store_gradients(self, **options: DeviceArray) -> None:
        self._fit.gradients.store(self._fit.rows.order, self._fit.rows.spans, **options)

    def _measure_gradients(self) -> None:
        self._store_gradients(magnitudes=self._gpu.zero(self._table.magnitudes))

    def plant_roots(self) -> None:
        self._n_rounds += 1
        self._measure_gradients()
        self._bound(self._bind_planting)()
        self._store_gradients(is_stale=self._table.is_stale)

    def sample_rows(self, sample: RowSample) -> None:
        self._fit.chooser.sample(sample, self._table.shifts, pages=[self._fit.chooser])

    def _choose_columns(self, columns: np.ndarray) -> None:
        self._histograms.choose_columns(columns)

    def draw_features(
        self, key: int, of_tree: np.ndarray | None, columns: np.ndarray | None
    ) -> None:
        if columns is not None:
            self._choose_columns(columns)
            self._rules.follow_columns()
            self._launches.clear()
            if self._shared:
                self._shared.follow_columns()
        self._rules.start_round(key, of_tree)

    def _bind_search(self, shape: histogram.SearchShape, stores: bool) -> Launch:
        gpu = self._gpu
        width = tile_width(gpu, self._histograms.layout.n_columns)
        shared_bytes = width // PANEL_FEATURES * PANEL_BYTES
        kernel = gpu.kernel(self._search_program(width), "build_and_search", shared_bytes)
        grid = gpu.properties.multiprocessors * shape.waves, 1
        return kernel.bind(grid, **self._arguments, stores=int(stores))

    def _scan_pool(self, most: int, spans: DeviceArray) -> None:
        """`spans` tell which member of each sibling pair was built: the smaller."""
        batch = histogram.batch_arguments(self._table.sibling_pairs[:most], self._table.n_searched)
        arguments = self._arguments | batch | {"tally": None, "spans": spans}
        for launch in split.bind_scan(self._gpu, arguments):
            launch()

    def build_and_scan(self, most: int, is_roots: bool, stores: bool) -> None:
        table, histograms = self._table, self._histograms
        self._rules.choose(table.sibling_pairs, most, table.n_searched)
        n_built = most * (1 + self._fit.problem.count_channel)
        if not self._is_fused:
            histograms.build(table.sibling_pairs[:n_built], table.n_built)
            self._scan_pool(most, self._fit.rows.spans)
            return
        stores = stores or self._rules.has_categories or self._plan.shares_splits
        if is_roots and self._n_rounds > 1 and self._search_tuner.is_timing:
            # Only the roots have no parent to subtract from, and so can be searched again.
            self._search_tuner.run(
                lambda shape: self._bound(self._bind_search, shape, stores),
                reset=histograms.clearing(table.sibling_pairs[:n_built]),
            )
        else:
            self._bound(self._bind_search, self._search_tuner.best, stores)()

    def _bind_choice(self, max_splits: int, searches: bool) -> Launch:
        kernel = self._gpu.kernel(self._choice_program, "choose_splits")
        return kernel.bind((1, 1), **self._arguments, max_splits=max_splits, searches=int(searches))

    def choose_splits(self, most: int, max_splits: int = 0, searches: bool = False) -> None:
        grid = 2 * most * self._rules.blocks_a_node, 1
        self._bound(self._bind_choice, max_splits, searches)(grid)

    def share_splits(self, most_leaves: int, depth: int, searches: bool) -> None:
        assert self._shared is not None
        self._shared.choose(most_leaves, depth, searches, self._fit.rows.spans)

    def list_divisions(self, divisions: np.ndarray, n_searched: int) -> None:
        self._table.send(divisions, n_searched)

    def _bind_division(self, shape: partition.PartitionShape, page: Rows) -> Launch:
        gpu, rows, n_columns = self._gpu, page.rows, self._histograms.layout.n_columns
        kernel = gpu.kernel(rows.program("divide", shape), "divide_nodes")
        n_tiles = -(-n_columns // tile_width(gpu, n_columns))
        arguments = self._arguments | rows.arguments
        if not self._is_fused:
            arguments["pool"] = None  # `Histograms.build` clears the slots
        whole_share = WHOLE_PART * n_tiles / gpu.properties.multiprocessors
        return kernel.bind(rows.grid(shape), **arguments, whole_share=whole_share)

    def divide_nodes(self) -> None:
        if self._n_rounds > 1 and self._divide_tuner.is_timing:
            self._divide_tuner.run(lambda shape: self._bound(self._bind_division, shape, self._fit))
        else:
            self._bound(self._bind_division, self._divide_tuner.best, self._fit)()

    def _bind_update(self, page: FitArrays) -> Launch:
        table = self._table
        return page.bind_update(table.routes, table.values, table.leaf_rows, table.n_nodes)

    def _update_scores(self) -> None:
        self._bound(self._bind_update, self._fit)()

    def add_leaves(self, step: LeafStep) -> None:
        kernel = self._gpu.kernel(self._round_program, "weigh_nodes")
        kernel(
            self._gpu.grid_over(kernel, self._table.nodes.size),
            **self._table.arguments,
            label_share=float(self._plan.label_share or 0),
            longest_step=float(step.longest),
            learning_rate=float(step.learning_rate),
            share=float(step.share),
        )
        self._update_scores()

    def read_report(self, most_nodes: int) -> Report:
        report = self._table.read_report(most_nodes)
        for tuner in (self._search_tuner, self._divide_tuner, self._histograms.tuner):
            tuner.end_round()
        return report

    def read_nodes(self, first: int, stop: int) -> np.ndarray:
        return self._gpu.download(self._table.nodes.part(first, stop - first))

    def wait(self) -> None:
        self._gpu.wait()
