"""Sums among the GPUs of a fit's workers, by NCCL's all-reduce on each one's own stream.

Integer sums are exact in any order, so the model is that of one process. NCCL needs every rank to
make the same calls in the same order, which holds because all grow the same trees. It has no time
limit of its own, so a thread watches the queued sums, and aborts those that cannot finish.
"""

import os
import socket
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import BrokenOffError, Collective, TimedOutError
from gbdt_gpu.backends.cuda import driver
from gbdt_gpu.backends.cuda.errors import first_line
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.extras import advice

# In seconds: how often the queued sums are looked at, and how long NCCL may take to start.
POLL, START_LIMIT = 0.2, 60.0
# Within so many polls, a worker hears that another has given up.
_POLLS_FOR_NEWS = 10
# CuPy raises a KeyError for a status that is newer than its own list, such as NCCL's time-out.
_NCCL_ERRORS = RuntimeError, KeyError
_TYPES = {np.dtype(np.int64): "NCCL_INT64", np.dtype(np.uint32): "NCCL_UINT32"}
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
# Containers may have the same name, and the same numbers for their processes.
_INTERPRETER = uuid.uuid4().hex


class Communicator:
    """This worker's end of NCCL. It is a `DeviceSums`."""

    def __init__(
        self, gpu: Gpu, nccl: Any, handle: Any, collective: Collective, limit: float
    ) -> None:
        """A sum that makes no progress for `limit` seconds is given up."""
        self._gpu, self._nccl, self._handle = gpu, nccl, handle
        self._collective, self.limit = collective, limit
        self._failure: BrokenOffError | None = None
        # For each unfinished sum, the mark that follows it on the stream, once it is queued.
        self._marks: deque[list[Any]] = deque()
        self._calling, self._is_closed = threading.Lock(), threading.Event()
        self._watchdog = threading.Thread(target=self._watch, name="gbdt_gpu", daemon=True)
        self._watchdog.start()

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def sum(self, integers: DeviceArray) -> None:
        nccl, device, address = self._nccl, self._gpu.device, integers.address
        dtype = getattr(nccl, _TYPES[integers.dtype])
        mark: list[Any] = []
        with self._calling, device.selected():
            self.check()
            self._marks.append(mark)  # the call itself may wait for the other ranks
            try:
                self._handle.allReduce(
                    address, address, integers.size, dtype, nccl.NCCL_SUM, device.stream_address()
                )
            except _NCCL_ERRORS as error:
                self._failure = self._failure or _failed(error)
                raise self._failure from error
            mark.append(device.mark())

    def _has_progressed(self) -> bool:
        marks, device = self._marks, self._gpu.device
        is_idle = not marks
        while marks and marks[0] and device.has_passed(marks[0][0]):
            marks.popleft()
            is_idle = True
        return is_idle

    def _watch(self) -> None:
        since = time.monotonic()
        while not self._is_closed.wait(POLL):
            try:
                self.check()
                self._collective.check()
                self._handle.check_async_error()
                if self._has_progressed():
                    since = time.monotonic()
                elif time.monotonic() - since > self.limit:
                    raise TimedOutError(f"an all-reduce has not ended in {self.limit:g} s")
                continue
            except BrokenOffError as error:
                self._failure = error
            except _NCCL_ERRORS as error:
                self._failure = _failed(error)
            # Only now that `check` raises: the queued sums will end, with wrong results.
            self._abort()
            return

    def _abort(self) -> None:
        """A call that is stuck inside NCCL has no other way out, and so is not waited for."""
        is_free = self._calling.acquire(timeout=1)
        try:
            with suppress(RuntimeError), self._gpu.device.selected():
                self._handle.abort()
        finally:
            if is_free:
                self._calling.release()

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """All workers enter this together. Within it, this is the collective's `on_device`."""
        self._collective.on_device = self
        try:
            yield
        except BrokenOffError:
            raise
        except Exception:
            # It may come from the wrong sums that another worker's abort has left here.
            self._watchdog.join(_POLLS_FOR_NEWS * POLL)
            self.check()
            raise
        finally:
            self._collective.on_device = None
        # A round that was queued ahead may still be running, and an abort would cut it short.
        self._gpu.wait()
        with suppress(BrokenOffError):
            self._collective.gather(None)

    def close(self) -> None:
        self._is_closed.set()
        self._watchdog.join()
        self._failure = self._failure or BrokenOffError("the fit has ended")
        # `destroy` may wait for the other ranks, for ever if one has gone. This frees as much.
        self._abort()


def _described(error: Exception) -> str:
    return f"status {error}" if isinstance(error, KeyError) else first_line(error)


def _failed(error: Exception) -> BrokenOffError:
    return BrokenOffError(f"NCCL has failed ({_described(error)})")


def _could_not_start(error: Exception) -> str:
    return f"NCCL could not start ({_described(error)})"


