"""The search for splits in histograms that were added up elsewhere."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import NONE, Problem
from gbdt_gpu.backends.sparse import SparseBins


class Totals:
    """A workspace of one row that no one reads, in which every place is a column of its own.

    It takes each sibling_pair's built member for its `node`. Where that is the sibling, the two are
    passed the other way round, and then change slots.
    """

    def __init__(self, backend: Backend, layout: BinLayout, problem: Problem) -> None:
        places = np.arange(layout.n_places + 1)
        plain = layout.arranged(places[:-1], places)
        nothing = SparseBins(np.zeros(2, np.int64), np.empty(0, np.uint32))
        bins = backend.adopt_bins(plain, np.zeros((plain.n_columns, 1), plain.bin_type), nothing)
        labels = np.zeros((*problem.labels.shape[:-1], 1))
        alone = replace(problem, labels=labels, weights=None, max_nodes=problem.n_outputs + 1)
        self._workspace, self._layout = backend.workspace(bins, alone), layout
        self._homes = np.append(np.arange(problem.n_slots), NONE)
        self._holds_sibling = np.zeros(problem.n_slots, bool)
        # Those of a whole histogram that are searched.
        self.cells: slice | np.ndarray = slice(None)
        self.n_cells = layout.n_cells

    def choose_columns(self, columns: np.ndarray) -> None:
        places = self._layout.place_of[self._layout.only(columns).features]
        self.cells = self._layout.cells_of(places)
        self.n_cells = len(self.cells)
        self._workspace.choose_columns(places)

    def write(
        self, sibling_pairs: np.ndarray, of_sibling: np.ndarray, histograms: np.ndarray
    ) -> None:
        self._holds_sibling[sibling_pairs["slot"]] = of_sibling
        self._workspace.write_histograms(self._homes[sibling_pairs["slot"]], histograms)

    def _passed(self, sibling_pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sibling_pairs as the workspace gets them, and which of them are turned round."""
        own, paired, homes = sibling_pairs.copy(), sibling_pairs["sibling"] != NONE, self._homes
        turned = np.flatnonzero(paired & self._holds_sibling[sibling_pairs["slot"]])
        own["node"], own["sibling"][paired] = 0, 0
        own["min_rows"][own["count_slot"] == NONE] = 1
        for name in ("slot", "sibling_slot", "count_slot"):
            own[name] = homes[sibling_pairs[name]]
        for name in ("lower", "upper"):
            own[name][turned] = own[name][turned, ::-1]
        one, other = sibling_pairs["slot"][turned], sibling_pairs["sibling_slot"][turned]
        homes[one], homes[other] = homes[other], homes[one]
        return own, turned

    def subtract(self, sibling_pairs: np.ndarray) -> None:
        self._workspace.subtract_histograms(self._passed(sibling_pairs)[0])

    def find(self, sibling_pairs: np.ndarray, rules: np.ndarray | None) -> np.ndarray:
        own, turned = self._passed(sibling_pairs)
        if rules is not None and len(turned):
            rules = rules.copy()
            rules[turned] = rules[turned, ::-1]
        found = self._workspace.find_splits(own, rules)
        found[turned] = found[turned, ::-1]
        return found

    def tally(self, sibling_pairs: np.ndarray, rules: np.ndarray | None) -> np.ndarray:
        return self._workspace.tally_splits(self._passed(sibling_pairs)[0], rules)
