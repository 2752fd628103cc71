"""Launches kernels/split.cu and categories.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.histogram import Histograms, batch_arguments
from gbdt_gpu.backends.cuda.launching import Arguments, Kernel, Launch
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.records import BARRED, ONE_CATEGORY, RULE, SPLIT

_WARP = 32


def grid_of_warps(kernel: Kernel, n_warps: int) -> tuple[int, int]:
    return -(-n_warps * _WARP // kernel.threads), 1


def bind_scan(gpu: Gpu, arguments: Arguments, categories: bool = False) -> list[Launch]:
    """To search each feature of a batch's histograms in the pool, with `categories` if it has any.

    `arguments` are those of `scan_features` in kernels/split.cu.
    """
    n_features = arguments["n_sibling_pairs"] * arguments["n_places"]
    kernel = gpu.kernel(programs.with_gains("split"), "scan_features")
    launches = [kernel.bind(grid_of_warps(kernel, n_features), **arguments)]
    if categories:
        kernel = gpu.kernel(programs.with_gains("categories"), "scan_categories")
        launches.append(kernel.bind((2 * n_features, 1), **arguments))
    return launches


class SplitSearch:
    """Searches sibling pairs that come from the host."""

    def __init__(
        self, gpu: Gpu, histograms: Histograms, spans: DeviceArray, n_slots: int, n_places: int
    ) -> None:
        """`n_places` is the whole table's, of which a round may choose more than the last did."""
        self._gpu = gpu
        self._histograms = histograms
        self._spans = spans
        self._pick = gpu.kernel(programs.with_gains("split"), "pick_splits")
        self._candidates = gpu.empty(2 * n_slots * n_places, SPLIT)
        self._rules = gpu.empty(self._candidates.size, RULE)
        self._splits = gpu.empty(2 * n_slots, SPLIT)
        self._tally = Scratch(gpu, 0, np.uint64)

    def _scan_features(
        self, sibling_pairs: DeviceArray, rules: np.ndarray | None, tally: DeviceArray | None
    ) -> DeviceArray:
        n_places = self._histograms.layout.n_places
        candidates = self._candidates.part(0, 2 * sibling_pairs.size * n_places)
        arguments = batch_arguments(sibling_pairs) | self._histograms.arguments
        arguments |= {
            "spans": self._spans,
            "rules": None if rules is None else self._gpu.upload(rules, self._rules),
            "rule_stride": n_places,
            "tally": tally,
            "candidates": candidates,
        }
        categories = rules is not None and rules.max() >= ONE_CATEGORY
        for launch in bind_scan(self._gpu, arguments, categories):
            launch()
        return candidates

    def subtract(self, sibling_pairs: DeviceArray) -> None:
        barred = np.full((sibling_pairs.size, 2, self._histograms.layout.n_places), BARRED, RULE)
        self._scan_features(sibling_pairs, barred, None)

    def find(self, sibling_pairs: DeviceArray, rules: np.ndarray | None) -> np.ndarray:
        count, n_places = sibling_pairs.size, self._histograms.layout.n_places
        candidates = self._scan_features(sibling_pairs, rules, None)
        splits = self._splits.part(0, 2 * count)
        self._pick((2 * count, 1), sibling_pairs, n_places, candidates, splits)
        return self._gpu.download(splits).reshape(count, 2)

    def tally(
        self, sibling_pairs: DeviceArray, rules: np.ndarray | None, n_outputs: int
    ) -> np.ndarray:
        tally = self._gpu.zero(self._tally.take(2 * n_outputs * self._histograms.layout.n_bins))
        self._scan_features(sibling_pairs, rules, tally)
        return self._gpu.download(tally).view(np.int64).reshape(n_outputs, -1, 2)
