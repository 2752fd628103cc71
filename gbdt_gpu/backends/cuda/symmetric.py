"""Launches kernels/symmetric.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs, split
from gbdt_gpu.backends.cuda.histogram import Histograms, batch_arguments
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.node_table import DeviceNodeTable
from gbdt_gpu.backends.cuda.rules import DeviceRules
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.records import SIBLING_PAIR
from gbdt_gpu.backends.resident import ResidentPlan

_PICK_WARPS, _MOST_PICK_BLOCKS, _TALLIED_WORDS = 8, 128, 3


class SharedSplits:
    """Chooses the one split that all leaves of a symmetric tree share at a depth."""

    def __init__(
        self,
        gpu: Gpu,
        plan: ResidentPlan,
        table: DeviceNodeTable,
        rules: DeviceRules,
        histograms: Histograms,
    ) -> None:
        self._gpu, self._table, self._rules, self._histograms = gpu, table, rules, histograms
        self._program = programs.with_gains("symmetric", bin_type=histograms.layout.bin_type)
        n_outputs = table.n_outputs
        self._leaves = gpu.empty(plan.max_divisions, SIBLING_PAIR)
        self._n_leaves = gpu.empty(1, np.int32)
        self._pick_blocks = min(-(-histograms.layout.n_places // _PICK_WARPS), _MOST_PICK_BLOCKS)
        self._arguments = table.arguments | {
            "n_leaves": self._n_leaves,
            "gains": gpu.empty(2 * n_outputs, np.uint64),
            "tally": gpu.zeros(2 * n_outputs * histograms.layout.n_bins, np.uint64),
            "block_bests": gpu.empty(_TALLIED_WORDS * n_outputs * self._pick_blocks, np.uint64),
            "arrived": gpu.zeros(n_outputs, np.uint32),
            "shared_splits": gpu.empty(2 * n_outputs, np.int32),
            "candidates": None,
            "depths_differ": int(bool(plan.feature_choice and plan.feature_choice.depth_count)),
        }

    def choose(self, most_leaves: int, depth: int, searches: bool, spans: DeviceArray) -> None:
        gpu, rules, leaves = self._gpu, self._rules, self._leaves[:most_leaves]
        arguments = self._arguments | self._histograms.arguments | rules.arguments
        arguments |= batch_arguments(leaves, self._n_leaves) | {"leaves": leaves, "spans": spans}
        gpu.kernel(self._program, "list_leaves")((1, 1), **arguments)
        rules.choose(leaves, most_leaves, self._n_leaves)
        split.scan(gpu, arguments, rules.has_categories)
        pick = gpu.kernel(self._program, "pick_shared_splits")
        pick((self._pick_blocks, self._table.n_outputs), **arguments)
        offer = gpu.kernel(self._program, "offer_splits")
        offer(split.grid_of_warps(offer, most_leaves), **arguments)
        list_takers = gpu.kernel(self._program, "list_takers")
        list_takers((1, 1), **arguments, depth=depth + 1, searches=int(searches))
