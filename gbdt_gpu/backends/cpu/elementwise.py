"""Loops that take each element of some arrays by itself: formulas, indexing and exact totals."""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gbdt_gpu.backends.cpu.runtime.compiling import jit, unsigned, variant_of
from gbdt_gpu.backends.cpu.runtime.intrinsics import add_pair
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.vectors import LIMB_BITS, Formula

MAGNITUDE_BITS = 2**63 - 1


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [index])


@intrinsic
def _load(_: Any, inputs: Any, index: Any) -> Any:
    """From a tuple of arrays and floats: each array's element, and each float."""
    result = types.UniTuple(types.float64, len(inputs))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            builder.load(_address(context, builder, kind, value, arguments[1]))
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(inputs, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        ]
        return context.make_tuple(builder, result, values)

    return result(inputs, types.int64), generate


@intrinsic
def _store(_: Any, results: Any, index: Any, values: Any) -> Any:
    """Write a float, or each of a tuple, to a tuple of as many arrays."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        arrays = cgutils.unpack_tuple(builder, arguments[0])
        computed = cgutils.unpack_tuple(builder, arguments[2]) if len(arrays) > 1 else arguments[2:]
        for array, value in zip(arrays, computed, strict=True):
            builder.store(value, _address(context, builder, results[0], array, arguments[1]))

    return types.void(results, types.int64, values), generate


@cache
def loop_of(formula: Formula) -> Any:
    """A compiled loop that applies a formula to each element of its inputs."""

    def apply(call: SharedCall, inputs: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        if dispatch(call, this_call()):
            return
        start, stop = worker_range(call, len(results[0]))
        for i in range(start, stop):
            _store(results, i, formula(*_load(inputs, i)))

    return jit(apply, variant_of(formula))


@jit
def take(call: SharedCall, values: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, len(index))
    for i in range(unsigned(start), unsigned(stop)):
        out[i] = values[unsigned(np.int64(index[i]))]


@jit
def scatter(call: SharedCall, values: np.ndarray, index: np.ndarray, out: np.ndarray) -> None:
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, len(index))
    for i in range(unsigned(start), unsigned(stop)):
        out[unsigned(np.int64(index[i]))] = values[i]


@jit
def largest_magnitude(values: np.ndarray) -> np.float64:
    """Compared as integers, magnitudes keep their order, NaN wins, and the loop vectorises."""
    bits, largest = values.view(np.int64), 0
    for i in range(len(bits)):
        largest = max(largest, bits[i] & MAGNITUDE_BITS)
    return np.int64(largest).view(np.float64)


@jit
def add_limbs(
    call: SharedCall, values: np.ndarray, groups: np.ndarray, scale: float, out: np.ndarray
) -> None:
    """Add up each group's scaled values exactly, as a high and a low integer limb.

    Empty `groups` stand for a single group, whose sums stay in registers. Each worker adds to
    `out[worker]`.
    """
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, len(values))
    values, groups, limbs = values[start:stop], groups[start:stop], out[call.worker]
    high = low = np.int64(0)
    for i in range(len(values)):
        term = np.int64(np.rint(values[i] * scale))
        if len(groups):
            add_pair(limbs, np.int64(groups[i]), term >> LIMB_BITS, term & ((1 << LIMB_BITS) - 1))
        else:
            high += term >> LIMB_BITS
            low += term & ((1 << LIMB_BITS) - 1)
    limbs[0, 0] += high
    limbs[0, 1] += low
