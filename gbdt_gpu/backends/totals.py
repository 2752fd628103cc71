"""For the backends in host memory: histograms that are added up over pages and workers."""

from dataclasses import replace
from typing import cast

import numpy as np

from gbdt_gpu.backends.paged import POOL_BYTES, PagedRows, PagedTask, without_rows
from gbdt_gpu.backends.protocol import Trainer
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.workspace import PageWorkspace, TakesHistograms


class PagedWorkspace(PagedRows[PageWorkspace]):
    """The totals are searched in a workspace of one unused row, in which every place is a column
    of its own. That takes each pair's built member for its `node`. Where the sibling was built,
    the two are passed swapped, and then change slots.
    """

    def __init__(self, backend: Trainer, task: PagedTask) -> None:
        layout, problem = task.layout, task.problem
        # A page only holds a histogram until it has been added.
        affordable = min(problem.n_slots, POOL_BYTES // layout.histogram_bytes)
        self._page_slots = n_slots = max(1, affordable // max(1, len(task.pages.rows)))
        super().__init__(
            task,
            lambda bins, of_page: backend.workspace(bins, replace(of_page, n_slots=n_slots)),
        )
        places = np.arange(layout.n_places + 1)
        unbundled = layout.arranged(places[:-1], places)
        columns, sparse_bins, one_row = without_rows(unbundled, problem)
        bins = backend.adopt_bins(unbundled, columns, sparse_bins)
        totals = backend.workspace(bins, replace(one_row, max_nodes=problem.n_outputs + 1))
        self._totals, self._layout = cast(TakesHistograms, totals), layout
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

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        totals = np.zeros((len(sibling_pairs), self._n_chosen_bins, 2), np.int64)
        built, slots = self._lighter.alone(sibling_pairs), sibling_pairs["slot"]
        built["slot"] %= self._page_slots
        for _, part in self._visit(self._take_routes()):
            for start in range(0, len(built), self._page_slots):
                chunk = built[start : start + self._page_slots]
                part.build_histograms(chunk)
                histograms = part.read_histograms(np.arange(len(chunk)))
                totals[start : start + len(chunk)] += histograms[:, self._chosen_bins]
        self._holds_sibling[slots] = built["node"] != sibling_pairs["node"]
        self._totals.write_histograms(self._real_slots[slots], self._collective.sum(totals))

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
        self._lighter.note_splits(sibling_pairs, splits)
        return splits

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        return self._totals.tally_splits(self._translate(sibling_pairs)[0], rules)
