"""Launches kernels/edges.cu."""

import numpy as np

from gbdt_gpu.backends.cuda import pages, programs
from gbdt_gpu.backends.cuda.foreign import DeviceTable, picked
from gbdt_gpu.backends.cuda.pages import Selection, copied_in_turn
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.protocol import SampleCuts
from gbdt_gpu.backends.records import NARROW_BIN
from gbdt_gpu.backends.tables import Table

# Features are sorted in groups, whose working arrays are freed before the table is binned. Those
# take about what binning will (strays, a page, a byte for each value), and at most this.
MOST_WORK_BYTES = 512 << 20
_LEAST_WORK_BYTES = 8 << 20
_WORD_BITS = 32


def _group_size(gpu: Gpu, table: Table, feature_bytes: int, memory_budget: float) -> int:
    n_rows, n_features = table.shape
    table_bytes = n_rows * n_features * table.dtype.itemsize
    page_bytes = 0 if isinstance(table, DeviceTable) else min(table_bytes, pages.PAGE_BYTES)
    for_binning = _LEAST_WORK_BYTES + page_bytes + n_rows * n_features
    most = min(for_binning, MOST_WORK_BYTES, memory_budget, gpu.free_bytes() / 2)
    return min(n_features, max(1, int(most // feature_bytes)))


def cut_sample(
    gpu: Gpu,
    table: Table,
    rows: slice | np.ndarray,
    weights: np.ndarray | None,
    limits: np.ndarray,
    memory_budget: float,
    threads: int,
) -> SampleCuts:
    n_features, program = table.shape[1], programs.for_values("edges", table.dtype)
    gpu.expected["value"] = table.dtype
    binning = programs.for_values("binning", table.dtype, bin_type=NARROW_BIN)
    gpu.compile([program, programs.gather(table.dtype, table.dtype), binning])
    sort, cut = gpu.kernel(program, "sort_sample"), gpu.kernel(program, "cut_sample")
    n_rows = len(picked(rows, table.shape[0]))
    n_words, max_numbers = -(-n_rows // _WORD_BITS), min(int(limits.max()), n_rows)
    filled_bits = gpu.empty(n_features * n_words, np.uint32)
    # Three counts for each feature, and then each feature's distinct values or thresholds.
    report = gpu.zeros(n_features * (3 + max_numbers), np.int64)
    counts, numbers = report[: 3 * n_features], report[3 * n_features :].view(np.float64)
    bin_limits = gpu.upload(limits.astype(np.int64))
    row_weights = None if weights is None else gpu.upload(weights.astype(np.uint32))

    value_bytes = 2 * table.dtype.itemsize + 8 + 8 * (weights is not None)
    size = _group_size(gpu, table, n_rows * value_bytes, memory_budget)
    values, spare = (gpu.empty(size * n_rows, table.dtype) for _ in range(2))
    running = gpu.empty(size * n_rows, np.int64)
    sorted_weights, spare_weights = (
        None if weights is None else gpu.empty(size * n_rows, np.uint32) for _ in range(2)
    )
    groups = [
        Selection(rows, slice(first, min(first + size, n_features)), by_column=True)
        for first in range(0, n_features, size)
    ]
    for selection in copied_in_turn(gpu, table, groups, values, threads):
        first = selection.columns.start
        grid = selection.columns.stop - first, 1
        group = {
            "n_rows": n_rows,
            "values": values,
            "weights": sorted_weights,
            "filled_bits": filled_bits[first * n_words :],
        }
        sort(
            grid,
            **group,
            blank=float(table.blank),
            row_weights=row_weights,
            spare=spare,
            spare_weights=spare_weights,
        )
        cut(
            grid,
            **group,
            limits=bin_limits[first:],
            distinct=spare,
            running=running,
            max_numbers=max_numbers,
            numbers=numbers[first * max_numbers :],
            counts=counts[3 * first :],
        )

    def filled_rows(feature: int) -> np.ndarray:
        words = gpu.download(filled_bits.part(feature * n_words, n_words))
        return np.flatnonzero(np.unpackbits(words.view(np.uint8), bitorder="little").view(bool))

    host = gpu.download(report)
    filled, n_distinct, n_numbers = host[: 3 * n_features].reshape(-1, 3).T
    by_feature = host[3 * n_features :].view(np.float64).reshape(n_features, max_numbers)
    in_use = np.arange(max_numbers) < n_numbers[:, None]
    return SampleCuts(filled, n_distinct, n_numbers, by_feature[in_use], filled_rows)
