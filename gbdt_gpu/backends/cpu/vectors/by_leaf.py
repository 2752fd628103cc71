"""Loops over values shaped (outputs, rows), for trees that have a vector in each leaf."""

import numpy as np

from gbdt_gpu.backends.cpu.elementwise import MAGNITUDE_BITS
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range

# So many rows' sums, terms or leaves stay in the first cache while all outputs pass.
_BLOCK = 2048
# The rows that `add_trees` turns round at once.
_TURNED_ROWS = 32


@jit
def project(call: SharedCall, values: np.ndarray, factors: np.ndarray, sums: np.ndarray) -> None:
    """`sums` begins as zeros."""
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, len(sums))
    for low in range(start, stop, _BLOCK):
        block = sums[low : min(low + _BLOCK, stop)]
        for output in range(len(factors)):
            line, factor = values[output, low : low + len(block)], factors[output]
            for i in range(len(block)):
                block[i] += line[i] * factor


@jit
def find_largest(
    call: SharedCall, values: np.ndarray, weights: np.ndarray, largest: np.ndarray
) -> None:
    """The bits of each worker's largest magnitude in each output. Empty `weights` are all 1."""
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, values.shape[1])
    weights = weights[start:stop]
    for output in range(len(values)):
        line, bits = values[output, start:stop], np.int64(0)
        for i in range(len(line)):
            term = line[i] * weights[i] if len(weights) else line[i]
            bits = np.maximum(bits, np.float64(term).view(np.int64) & MAGNITUDE_BITS)
        largest[call.worker, output] = bits


@allocating
def add_up(
    call: SharedCall,
    values: np.ndarray,
    weights: np.ndarray,
    leaves: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Each worker adds to `sums[worker]`. Terms are rounded in a loop that can be vectorised."""
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, len(leaves))
    numbers, terms = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.int64)
    for low in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - low)
        block_weights = weights[low : low + count]
        for i in range(count):
            numbers[i] = np.int64(leaves[low + i])
        for output in range(len(scales)):
            line, scale = values[output, low : low + count], scales[output]
            for i in range(count):
                term = line[i] * block_weights[i] if len(weights) else line[i]
                terms[i] = np.int64(np.rint(term * scale))
            of_output = sums[call.worker, output]
            for i in range(count):
                of_output[numbers[i]] += terms[i]


@allocating
def add_tree(call: SharedCall, scores: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> None:
    """One output after another. `values` is shaped (outputs, leaves)."""
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, len(leaves))
    numbers = np.empty(_BLOCK, np.uint32)
    for low in range(start, stop, _BLOCK):
        count = min(_BLOCK, stop - low)
        for i in range(count):
            numbers[i] = np.int64(leaves[low + i])
        for output in range(len(scores)):
            line, of_output = scores[output, low : low + count], values[output]
            for i in range(count):
                line[i] += of_output[numbers[i]]


@allocating
def add_trees(call: SharedCall, scores: np.ndarray, leaves: np.ndarray, values: np.ndarray) -> None:
    """With each row's scores side by side, so that a whole leaf is added at once.

    `leaves` is shaped (trees, rows), and `values` (leaves, outputs).
    """
    if dispatch(call, this_call()):
        return
    (start, stop), n_outputs = worker_range(call, scores.shape[1]), len(scores)
    by_row = np.empty((_TURNED_ROWS, n_outputs))
    for low in range(start, stop, _TURNED_ROWS):
        count = min(_TURNED_ROWS, stop - low)
        for output in range(n_outputs):
            for i in range(count):
                by_row[i, output] = scores[output, unsigned(low + i)]
        for tree in range(len(leaves)):
            for i in range(count):
                leaf = unsigned(np.int64(leaves[tree, unsigned(low + i)]))
                for output in range(n_outputs):
                    by_row[i, output] += values[leaf, output]
        for output in range(n_outputs):
            for i in range(count):
                scores[output, unsigned(low + i)] = by_row[i, output]
