"""The NumPy backend and its workspace."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.host import HostBackend, HostWorkspace
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import (
    DIGIT_BITS,
    FREE,
    NONE,
    ROW_BITS,
    SPLIT,
    Forest,
    Problem,
    RowChoice,
)
from gbdt_gpu.backends.reference import (
    binning,
    gradients,
    histogram,
    partition,
    predict,
    shapley,
    split,
)
from gbdt_gpu.backends.reference.impurity import ReferenceImpurity
from gbdt_gpu.backends.reference.vectors import ReferenceVectors
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.formulas.losses import Loss
from gbdt_gpu.formulas.random import derive


class ReferenceWorkspace(HostWorkspace):
    def __init__(self, bins: binning.Bins, problem: Problem) -> None:
        self._bins = self._chosen = bins
        self._ranks = np.zeros(1, np.int64)  # the same for all rows, until `rank_rows`
        self._numbers = np.arange(problem.n_rows)
        self._problem = problem
        self._scores = np.repeat(problem.base_scores[:, None], problem.n_rows, axis=1)
        self._input = self._scores  # of the loss's formula
        self._gradients = np.ones((problem.n_channels, problem.n_rows, 2), np.int32)
        self._rows: dict[int, np.ndarray] = {}
        self._histograms: dict[int, np.ndarray] = {}

    def set_derivatives(self, gradients: np.ndarray, hessians: np.ndarray) -> None:
        self._input = gradients.reshape(self._scores.shape)
        self._problem = replace(self._problem, labels=hessians.reshape(self._scores.shape))

    def measure_gradients(self) -> np.ndarray:
        return gradients.measure(gradients.derivatives(self._problem, self._input))

    def quantise_gradients(self, scales: np.ndarray) -> None:
        pairs = gradients.derivatives(self._problem, self._input)
        self._gradients[: len(pairs)] = gradients.quantise(pairs, scales)
        self._rows.clear()
        self._rows |= dict.fromkeys(range(len(pairs)), np.arange(pairs.shape[1]))

    def number_rows(self, numbers: np.ndarray) -> None:
        self._numbers = numbers.astype(np.int64)

    def rank_rows(self, shifts: np.ndarray) -> None:
        magnitudes = np.abs(self._gradients[: len(self._scores), :, 0].astype(np.int64))
        sizes = (magnitudes >> shifts[:, None]).sum(axis=0)
        self._ranks = sizes << ROW_BITS | ((1 << ROW_BITS) - 1 - self._numbers)

    def count_digits(self, prefix: int, shift: int) -> np.ndarray:
        matching = self._ranks[self._ranks >> (shift + DIGIT_BITS) == prefix]
        return np.bincount((matching >> shift) % (1 << DIGIT_BITS), minlength=1 << DIGIT_BITS)

    def choose_rows(self, choice: RowChoice) -> None:
        pairs, top = self._gradients[: len(self._scores)], self._ranks >= choice.cutoff
        drawn = ~top & (derive(choice.key, self._numbers) >> 11 < choice.limit)
        pairs[:, drawn] = np.rint(pairs[:, drawn] * choice.factor)
        self._rows |= dict.fromkeys(self._rows, np.flatnonzero(top | drawn))

    def choose_columns(self, columns: np.ndarray) -> None:
        bins = self._bins
        self._chosen = binning.Bins(bins.layout.only(columns), bins.columns[columns], bins.sparse)

    def partition(self, routes: np.ndarray) -> None:
        for index, route in enumerate(routes):
            rows = self._rows.pop(route["node"])
            reached = partition.step(self._bins, routes, index, rows)
            for child in (route["left"], route["left"] + 1):
                self._rows[child] = rows[reached == child]

    def _builds_sibling(self, pair: np.void) -> bool:
        node, sibling = pair["node"], pair["sibling"]
        return sibling not in (NONE, node) and len(self._rows[sibling]) < len(self._rows[node])

    def build_histograms(self, sibling_pairs: np.ndarray) -> None:
        for pair in sibling_pairs:
            rows = self._rows[pair["sibling" if self._builds_sibling(pair) else "node"]]
            self._histograms[pair["slot"]] = histogram.build_histogram(
                self._chosen, self._gradients[pair["channel"]], rows
            )

    def _search(self, pair: np.void, member: int, rules: np.ndarray | None) -> split.NodeSearch:
        layout, pool = self._chosen.layout, self._histograms
        return split.NodeSearch(
            layout=layout,
            pair=pair,
            member=member,
            histogram=pool[pair["sibling_slot" if member else "slot"]],
            counts=None if pair["count_slot"] == NONE else pool[pair["count_slot"]][:, 0],
            rules=np.full(layout.n_places, FREE) if rules is None else rules[member],
        )

    def subtract_histograms(self, sibling_pairs: np.ndarray) -> None:
        pool = self._histograms
        for pair in sibling_pairs[sibling_pairs["sibling"] != NONE]:
            slot, other = pair["slot"], pair["sibling_slot"]
            pool[other] = pool[other] - pool[slot]
            if self._builds_sibling(pair):
                pool[slot], pool[other] = pool[other], pool[slot]

    def find_splits(self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None) -> np.ndarray:
        self.subtract_histograms(sibling_pairs)
        splits = np.zeros((len(sibling_pairs), 2), SPLIT)
        for index, pair in enumerate(sibling_pairs):
            for member in range(1 + (pair["sibling"] != NONE)):
                search = self._search(pair, member, None if rules is None else rules[index])
                splits[index, member] = split.best_split(search)
        return splits

    def tally_splits(
        self, sibling_pairs: np.ndarray, rules: np.ndarray | None = None
    ) -> np.ndarray:
        tally = np.zeros((len(self._scores), self._chosen.layout.n_bins, 2), np.int64)
        for index, pair in enumerate(sibling_pairs):
            search = self._search(pair, 0, None if rules is None else rules[index])
            tally[pair["channel"]] += split.tally(search)
        return tally

    @np.errstate(over="ignore", invalid="ignore")
    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        counts = np.zeros(len(routes), np.int64)
        for output, scores in enumerate(self._scores):
            leaves = partition.find_leaves(self._bins, routes, output)
            scores += values[leaves]
            counts += np.bincount(leaves, minlength=len(routes))
        return counts

    def add_to_scores(self, routes: np.ndarray, values: np.ndarray) -> None:
        self.update_scores(routes, values)

    def values_by_row(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        leaves = [partition.find_leaves(self._bins, routes, k) for k in range(len(self._scores))]
        return values[np.ravel(leaves)] + 0.0

    def impurity(self) -> ReferenceImpurity:
        return ReferenceImpurity(self._bins, self._problem, self._gradients, self._rows)

    def wait(self) -> None:
        """Nothing is put off."""

    def read_histograms(self, slots: np.ndarray) -> np.ndarray:
        return np.array([self._histograms[slot] for slot in slots])

    def write_histograms(self, slots: np.ndarray, histograms: np.ndarray) -> None:
        self._histograms.update(zip(slots.tolist(), histograms, strict=True))


class ReferenceBackend(HostBackend):
    name = description = "numpy"
    vectors = ReferenceVectors()
    bin_table = staticmethod(binning.bin_table)
    contributions = staticmethod(shapley.contributions)

    def bin_bytes(self, layout: BinLayout) -> int:
        return layout.n_columns * layout.bin_type.itemsize

    def counts_by_itself(self, layout: BinLayout) -> bool:
        return False

    def adopt_bins(
        self, layout: BinLayout, columns: np.ndarray, sparse: SparseBins
    ) -> binning.Bins:
        return binning.Bins(layout, columns, sparse)

    def workspace(self, bins: binning.Bins, problem: Problem) -> ReferenceWorkspace:
        return ReferenceWorkspace(bins, problem)

    def hold(self, table: AnyTable) -> predict.HeldTable:
        return predict.HeldTable(table)

    def predict(
        self, table: AnyTable, forest: Forest, loss: Loss | None, start: np.ndarray | None = None
    ) -> np.ndarray:
        scores = forest.start(table.shape[0]) if start is None else start
        self.hold(table).add(forest, scores)
        return scores if loss is None else gradients.respond(loss, scores)
