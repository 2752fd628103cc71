"""The search for splits in histograms that were added up over pages or workers."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import Trainer
from gbdt_gpu.backends.records import NONE, Problem
from gbdt_gpu.backends.sparse import SparseBins


class TotalsSearch:
    """The half of `SplitFinding` that needs no rows. A subclass builds the histograms.

    They are searched in a workspace of one unused row, in which every place is a column of its
    own. That takes each pair's built member for its `node`. Where the sibling was built, the two
    are passed swapped, and then change slots.
    """

    def __init__(self, backend: Trainer, layout: BinLayout, problem: Problem) -> None:
        places = np.arange(layout.n_places + 1)
        unbundled = layout.arranged(places[:-1], places)
        columns = np.zeros((unbundled.n_columns, 1), unbundled.bin_type)
        no_sparse_bins = SparseBins(np.zeros(2, np.int64), np.empty(0, np.uint32))
        bins = backend.adopt_bins(unbundled, columns, no_sparse_bins)
        labels = np.zeros((*problem.labels.shape[:-1], 1))
        one_row = replace(problem, labels=labels, weights=None, max_nodes=problem.n_outputs + 1)
        self._totals, self._layout = backend.workspace(bins, one_row), layout
        # The workspace's slot for each of the caller's. The last one maps NONE to itself.
        self._real_slots = np.append(np.arange(problem.n_slots), NONE)
        self._holds_sibling = np.zeros(problem.n_slots, bool)
        # The bins of a whole histogram that are searched.
        self._chosen_bins: slice | np.ndarray = slice(None)
        self._n_chosen_bins = layout.n_bins

    def choose_columns(self, columns: np.ndarray) -> None:
        """Pages still sum every column, since each would need a second copy of its bins."""
        places = self._layout.place_of[self._layout.only(columns).features]
        self._chosen_bins = self._layout.bins_of(places)
        self._n_chosen_bins = len(self._chosen_bins)
        self._totals.choose_columns(places)

    def _write_totals(self, slots: np.ndarray, of_sibling: np.ndarray, totals: np.ndarray) -> None:
        self._holds_sibling[slots] = of_sibling
        self._totals.write_histograms(self._real_slots[slots], totals)

    def _translate(self, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pairs as the workspace gets them, and the indices of those that are swapped."""
        translated, real_slots = pairs.copy(), self._real_slots
        # A backend takes `slot` for the histogram of the member with fewer rows, or of `node` on a
        # tie. With the root as both members, that is always `node`.
        translated["node"], translated["sibling"][pairs["sibling"] != NONE] = 0, 0
        swapped = np.flatnonzero((pairs["sibling"] != NONE) & self._holds_sibling[pairs["slot"]])
        translated["min_rows"][pairs["count_slot"] == NONE] = 1
        for name in ("slot", "sibling_slot", "count_slot"):
            translated[name] = real_slots[pairs[name]]
        for name in ("lower", "upper"):
            translated[name][swapped] = pairs[name][swapped, ::-1]
        one, other = pairs["slot"][swapped], pairs["sibling_slot"][swapped]
        real_slots[one], real_slots[other] = real_slots[other], real_slots[one]
        return translated, swapped

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        self._totals.subtract_histograms(self._translate(sibling_pairs)[0])

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        translated, swapped = self._translate(sibling_pairs)
        if rules is not None and len(swapped):
            rules = rules.copy()
            rules[swapped] = rules[swapped, ::-1]
        splits = self._totals.find_splits(translated, rules)
        splits[swapped] = splits[swapped, ::-1]
        return splits

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        return self._totals.tally_splits(self._translate(sibling_pairs)[0], rules)
