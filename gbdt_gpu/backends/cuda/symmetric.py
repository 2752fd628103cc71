"""Launches kernels/symmetric.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs, split
from gbdt_gpu.backends.cuda.histogram import Histograms
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.node_table import DeviceNodeTable
from gbdt_gpu.backends.cuda.rules import DeviceRules
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.records import SIBLING_PAIR
from gbdt_gpu.backends.resident import ResidentPlan

_PICK_WARPS, _MOST_PICK_BLOCKS, _TALLIED_WORDS = 8, 128, 3


class SharedSplits:
    def __init__(
        self,
        gpu: Gpu,
        plan: ResidentPlan,
        table: DeviceNodeTable,
        rules: DeviceRules,
        histograms: Histograms,
    ) -> None:
        self._gpu, self._table, self._rules, self._histograms = gpu, table, rules, histograms
        self._program = programs.symmetric(histograms.layout.bin_type)
        self._levels_differ = bool(plan.feature_choice and plan.feature_choice.level_count)
        n_outputs = table.units.size
        self._leaves, self._n_leaves = (
            gpu.empty(plan.max_divisions, SIBLING_PAIR),
            gpu.empty(1, np.int32),
        )
        self._gains = gpu.empty(2 * n_outputs, np.uint64)
        self._tally = gpu.zero(gpu.empty(2 * n_outputs * histograms.layout.n_cells, np.uint64))
        self._pick_blocks = min(-(-histograms.layout.n_places // _PICK_WARPS), _MOST_PICK_BLOCKS)
        self._block_bests = gpu.empty(_TALLIED_WORDS * n_outputs * self._pick_blocks, np.uint64)
        self._arrived = gpu.zero(gpu.empty(n_outputs, np.uint32))
        self._shared_splits = gpu.empty(2 * n_outputs, np.int32)

    def choose(self, most_leaves: int, depth: int, searches: bool, spans: DeviceArray) -> None:
        gpu, table, rules, histograms = self._gpu, self._table, self._rules, self._histograms
        layout, places, n_outputs = histograms.layout, histograms.places, table.units.size
        leaves, n_leaves = self._leaves[:most_leaves], self._n_leaves
        gpu.kernel(self._program, "list_leaves")(
            (1, 1), table.nodes, table.batch, table.units, n_outputs, self._gains, leaves, n_leaves
        )
        rules.choose(leaves, most_leaves, n_leaves)
        batch = split.Batch(leaves, n_leaves, rules.lines)
        split.scan_features(gpu, histograms, batch, spans, self._tally, None)
        if rules.has_categories:
            split.scan_levels(gpu, histograms, batch, self._tally, None)
        gpu.kernel(self._program, "pick_shared_splits")(
            (self._pick_blocks, n_outputs),
            *(self._tally, layout.n_places, places.offsets, places.features, layout.n_cells),
            *(self._block_bests, self._arrived, self._shared_splits),
        )
        offer = gpu.kernel(self._program, "offer_splits")
        offer(
            split.warp_each(offer, most_leaves),
            *(leaves, n_leaves, self._shared_splits, *rules.lines, places.offsets, places.features),
            *(layout.n_cells, histograms.pool, table.units, rules.storage),
            *(table.nodes, table.routes),
        )
        gpu.kernel(self._program, "list_takers")(
            (1, 1),
            *(leaves, n_leaves, depth + 1, int(searches), int(self._levels_differ)),
            *(table.nodes, table.divisions, table.batch),
        )
