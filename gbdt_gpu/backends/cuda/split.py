"""Launches kernels/split.cu and levels.cu."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda import programs
from gbdt_gpu.backends.cuda.histogram import Histograms
from gbdt_gpu.backends.cuda.launching import Kernel
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu, Scratch
from gbdt_gpu.backends.records import BARRED, RULE, SPLIT

_WARP = 32


def warp_each(kernel: Kernel, count: int) -> tuple[int, int]:
    return -(-count * _WARP // kernel.threads), 1


class RuleLines(NamedTuple):
    """A RULE for each place: a line for each member of each sibling_pair, or one for all if `stride` is
    0. Without `rules`, all are FREE.
    """

    rules: DeviceArray | None
    stride: int


class Batch(NamedTuple):
    sibling_pairs: DeviceArray
    # If only the device knows how many of them count.
    n_on_device: DeviceArray | None
    rules: RuleLines

    @property
    def arguments(self) -> tuple[DeviceArray, int, DeviceArray | None]:
        return self.sibling_pairs, self.sibling_pairs.size, self.n_on_device


def _cells(held: Histograms) -> tuple[object, ...]:
    layout, places = held.layout, held.places
    return layout.n_places, places.offsets, places.features, layout.n_cells, held.pool


def scan_features(
    gpu: Gpu,
    held: Histograms,
    batch: Batch,
    spans: DeviceArray,
    tally: DeviceArray | None,
    candidates: DeviceArray | None,
) -> None:
    kernel = gpu.kernel(programs.split(), "scan_features")
    grid = warp_each(kernel, batch.sibling_pairs.size * held.layout.n_places)
    kernel(grid, *batch.arguments, spans, *batch.rules, *_cells(held), tally, candidates)


def scan_levels(
    gpu: Gpu,
    held: Histograms,
    batch: Batch,
    tally: DeviceArray | None,
    candidates: DeviceArray | None,
) -> None:
    kernel = gpu.kernel(programs.levels(), "scan_levels")
    grid = 2 * batch.sibling_pairs.size * held.layout.n_places, 1
    kernel(grid, *batch.arguments, *batch.rules, *_cells(held), tally, candidates)


class SplitSearch:
    """For sibling_pairs that come from the host."""

    def __init__(
        self, gpu: Gpu, histograms: Histograms, spans: DeviceArray, n_slots: int, n_places: int
    ) -> None:
        """`n_places` is the whole table's, of which a round may choose more than the last did."""
        self._gpu = gpu
        self._histograms = histograms
        self._spans = spans
        self._pick = gpu.kernel(programs.split(), "pick_splits")
        self._candidates = gpu.empty(2 * n_slots * n_places, SPLIT)
        self._rules = gpu.empty(self._candidates.size, RULE)
        self._splits = gpu.empty(2 * n_slots, SPLIT)
        self._tally = Scratch(gpu, 0, np.uint64)

    def _scan_features(
        self, sibling_pairs: DeviceArray, rules: np.ndarray | None, tally: DeviceArray | None
    ) -> DeviceArray:
        held, count = self._histograms, sibling_pairs.size
        n_places = held.layout.n_places
        candidates = self._candidates.part(0, 2 * count * n_places)
        uploaded = None if rules is None else self._gpu.upload(rules, self._rules)
        batch = Batch(sibling_pairs, None, RuleLines(uploaded, stride=n_places))
        scan_features(self._gpu, held, batch, self._spans, tally, candidates)
        if rules is not None and rules.max() > BARRED:
            scan_levels(self._gpu, held, batch, tally, candidates)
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
        tally = self._gpu.zero(self._tally.take(2 * n_outputs * self._histograms.layout.n_cells))
        self._scan_features(sibling_pairs, rules, tally)
        return self._gpu.download(tally).view(np.int64).reshape(n_outputs, -1, 2)
