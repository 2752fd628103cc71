"""The NumPy backend and its workspace."""

import numpy as np

from gbdt_gpu.backends.protocol import Table
from gbdt_gpu.backends.records import NONE, SPLIT, BinLayout, Forest, Problem
from gbdt_gpu.backends.reference import binning, gradients, histogram, partition, predict, split
from gbdt_gpu.formulas.losses import Loss


class ReferenceWorkspace:
    def __init__(self, bins: binning.Bins, problem: Problem) -> None:
        self._bins = bins
        self._problem = problem
        self._scores = np.repeat(problem.base_scores[:, None], len(problem.labels), axis=1)
        self._gradients = np.ones((problem.n_planes, len(problem.labels), 2), np.int32)
        self._rows: dict[int, np.ndarray] = {}
        self._histograms: dict[int, np.ndarray] = {}

    def measure_gradients(self) -> np.ndarray:
        return np.abs(gradients.derivatives(self._problem, self._scores)).max(axis=1)

    def quantise_gradients(self, scales: np.ndarray) -> None:
        pairs = gradients.derivatives(self._problem, self._scores)
        self._gradients[: len(pairs)] = gradients.quantise(pairs, scales)
        self._rows = dict.fromkeys(range(len(pairs)), np.arange(pairs.shape[1]))

    def partition(self, routes: np.ndarray) -> None:
        for index, route in enumerate(routes):
            rows = self._rows.pop(route["node"])
            reached = partition.step(self._bins, routes, index, rows)
            for child in (route["left"], route["left"] + 1):
                self._rows[child] = rows[reached == child]

    def _builds_sibling(self, family: np.void) -> bool:
        node, sibling = family["node"], family["sibling"]
        return sibling != NONE and len(self._rows[sibling]) < len(self._rows[node])

    def build_histograms(self, families: np.ndarray) -> None:
        for family in families:
            rows = self._rows[family["sibling" if self._builds_sibling(family) else "node"]]
            self._histograms[family["slot"]] = histogram.build_histogram(
                self._bins, self._gradients[family["plane"]], rows
            )

    def find_splits(self, families: np.ndarray) -> np.ndarray:
        layout, pool = self._bins.layout, self._histograms
        splits = np.zeros((len(families), 2), SPLIT)
        for family, found in zip(families, splits, strict=True):
            slot, other = family["slot"], family["sibling_slot"]
            if family["sibling"] != NONE:
                pool[other] = pool[other] - pool[slot]
                if self._builds_sibling(family):
                    pool[slot], pool[other] = pool[other], pool[slot]
                found[1] = split.best_split(layout, pool[other], None, family)
            counts = None if family["count_slot"] == NONE else pool[family["count_slot"]][:, 0]
            found[0] = split.best_split(layout, pool[slot], counts, family)
        return splits

    @np.errstate(over="ignore", invalid="ignore")
    def update_scores(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        counts = np.zeros(len(routes), np.int64)
        for output, scores in enumerate(self._scores):
            leaves = partition.find_leaves(self._bins, routes, output)
            scores += values[leaves]
            counts += np.bincount(leaves, minlength=len(routes))
        return counts

    def read_scores(self) -> np.ndarray:
        return self._scores.copy()

    def read_gradients(self) -> np.ndarray:
        return self._gradients.copy()

    def read_rows(self, node: int) -> np.ndarray:
        return self._rows[node].copy()

    def read_histogram(self, slot: int) -> np.ndarray:
        return self._histograms[slot].copy()


class ReferenceBackend:
    name = description = "numpy"

    def histogram_budget(self) -> int:
        return 1 << 30

    def bin_table(self, table: Table, layout: BinLayout) -> tuple[binning.Bins, np.ndarray]:
        return binning.bin_table(table, layout)

    def workspace(self, bins: binning.Bins, problem: Problem) -> ReferenceWorkspace:
        return ReferenceWorkspace(bins, problem)

    def predict(self, table: Table, forest: Forest, loss: Loss | None) -> np.ndarray:
        scores = predict.raw_scores(table, forest)
        return scores if loss is None else gradients.respond(loss, scores)
