"""Launches kernels/symmetric.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs, split
from gbdt_gpu.backends.cuda.histogram import Histograms, batch_arguments
from gbdt_gpu.backends.cuda.launching import Launch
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
        self._launches: dict[int, list[Launch]] = {}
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

    def follow_columns(self) -> None:
        self._launches.clear()

    def _bind(
        self, most_leaves: int, depth: int, searches: bool, spans: DeviceArray
    ) -> list[Launch]:
        gpu, rules, leaves = self._gpu, self._rules, self._leaves[:most_leaves]
        arguments = self._arguments | self._histograms.arguments | rules.arguments
        arguments |= batch_arguments(leaves, self._n_leaves) | {"leaves": leaves, "spans": spans}
        list_leaves, pick, offer, list_takers = (
            gpu.kernel(self._program, name)
            for name in ("list_leaves", "pick_shared_splits", "offer_splits", "list_takers")
        )
        return [
            list_leaves.bind((1, 1), **arguments),
            *split.bind_scan(gpu, arguments, rules.has_categories),
            pick.bind((self._pick_blocks, self._table.n_outputs), **arguments),
            offer.bind(split.grid_of_warps(offer, most_leaves), **arguments),
            list_takers.bind((1, 1), **arguments, depth=depth + 1, searches=int(searches)),
        ]

    def choose(self, most_leaves: int, depth: int, searches: bool, spans: DeviceArray) -> None:
        """The other arguments are the same whenever `depth` is."""
        if depth not in self._launches:
            self._launches[depth] = self._bind(most_leaves, depth, searches, spans)
        list_leaves, *search_leaves = self._launches[depth]
        list_leaves()
        self._rules.choose(self._leaves, most_leaves, self._n_leaves)
        for launch in search_leaves:
            launch()
