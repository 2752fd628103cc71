"""What the kernels of vector leaves touch in a round, on the emulator."""

from collections import Counter
from typing import Any

import numpy as np

from bench.budget.sheet import Sheet
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.training.fit import fit
from tests.emulator.device import EmulatedDevice

_VALUE, _SECTOR = 8, 32
# Each kernel's launches in a round of softmax; and the bytes of the sectors that it may touch, for
# each byte of the rows' values. A row's leaf is read once for each output, mostly from the cache.
# So is its leaf's value, of which each of a warp's leaves has a sector to itself.
LIMITS = {
    "project": (2, 1.2),
    "largest_by_output": (2, 1.1),
    "sum_by_leaf": (3, 2.3),
    "add_by_leaf": (1, 5.0),
}


# In a whole round of depth 6, however many the outputs.
ROUND, ROUND_LIMITS = "The whole round: launches; syncs", (40, 6)


def count_round(n_rows: int, n_classes: int) -> Counter[Any]:
    X = np.random.default_rng(0).normal(size=(n_rows, 8))
    params = {"objective": "softmax", "multi_strategy": "multi_output_tree", "verbose": 0}
    device, probes = EmulatedDevice(1), []
    fit(
        params | {"n_estimators": 2},
        RawData.read(X, np.arange(n_rows) % n_classes),
        callbacks=[lambda _: probes.append(device.counts.copy())],
        backend=CudaBackend(Gpu(0, device)),
    )
    return probes[1] - probes[0]  # type: ignore[no-any-return]


def figures(n_rows: int, n_classes: int) -> dict[str, tuple[int, float]]:
    """By kernel, as in LIMITS; and last the whole round's launches and syncs."""
    counts, found = count_round(n_rows, n_classes), {}
    for kernel, (launches, _) in LIMITS.items():
        sectors = counts[kernel, "sectors read"] + counts[kernel, "sectors changed"]
        n_values = min(launches, 2) * n_rows * n_classes  # a third launch only counts the rows
        found[kernel] = counts[kernel], _SECTOR * sectors / (_VALUE * n_values)
    return found | {ROUND: (counts["launch"], counts["sync"])}


def table(sheet: Sheet) -> None:
    by_classes = {n_classes: figures(4000, n_classes) for n_classes in (10, 100)}
    rows = []
    for name, limits in (LIMITS | {ROUND: ROUND_LIMITS}).items():
        counted = (np.round(found[name], 2).tolist() for found in by_classes.values())
        cells = ("; ".join(map(sheet.most, pair, limits)) for pair in counted)
        rows.append([name, "; ".join(map(str, limits)), *cells])
    heads = "Kernel", "Limits", *(f"{n_classes} classes" for n_classes in by_classes)
    sheet.table("Vector leaves: launches; and bytes touched for each byte of values", heads, rows)
