"""One round on the emulator: what it asks of the device, and the bytes that its kernels need."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bench.libraries import Settings, our_params
from bench.tables import Shape, generate
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.running import fit
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NONE, SPLIT
from gbdt_gpu.boosting.callbacks import as_callbacks
from gbdt_gpu.params import parse_params
from tests.emulator.device import EmulatedDevice

DEPTH = 8
# Counted apart from that kernel's reads, since it does not grow with the rows.
FLUSH = "build_histograms, its flushes"
_CELL, _ROW_NUMBER, _PAIR, _SCORE = 16, 4, 8, 8


@dataclass(frozen=True)
class Work:
    """The size of one round. `built` and `divided` count rows, as multiples of the table's."""

    rows: int
    outputs: int
    columns: int
    places: int
    cells: int
    bundled_cells: int
    pairs: int  # of siblings that are searched
    built: float
    divided: float

    def needed_bytes(self) -> dict[str, float]:
        """What each kernel must read and write, were memory reached byte by byte."""
        rows, outputs = self.rows, self.outputs
        families, nodes = outputs + self.pairs, outputs + 2 * self.pairs
        norms = 2 * _SCORE * (outputs > 1)
        gradients = rows * (_SCORE * (outputs + 1) + norms)
        return {
            "measure_gradients": gradients,
            "quantise_gradients": gradients + rows * outputs * (_PAIR + _ROW_NUMBER),
            "clear_histograms": families * self.cells * _CELL,
            "build_histograms": rows * self.built * (_ROW_NUMBER + _PAIR + self.columns),
            FLUSH: families * self.cells * _CELL,
            "restore_bundles": families * self.bundled_cells * _CELL * 4 / 3,
            "scan_features": (nodes + self.pairs) * self.cells * _CELL
            + nodes * self.places * SPLIT.itemsize,
            "pick_splits": nodes * (self.places * (_SCORE + 4) + 2 * SPLIT.itemsize),
            "partition_rows": rows * self.divided * (2 * _ROW_NUMBER + 1),
            "update_scores": rows
            * (min(self.columns, DEPTH * outputs) + 2 * _SCORE * outputs + norms),
        }

    def at_size(self, rows: int, times_as_wide: float) -> "Work":
        """The same round on a larger table, whose trees are full."""
        wider = {
            name: round(getattr(self, name) * times_as_wide)
            for name in ("columns", "places", "cells")
        }
        return replace(self, rows=rows, pairs=self.outputs * (2 ** (DEPTH - 1) - 1), **wider)  # type: ignore[arg-type]


def _work(layout: BinLayout, trees: tuple[np.ndarray, ...]) -> Work:
    n_rows = int(trees[0]["rows"][0])
    built, divided, pairs = len(trees) * n_rows, 0, 0
    for tree in trees:
        level = np.zeros(1, np.int64)
        for _ in range(DEPTH - 1):
            left = tree["left"][level]
            level = left[left != NONE, None] + np.arange(2)
            rows, level = tree["rows"][level], level.ravel()
            built += int(rows.min(axis=1).sum())
            divided += int(rows.sum())
            pairs += len(rows)
    bundled_cells = int(layout.sizes[layout.bundled].sum())
    sizes = layout.n_columns, layout.n_places, layout.n_cells, bundled_cells
    return Work(n_rows, len(trees), *sizes, pairs, built / n_rows, divided / n_rows)


class Rounds:
    """Two rounds of depth 8 on a generated table. The second is the one that counts."""

    def __init__(self, shape: Shape, constant: bool = False) -> None:
        X, y, _, _ = generate(shape)
        self._data = Dataset(X * (not constant), y)
        chosen = our_params(Settings(rounds=2, classes=shape.classes)) | {
            "enable_bundle": not constant
        }
        self._params = parse_params(chosen)

    def run(self, device: Any, probe: Any) -> tuple[Any, Any, Work]:
        """What `probe` gives before the second round and after it, and that round's size."""
        backend, probes = CudaBackend(Gpu(0, device)), []
        self._data._cached = None
        ensemble = fit(
            backend, self._params, self._data, None, as_callbacks(lambda _: probes.append(probe()))
        )
        layout = self._data._binned(backend, self._params)[1].layout
        return probes[0], probes[1], _work(layout, ensemble.trees[len(ensemble.base_scores) :])


class Recorder(EmulatedDevice):  # type: ignore[misc]
    """The card with an H100's shared memory. It keeps what it sends to the host."""

    def __init__(self) -> None:
        super().__init__(1)
        self.downloads: list[bytes] = []

    def download(self, target: np.ndarray, source: Any) -> None:
        super().download(target, source)
        self.downloads.append(target.tobytes())


def waste(counts: Counter[Any], work: Work) -> dict[str, float]:
    """The bytes of the sectors that each kernel touches, for each byte that it needs."""
    needs = work.needed_bytes()
    sectors = {
        name: counts[name, "sectors read"] + counts[name, "sectors changed"] for name in needs
    }
    sectors[FLUSH] = counts["build_histograms", "sectors changed"]
    sectors["build_histograms"] -= sectors[FLUSH]
    return {name: 32 * sectors[name] / need for name, need in needs.items() if need}


def count_leafwise(shape: Shape, least_rows: int, rounds: int = 4) -> Counter[Any]:
    """All rounds of 255 leaves but the first. A batch is the roots, or a partition."""
    params = our_params(Settings(rounds, 255, shape.classes)) | {"min_child_samples": least_rows}
    device, probes = EmulatedDevice(1), []
    backend, data = CudaBackend(Gpu(0, device)), Dataset(*generate(shape)[:2])
    fit(
        backend,
        parse_params(params),
        data,
        None,
        as_callbacks(lambda _: probes.append(device.counts.copy())),
    )
    counts: Counter[Any] = probes[-1] - probes[0]
    counts["round"] = rounds - 1
    counts["batch"] = counts["round"] + counts["partition_rows"]
    return counts


def count_round(rounds: Rounds) -> tuple[Counter[Any], Work, list[bytes]]:
    device = Recorder()
    before, after, work = rounds.run(device, device.counts.copy)
    return after - before, work, device.downloads
