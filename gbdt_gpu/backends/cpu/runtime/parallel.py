"""Sharing one compiled call among the threads of a pool, without the GIL or a wait for one to wake.

A small tree is dozens of steps, each shorter than a thread takes to wake. So between steps, the
pool's helper threads stay in compiled code for a while, and each polls a mailbox. A function that
is to be shared takes a `SharedCall` first, returns nothing, and begins with

    if dispatch(call, this_call()):
        return

There the calling thread posts the call to each mailbox, and the function runs again once for each
worker, with that worker's number in `call.worker`. The caller is worker 0. It also takes back what
no helper has begun, so one that sleeps or lacks a core delays nobody.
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

# The worker's number in a call that is yet to be dispatched.
CALLER = -1
# The words of a mailbox, which has two cache lines to itself. Mailbox 0 only counts the calls'
# beginnings and ends, so its STATE is odd during one.
STATE, ENTRY, FRAME, AWAKE = range(4)
MAILBOX_WORDS = 16
_IDLE, _POSTED, _TAKEN, _FAILED = range(4)
# A helper sleeps after so many idle polls, about a millisecond; it offers up its core after each.
_HELPER_POLLS = 1500
# While a call is under way it waits far longer, since the next may follow at once, from compiled
# code that cannot wake it.
_POLLS_DURING_CALL = 500_000
# The caller keeps its core for so many polls, since its helpers should be about to finish.
_CALLER_POLLS = 20_000

_INT, _LONG = ir.IntType(32), ir.IntType(64)
_ENTRY = ir.FunctionType(_INT, [_LONG, _LONG])


class SharedCall(NamedTuple):
    """A call that is shared among threads, as one of its workers sees it."""

    worker: int
    n_workers: int
    mailboxes: np.ndarray


@inline
def among(call: SharedCall, n_workers: int) -> SharedCall:
    """From a call that is yet to be dispatched, one for at most so many of its workers."""
    n_workers = max(1, min(n_workers, call.n_workers))
    return SharedCall(CALLER if n_workers > 1 else 0, n_workers, call.mailboxes)


@inline
def worker_range(call: SharedCall, count: int) -> tuple[int, int]:
    """The start and stop of this worker's even share of `range(count)`."""
    return count * call.worker // call.n_workers, count * (call.worker + 1) // call.n_workers


@inline
def worker_runs(call: SharedCall, borders: np.ndarray) -> range:
    """The runs between `borders` that begin within this worker's share of their elements."""
    start, stop = worker_range(call, borders[-1] + 1)
    return range(np.searchsorted(borders[:-1], start), np.searchsorted(borders[:-1], stop))


@intrinsic
def this_call(_: Any) -> Any:
    """An entry point and the saved arguments, with which to repeat the calling function."""

    def generate(context: Any, builder: Any, signature: Any, _: Any) -> Any:
        function = builder.function
        # Numba passes pointers for the result and an exception first, and then `call.worker`.
        outputs, others = function.args[:2], function.args[3:]
        frame = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, others))
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("entry"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        stored = inner.load(inner.inttoptr(entry.args[0], frame.type))
        arguments = [inner.bitcast(inner.alloca(_LONG), output.type) for output in outputs]
        arguments += [entry.args[1], *(inner.extract_value(stored, i) for i in range(len(others)))]
        inner.ret(inner.call(function, arguments, attrs=["noinline"]))
        addresses = [builder.ptrtoint(value, _LONG) for value in (entry, frame)]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(), generate


@intrinsic
def _run_as_worker(_: Any, entry: Any, frame: Any, worker: Any) -> Any:
    """Repeat `this_call`, and say whether it raised, which only a failed allocation does."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        code = builder.call(builder.inttoptr(arguments[0], _ENTRY.as_pointer()), arguments[1:])
        return builder.icmp_signed(">", code, _INT(0))

    return types.boolean(types.int64, types.int64, types.int64), generate


@intrinsic
def _read_state(_: Any, mailbox: Any) -> Any:
    """A mailbox's STATE. All that was written before it is then visible too."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        state = context.make_array(mailbox)(context, builder, arguments[0]).data
        return builder.load_atomic(state, "acquire", 8)

    return types.int64(mailbox), generate


@intrinsic
def _compare_and_set(_: Any, mailbox: Any, old: Any, new: Any) -> Any:
    """Atomically set a mailbox's STATE to `new` if it is `old`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, old, new = arguments
        state = context.make_array(mailbox)(context, builder, array).data
        return builder.extract_value(builder.cmpxchg(state, old, new, "seq_cst"), 1)

    return types.boolean(mailbox, types.int64, types.int64), generate


@intrinsic
def _wait(_: Any, offer_core: Any) -> Any:
    """Pause between two polls. With `offer_core`, let another thread run meanwhile."""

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
def dispatch(call: SharedCall, target: tuple[int, int]) -> bool:
    """Have every worker make the call, and return True; but in a worker, just return False."""
    if call.worker != CALLER:
        return False
    mailboxes, (entry, frame) = call.mailboxes, target
    for worker in range(1, call.n_workers):
        mailboxes[worker, ENTRY], mailboxes[worker, FRAME] = entry, frame
        _compare_and_set(mailboxes[worker], _IDLE, _POSTED)
    mailboxes[0, STATE] += 1
    failed = _run_as_worker(entry, frame, 0)
    for worker in range(1, call.n_workers):
        if _compare_and_set(mailboxes[worker], _POSTED, _IDLE):
            failed |= _run_as_worker(entry, frame, worker)
    for worker in range(1, call.n_workers):
        polls = 0
        while _read_state(mailboxes[worker]) == _TAKEN:
            polls += 1
            _wait(polls > _CALLER_POLLS)
        if _read_state(mailboxes[worker]) == _FAILED:
            failed |= _compare_and_set(mailboxes[worker], _FAILED, _IDLE)
    mailboxes[0, STATE] += 1
    if failed:
        raise MemoryError("a thread ran out of memory")
    return True


@jit
def serve(mailboxes: np.ndarray, worker: int) -> None:
    """A helper's loop: make the calls that come to its mailbox, until none has for a while."""
    mailbox, calls, polls = mailboxes[worker], _read_state(mailboxes[0]), 0
    while polls < (_POLLS_DURING_CALL if calls % 2 else _HELPER_POLLS):
        if _read_state(mailbox) == _POSTED and _compare_and_set(mailbox, _POSTED, _TAKEN):
            failed = _run_as_worker(mailbox[ENTRY], mailbox[FRAME], worker)
            _compare_and_set(mailbox, _TAKEN, _FAILED if failed else _IDLE)
        _wait(True)
        seen, calls = calls, _read_state(mailboxes[0])
        polls = polls + 1 if seen == calls else 0
    mailbox[AWAKE] = 0
