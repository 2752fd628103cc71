"""What the device's node table knows of the features. Launches kernels/features.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.histogram import Histograms
from gbdt_gpu.backends.cuda.launching import Arguments, Launch
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.node_table import DeviceNodeTable
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import ONE_CATEGORY, RULE, STORAGE
from gbdt_gpu.backends.resident import ResidentPlan


class DeviceRules:
    """`arguments` gives the searching kernels each chosen feature's RULE and STORAGE."""

    def __init__(
        self,
        gpu: Gpu,
        plan: ResidentPlan,
        table: DeviceNodeTable,
        histograms: Histograms,
        whole_layout: BinLayout,
    ) -> None:
        self._gpu, self._plan, self._histograms = gpu, plan, histograms
        self._whole_layout, n_places = whole_layout, whole_layout.n_places
        n_categories = int(np.count_nonzero(plan.rules[whole_layout.features] >= ONE_CATEGORY))
        self.has_categories = n_categories > 0
        self._storage = gpu.empty(n_places, STORAGE)
        self._category_places = gpu.empty(n_categories, np.int64)
        self._key = 0
        # By its sibling pairs, the round's launch of `choose_features`.
        self._launches: dict[DeviceArray, Launch] = {}
        self._of_tree: DeviceArray | None = None
        if (choice := plan.feature_choice) is None:
            # All nodes share one RULE for each feature. None means that all are FREE.
            rules = plan.rules[whole_layout.features]
            self._rules = gpu.upload(rules) if rules.any() else None
        else:
            n_nodes = 2 * (plan.max_divisions if plan.shares_splits else plan.max_searched)
            self._rules = gpu.empty(n_nodes * n_places, RULE)
            self._marks = Scratch(gpu, 0, bool)
            self._choosing = {
                "nodes": table.nodes,
                "n_features": len(plan.rules),
                "depth_count": choice.depth_count,
                "node_count": choice.node_count,
                "n_groups": len(choice.groups),
                "groups": gpu.upload(choice.groups),
                "sources": gpu.upload(choice.sources.astype(np.int64)),
                "feature_rules": gpu.upload(plan.rules),
                "paths": gpu.empty(plan.max_nodes, np.uint64),
                "node_groups": gpu.empty(plan.max_nodes * len(choice.groups), bool),
                "rules": self._rules,
            }
        self.follow_columns()

    def follow_columns(self) -> None:
        gpu, whole, features = self._gpu, self._whole_layout, self._histograms.layout.features
        places = np.flatnonzero(self._plan.rules[features] >= ONE_CATEGORY)
        self.blocks_a_node = max(1, len(places))
        self.arguments: Arguments = {
            "rules": self._rules,
            "rule_stride": len(features) if self._plan.feature_choice else 0,
            "storage": gpu.upload(whole.storage[whole.place_of[features]], self._storage),
            "category_places": gpu.upload(places, self._category_places) if len(places) else None,
            "n_parts": self.blocks_a_node,
        }

    def start_round(self, key: int, of_tree: np.ndarray | None) -> None:
        self._key = key
        self._launches.clear()
        self._of_tree = None if of_tree is None else self._marks.holding(of_tree)

    def choose(self, sibling_pairs: DeviceArray, most: int, n_sibling_pairs: DeviceArray) -> None:
        """Write the rules of each node of some sibling pairs, if nodes differ in their rules."""
        if self._plan.feature_choice is None:
            return
        if sibling_pairs not in self._launches:
            kernel = self._gpu.kernel(programs.plain("features"), "choose_features")
            self._launches[sibling_pairs] = kernel.bind(
                (1, 1),
                sibling_pairs,
                n_sibling_pairs,
                round_key=self._key,
                of_tree=self._of_tree,
                **self._choosing,
                **self._histograms.arguments,
            )
        self._launches[sibling_pairs]((2 * most, 1))
