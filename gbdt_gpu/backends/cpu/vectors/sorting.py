"""Loops over runs of elements: sorting, ties and sums. Each takes its runs' int64 `borders`."""

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_runs
from gbdt_gpu.backends.vectors import RUNNING_BLOCK

_INSERTION_SORT_SIZE = 16


@inline
def _insertion_sort(keys: np.ndarray, order: np.ndarray) -> None:
    for i in range(1, len(order)):
        index, position = order[i], i
        key = keys[unsigned(index)]
        while position > 0 and keys[unsigned(order[unsigned(position - 1)])] > key:
            order[unsigned(position)] = order[unsigned(position - 1)]
            position -= 1
        order[unsigned(position)] = index


@inline
def _merge(keys: np.ndarray, order: np.ndarray, middle: int, spare: np.ndarray) -> None:
    for i in range(middle):
        spare[i] = order[i]
    left, right = 0, middle
    while left < middle and right < len(order):
        one, other = spare[unsigned(left)], order[unsigned(right)]
        from_right = keys[unsigned(other)] < keys[unsigned(one)]
        order[unsigned(left + right - middle)] = other if from_right else one
        right += from_right
        left += not from_right
    for i in range(left, middle):
        order[i + right - middle] = spare[i]


@allocating
def sort_runs(
    call: SharedCall, keys: np.ndarray, borders: np.ndarray, longest: int, out: np.ndarray
) -> None:
    """A stable argsort within each run: insertion sorts of short stretches, and then merges."""
    if dispatch(call, this_call()):
        return
    scratch, spare = np.empty(longest, np.int64), np.empty(longest, np.int64)
    for run in worker_runs(call, borders):
        begin, size = borders[run], borders[run + 1] - borders[run]
        order, width = scratch[:size], _INSERTION_SORT_SIZE
        for i in range(size):
            order[i] = begin + i
        for low in range(0, size, width):
            _insertion_sort(keys, order[low : low + width])
        while width < size:
            for low in range(0, size - width, 2 * width):
                _merge(keys, order[low : low + 2 * width], width, spare)
            width *= 2
        for i in range(size):
            out[begin + i] = order[i]


@jit
def find_ties(keys: np.ndarray, borders: np.ndarray, first: np.ndarray, stop: np.ndarray) -> None:
    """For each sorted key, where the keys that equal it start and stop within its run."""
    for run in range(len(borders) - 1):
        begin, end = borders[run], borders[run + 1]
        low, high = begin, end
        for i in range(begin, end):
            low = low if keys[i] == keys[low] else i
            first[i] = low
        for i in range(end - 1, begin - 1, -1):
            high = high if keys[i] == keys[high - 1] else i + 1
            stop[i] = high


@jit
def sum_runs(values: np.ndarray, borders: np.ndarray, out: np.ndarray) -> None:
    for run in range(len(borders) - 1):
        total = 0.0
        for value in values[borders[run] : borders[run + 1]]:
            total += value
        out[run] = total


@jit
def sum_within_blocks(values: np.ndarray, out: np.ndarray, totals: np.ndarray) -> None:
    """Running sums that start again in each block, so that every backend adds in one order."""
    for block in range(len(totals)):
        span = slice(block * RUNNING_BLOCK, (block + 1) * RUNNING_BLOCK)
        block_values, sums = values[span], out[span]
        sums[0] = total = block_values[0]
        for i in range(1, len(block_values)):
            total += block_values[i]
            sums[i] = total
        totals[block] = total


@jit
def add_to_blocks(before: np.ndarray, out: np.ndarray) -> None:
    """Add to each block's running sums the total of the blocks before it."""
    for i in range(len(out)):
        out[i] += before[unsigned(i // RUNNING_BLOCK)]
