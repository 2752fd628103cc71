"""Sharing a compiled call among threads, without the GIL and without waiting for one to wake.

A small tree is dozens of steps, each shorter than a thread takes to wake. So between steps, helpers
stay in compiled code for a while, and watch a box each. A function that takes a `Team` first, and
returns nothing, begins with

    if lead(team, this_call()):
        return

There the caller posts the call to each box, and every worker makes it again with its own number.
The caller takes back what no helper has begun, so one that sleeps or lacks a core delays nobody.
"""

import os
import platform
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit

LEADER = -1
# The words of a box, which has two cache lines to itself. Box 0 has only a count of calls.
STATE, ENTRY, FRAME, AWAKE = range(4)
BOX_WORDS = 16
_IDLE, _POSTED, _TAKEN, _FAILED = range(4)
# A helper sleeps after so many idle looks, about a millisecond; it offers up its core after each.
_HELPER_LOOKS = 1500
# The leader keeps its core for so many looks, since its helpers should be about to finish.
_LEADER_LOOKS = 20_000

_INT, _LONG = ir.IntType(32), ir.IntType(64)
_ENTRY = ir.FunctionType(_INT, [_LONG, _LONG])


class Team(NamedTuple):
    worker: int
    size: int
    boxes: np.ndarray


@inline
def part(team: Team, count: int) -> tuple[int, int]:
    """Where the worker's even share of some things starts and stops."""
    return count * team.worker // team.size, count * (team.worker + 1) // team.size


@inline
def runs_of(team: Team, borders: np.ndarray) -> range:
    """The runs that begin within the worker's share of their elements."""
    start, stop = part(team, borders[-1] + 1)
    return range(_runs_before(borders, start), _runs_before(borders, stop))


@inline
def _runs_before(borders: np.ndarray, element: int) -> int:
    low, high = 0, len(borders) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if borders[middle] < element else (low, middle)
    return low


@intrinsic
def this_call(_: Any) -> Any:
    """An entry and a frame, by which `_call` repeats the calling function with another worker."""

    def generate(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        function = builder.function
        # Numba puts places for the result and for an exception first, and flattens the Team.
        places, others = function.args[:2], function.args[3:]
        frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, others))
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        stored = inner.load(inner.inttoptr(entry.args[0], frame.type))
        arguments = [inner.bitcast(inner.alloca(_LONG), place.type) for place in places]
        arguments += [entry.args[1], *(inner.extract_value(stored, i) for i in range(len(others)))]
        inner.ret(inner.call(function, arguments, attrs=["noinline"]))
        addresses = [builder.ptrtoint(each, _LONG) for each in (entry, frame)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(), generate


@intrinsic
def _call(_: Any, entry: Any, frame: Any, worker: Any) -> Any:
    """Whether the call raised, which only a failed allocation does."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = builder.call(builder.inttoptr(arguments[0], _ENTRY.as_pointer()), arguments[1:])
        return builder.icmp_signed(">", code, _INT(0))

    return types.boolean(types.int64, types.int64, types.int64), generate


@intrinsic
def _read(_: Any, box: Any) -> Any:
    """A box's STATE, and with it all that was written before that."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        state = context.make_array(box)(context, builder, arguments[0]).data
        return builder.load_atomic(state, "acquire", 8)

    return types.int64(box), generate


@intrinsic
def _change(_: Any, box: Any, old: Any, new: Any) -> Any:
    """Atomically set a box's STATE to `new` if it is `old`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        state = context.make_array(box)(context, builder, arguments[0]).data
        return builder.extract_value(builder.cmpxchg(state, *arguments[1:], "seq_cst"), 1)

    return types.boolean(box, types.int64, types.int64), generate


@intrinsic
def _wait(_: Any, offer_core: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def call(name: str, result: Any) -> None:
            kind = ir.FunctionType(result, [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

        if platform.machine().lower() in ("x86_64", "amd64"):
            call("llvm.x86.sse2.pause", ir.VoidType())
        with builder.if_then(arguments[0]):
            call("SwitchToThread" if os.name == "nt" else "sched_yield", _INT)

    return types.void(types.boolean), generate


@internal
def lead(team: Team, call: tuple[int, int]) -> bool:
    """Have every worker make the call, unless this is one of them already."""
    if team.worker != LEADER:
        return False
    boxes, (entry, frame) = team.boxes, call
    for worker in range(1, team.size):
        boxes[worker, ENTRY], boxes[worker, FRAME] = entry, frame
        _change(boxes[worker], _IDLE, _POSTED)
    boxes[0, STATE] += 1
    failed = _call(entry, frame, 0)
    for worker in range(1, team.size):
        if _change(boxes[worker], _POSTED, _IDLE):
            failed |= _call(entry, frame, worker)
    for worker in range(1, team.size):
        looks = 0
        while _read(boxes[worker]) == _TAKEN:
            looks += 1
            _wait(looks > _LEADER_LOOKS)
        failed |= _read(boxes[worker]) == _FAILED and _change(boxes[worker], _FAILED, _IDLE)
    if failed:
        raise MemoryError("a thread ran out of memory")
    return True


@jit
def serve(boxes: np.ndarray, worker: int) -> None:
    """Make the calls that come to a box, until the leader has posted none for a while."""
    box, calls, looks = boxes[worker], _read(boxes[0]), 0
    while looks < _HELPER_LOOKS:
        if _read(box) == _POSTED and _change(box, _POSTED, _TAKEN):
            _change(box, _TAKEN, _FAILED if _call(box[ENTRY], box[FRAME], worker) else _IDLE)
        _wait(True)
        seen, calls = calls, _read(boxes[0])
        looks = looks + 1 if seen == calls else 0
    box[AWAKE] = 0