class Seat(NamedTuple):
    """Where a worker computes."""

    machine: str
    process: str
    card: str
    # Why it cannot use NCCL, if it cannot.
    obstacle: str | None


def machine_and_process() -> tuple[str, str]:
    """Containers on one machine have their own names, but share its boot."""
    machine = _BOOT_ID.read_text() if _BOOT_ID.exists() else socket.gethostname()
    return machine, f"{_INTERPRETER} {os.getpid()}"


def _obstacle(seats: list[Seat], may_cross_machines: bool) -> str | None:
    if obstacles := [seat.obstacle for seat in seats if seat.obstacle]:
        return obstacles[0]
    if len({(seat.machine, seat.card) for seat in seats}) < len(seats):
        return "two workers share a GPU"
    if len({(seat.machine, seat.process) for seat in seats}) < len(seats):
        return "two workers share a process"
    if not may_cross_machines and len({seat.machine for seat in seats}) > 1:
        return "the cluster is encrypted, and NCCL's traffic between machines would not be"
    return None


def _in_time(work: Callable[[], Any], collective: Collective) -> Any:
    """NCCL's start cannot be interrupted, so one that is stuck is left behind on its own thread."""
    result: Future[Any] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, name="gbdt_gpu", daemon=True).start()
    deadline = time.monotonic() + START_LIMIT
    try:
        while not wait([result], POLL).done:
            collective.check()
            if time.monotonic() > deadline:
                raise RuntimeError(f"it took over {START_LIMIT:g} s")
    except BaseException:
        result.add_done_callback(lambda late: late.exception() or late.result().abort())
        raise
    return result.result()


def _adds_rightly(gpu: Gpu, communicator: Communicator, collective: Collective) -> bool:
    """With negative numbers, and carries between the halves of 64 bits."""
    is_right = True
    for terms in np.array([-(2**40) - 1, 2**32 - 1], np.int64), np.array([7], np.uint32):
        sums = gpu.upload(terms * (collective.rank + 1))
        communicator.sum(sums)
        is_right &= np.array_equal(gpu.download(sums), terms * sum(range(collective.size + 1)))
        communicator.check()
    return is_right


def start(gpu: Gpu, nccl: Any, collective: Collective, limit: float, held: ExitStack) -> str | None:
    """Set `collective.on_device`, until `held` closes; or give all workers one reason why not."""
    name, failure = None, None
    try:
        name = None if collective.rank else nccl.get_unique_id()
    except _NCCL_ERRORS as error:
        failure = _could_not_start(error)
    name, failure = collective.gather((name, failure))[0]
    if failure:
        return failure

    def open_handle() -> Any:
        with gpu.device.selected():
            return nccl.NcclCommunicator(collective.size, name, collective.rank)

    gpu.device.release_unused()  # NCCL cannot take what the pool has kept from earlier fits
    try:
        handle = _in_time(open_handle, collective)
        communicator = Communicator(gpu, nccl, handle, collective, min(limit, START_LIMIT))
        held.callback(communicator.close)
    except _NCCL_ERRORS as error:
        failure = _could_not_start(error)
    if failure := next(filter(None, collective.gather(failure)), None):
        return failure
    try:
        failure = None if _adds_rightly(gpu, communicator, collective) else "NCCL's sums are wrong"
    except BrokenOffError as error:
        failure = _could_not_start(error)
    if failure := next(filter(None, collective.gather(failure)), None):
        return failure
    communicator.limit = limit
    held.enter_context(communicator.in_use())
    return None


@contextmanager
def summing_on_devices(
    gpu: Gpu | None, collective: Collective, limit: float, *, wanted: bool | None, encrypted: bool
) -> Iterator[str]:
    """Within this, `collective.on_device` is set if NCCL can serve. Yields the choice, in words.

    All workers enter it together, those without a `gpu` too. Only if it is `wanted` does NCCL go
    between the machines of an `encrypted` cluster. `limit` is as in `Communicator`.
    """
    with ExitStack() as held:
        obstacle = nccl = None
        if collective.size == 1:
            obstacle = "there is one worker"
        elif gpu is None:
            obstacle = "not every worker has a GPU"
        elif wanted is False:
            obstacle = "NCCL is switched off"
        elif (nccl := gpu.device.load_nccl()) is None:
            obstacle = advice(driver.suitable_extra() or "cuda13", "NCCL")
        elif gpu.all_reducing.acquire(blocking=False):
            held.callback(gpu.all_reducing.release)
        else:  # two fits could queue their sums in another order on each card
            obstacle = "another fit is using NCCL on the same GPU"
        seat = Seat(*machine_and_process(), gpu.properties.address if gpu else "", obstacle)
        obstacle = _obstacle(collective.gather(seat), may_cross_machines=wanted or not encrypted)
        if gpu and not obstacle:
            obstacle = start(gpu, nccl, collective, limit, held)
        if obstacle:
            held.close()
        yield f"Dask's connections, since {obstacle}" if obstacle else "NCCL"
