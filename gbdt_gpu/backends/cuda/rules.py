"""What the device's node table knows of the features. Launches kernels/features.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.histogram import Histograms
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.node_table import DeviceNodeTable
from gbdt_gpu.backends.cuda.records import STORAGE
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.cuda.split import RuleLines
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import BARRED, RULE
from gbdt_gpu.backends.resident import ResidentPlan


class DeviceRules:
    """`lines`, `storage` and `category_places` follow the places of the chosen columns."""

    def __init__(
        self,
        gpu: Gpu,
        plan: ResidentPlan,
        table: DeviceNodeTable,
        histograms: Histograms,
        whole_layout: BinLayout,
    ) -> None:
        self._gpu, self._plan, self._table, self._histograms = gpu, plan, table, histograms
        self._whole_layout, n_places = whole_layout, whole_layout.n_places
        n_categories = int(np.count_nonzero(plan.rules[whole_layout.features] > BARRED))
        self.has_categories = n_categories > 0
        self._storage = gpu.empty(n_places, STORAGE)
        self._category_places = gpu.empty(n_categories, np.int64)
        self._key = 0
        self._of_tree: DeviceArray | None = None
        if (choice := plan.feature_choice) is None:
            rules = plan.rules[whole_layout.features]
            self.lines = RuleLines(gpu.upload(rules) if rules.any() else None, stride=0)
        else:
            n_lines = 2 * (plan.max_divisions if plan.shares_splits else plan.max_searched)
            self.lines = RuleLines(gpu.empty(n_lines * n_places, RULE), stride=n_places)
            self._marks = Scratch(gpu, 0, bool)
            self._constraints = (
                *(choice.level_count, choice.node_count, len(choice.groups)),
                *map(gpu.upload, (choice.groups, choice.sources.astype(np.int64), plan.rules)),
            )
            self._paths = gpu.empty(plan.max_nodes, np.uint64)
            self._node_groups = gpu.empty(plan.max_nodes * len(choice.groups), bool)
        self.follow_columns()

    def follow_columns(self) -> None:
        whole, features = self._whole_layout, self._histograms.layout.features
        fields = whole.column_of, whole.shifts, whole.sizes, whole.defaults
        storage = np.column_stack(fields)[whole.place_of[features]].astype(np.int32)
        self.storage = self._gpu.upload(storage.view(STORAGE), self._storage)
        places = np.flatnonzero(self._plan.rules[features] > BARRED)
        self.category_places = (
            self._gpu.upload(places, self._category_places) if len(places) else None
        )
        self.blocks_a_node = max(1, len(places))
        if self._plan.feature_choice:
            self.lines = self.lines._replace(stride=len(features))

    def start_round(self, key: int, of_tree: np.ndarray | None) -> None:
        self._key, self._of_tree = key, None if of_tree is None else self._marks.holding(of_tree)

    def choose(self, sibling_pairs: DeviceArray, most: int, n_sibling_pairs: DeviceArray) -> None:
        """Fill `lines` for the members of some sibling_pairs, if nodes differ in their rules."""
        if self._plan.feature_choice is None:
            return
        histograms = self._histograms
        self._gpu.kernel(programs.plain("features"), "choose_features")(
            (2 * most, 1),
            *(sibling_pairs, n_sibling_pairs, self._table.nodes, self._key, len(self._plan.rules)),
            *(self._of_tree, *self._constraints, histograms.layout.n_places),
            *(histograms.places.features, self._paths, self._node_groups, self.lines.rules),
        )
