"""One round on the emulator: what it asks of the device, and the bytes that its kernels need."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any
from unittest import mock

import numpy as np

from bench.libraries import Settings, our_params
from bench.tables import Shape, generate
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.resident import WHOLE_PART
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import GROWING_NODE, NONE, SPLIT
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.params import parse_params
from gbdt_gpu.training.fit import fit
from tests.emulator.device import EmulatedDevice

DEPTH = 8
H100_MEMORY_BYTES = 80 << 30
MULTIPROCESSORS = 132  # of an H100
# Counted apart from that kernel's reads, since they do not grow with the rows.
STORES = "build_and_search, its stores"
_BIN, _ROW_NUMBER, _PAIR, _SCORE, _SECTOR = 16, 4, 8, 8, 32


@dataclass(frozen=True)
class Work:
    """The size of one round. `built` and `divided` count rows, as multiples of the table's."""

    rows: int
    outputs: int
    columns: int
    features: int
    bins: int
    pairs: int  # of siblings that are searched
    last_pairs: int  # those of them at the last depth, whose histograms are not stored
    shared_pairs: int  # those whose rows several blocks share, and whose slots are cleared first
    built: float
    divided: float
    # 1; or up to 2, in a round whose gradients need another scale than the last round's.
    gradient_passes: float = 1.0

    def needed_bytes(self) -> dict[str, float]:
        """What each kernel must read and write, were memory reached byte by byte."""
        rows, outputs = self.rows, self.outputs
        nodes, norms = outputs + 2 * self.pairs, 2 * _SCORE * (outputs > 1)
        gradients = _SCORE * (outputs + 1) + norms + outputs * (_PAIR + _ROW_NUMBER)
        return {
            "compute_gradients": rows * gradients * self.gradient_passes,
            "build_and_search": rows * self.built * (_ROW_NUMBER + _PAIR + self.columns)
            + self.pairs * self.bins * _BIN,
            STORES: (nodes - 2 * self.last_pairs) * self.bins * _BIN
            + nodes * self.features * SPLIT.itemsize,
            "choose_splits": nodes * (self.features * (_SCORE + 4) + 2 * GROWING_NODE.itemsize),
            "divide_nodes": rows * self.divided * (2 * _ROW_NUMBER + 1)
            + 2 * nodes * GROWING_NODE.itemsize
            + self.shared_pairs * self.bins * _BIN,
            "update_scores": rows
            * (min(self.columns, DEPTH * outputs) + 2 * _SCORE * outputs + norms),
        }

    def at_size(self, rows: int, times_as_wide: float) -> "Work":
        """The same round on a larger table, whose trees are full."""
        wider = {
            name: round(getattr(self, name) * times_as_wide)
            for name in ("columns", "features", "bins")
        }
        last_pairs = self.outputs * 2 ** (DEPTH - 2)
        pairs = 2 * last_pairs - self.outputs
        by_depth = (np.full(self.outputs << depth, rows >> depth) for depth in range(DEPTH - 1))
        shared = sum(_n_shared(sizes, wider["columns"], MULTIPROCESSORS) for sizes in by_depth)
        return replace(
            self, rows=rows, pairs=pairs, last_pairs=last_pairs, shared_pairs=shared, **wider
        )


def _n_shared(parent_rows: np.ndarray, n_columns: int, multiprocessors: int) -> int:
    """Of one depth's divided nodes, by the rule in kernels/divide.cu."""
    share = WHOLE_PART * -(-n_columns // 32) / multiprocessors
    return int((parent_rows > np.clip(parent_rows.sum() * share, 4096, 65_536)).sum())


def _work(layout: BinLayout, trees: tuple[np.ndarray, ...], multiprocessors: int) -> Work:
    n_rows, by_depth = int(trees[0]["rows"][0]), [np.zeros(1, np.int64) for _ in trees]
    built, divided, pairs, shared = len(trees) * n_rows, 0, 0, 0
    for _ in range(DEPTH - 1):
        lefts = [tree["left"][at_depth] for tree, at_depth in zip(trees, by_depth, strict=True)]
        children = [left[left != NONE, None] + np.arange(2) for left in lefts]
        rows = np.concatenate([t["rows"][nodes] for t, nodes in zip(trees, children, strict=True)])
        by_depth = [nodes.ravel() for nodes in children]
        built += int(rows.min(axis=1).sum())
        divided += int(rows.sum())
        pairs += len(rows)
        shared += _n_shared(rows.sum(axis=1), layout.n_columns, multiprocessors)
    return Work(
        rows=n_rows,
        outputs=len(trees),
        columns=layout.n_columns,
        features=layout.n_places,
        bins=layout.n_bins,
        pairs=pairs,
        last_pairs=len(rows),
        shared_pairs=shared,
        built=built / n_rows,
        divided=divided / n_rows,
    )


def waste(counts: Counter[Any], work: Work) -> dict[str, float]:
    """The bytes of the sectors that each kernel touches, for each byte that it needs."""
    needs = work.needed_bytes()
    sectors = {
        name: counts[name, "sectors read"] + counts[name, "sectors changed"] for name in needs
    }
    sectors[STORES] = counts["build_and_search", "sectors changed"]
    sectors["build_and_search"] -= sectors[STORES]
    return {name: _SECTOR * sectors[name] / need for name, need in needs.items() if need}


def count_round(shape: Shape, constant: bool = False) -> tuple[Counter[Any], Work]:
    """The second round of depth 8 on a generated table, with an H100's memory."""
    X, y, _, _ = generate(shape)
    settings = Settings(rounds=2, classes=shape.classes)
    params = our_params(settings) | {"verbose": 0, "enable_bundle": not constant}
    device, data, probes = EmulatedDevice(1), RawData.read(X * (not constant), y), []
    backend = CudaBackend(Gpu(0, device))
    download = device.download

    def download_and_probe(*arguments: Any) -> None:
        """A round ends with its one download."""
        download(*arguments)
        probes.append(device.counts.copy())

    with (
        mock.patch("tests.emulator.device.MEMORY_BYTES", H100_MEMORY_BYTES),
        mock.patch.object(device, "download", download_and_probe),
    ):
        ensemble = fit(params, data, backend=backend).ensemble
    counts = probes[-1] - probes[-2]
    if not constant and not counts["build_and_search", "sectors read"]:
        raise RuntimeError(f"{shape} did not grow in the device's node table")
    layout, trees = data.binned(backend, parse_params(params)).table.layout, ensemble.trees
    work = _work(layout, trees[len(trees) // 2 :], device.properties.multiprocessors)
    stored = _SECTOR * counts["compute_gradients", "sectors changed"]
    passes = round(stored / (work.rows * (_PAIR + _ROW_NUMBER))) / work.outputs
    return counts, replace(work, gradient_passes=passes)
