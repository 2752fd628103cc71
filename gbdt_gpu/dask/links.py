"""A `Collective` over the connections that Dask's workers have to each other, TLS included."""

import asyncio
import math
import pickle
import threading
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import BrokenOffError, Collective, TimedOutError

# How often a worker that waits asks whether it still should, in seconds.
_PATIENCE = 0.2
# An array of this size is sent beside the pickle, so that it is copied only once.
_APART_BYTES = 1 << 16
# A worker that is excused says so this often within the time limit.
_EXCUSES_PER_LIMIT = 4


class Mailbox:
    """A worker's letters, by their senders and by their numbers among those of each."""

    def __init__(self) -> None:
        self._letters: dict[tuple[int, int], list[Any]] = {}
        self._arrived = threading.Condition()
        self.is_closed = False
        # When another worker last said that it is rightly busy.
        self.last_excuse = -math.inf

    def put(self, sender: int, number: int, frames: list[Any]) -> None:
        with self._arrived:
            self._letters[sender, number] = frames
            self._arrived.notify()

    def take(self, sender: int, number: int) -> list[Any] | None:
        """None if it has not come soon."""
        with self._arrived:
            self._arrived.wait_for(lambda: (sender, number) in self._letters, _PATIENCE)
            return self._letters.pop((sender, number), None)


# By the fit's name and the worker's rank, since several workers may share a process.
_mailboxes: dict[tuple[str, int], Mailbox] = {}


def _deliver(fit: str, rank: int, sender: int, number: int, head: bytes, arrays: list[Any]) -> None:
    if mailbox := _mailboxes.get((fit, rank)):
        mailbox.put(sender, number, [head, *arrays])


def _excuse(fit: str, rank: int) -> None:
    if mailbox := _mailboxes.get((fit, rank)):
        mailbox.last_excuse = time.monotonic()


def open_mailbox(fit: str, addresses: Sequence[str], dask_worker: Any) -> None:
    """On every worker, before any of them sends."""
    dask_worker.handlers.update(gbdt_gpu_deliver=_deliver, gbdt_gpu_excuse=_excuse)
    _mailboxes[fit, addresses.index(dask_worker.address)] = Mailbox()


def close_mailbox(fit: str, rank: int) -> None:
    if mailbox := _mailboxes.pop((fit, rank), None):
        mailbox.is_closed = True


def call_off(fit: str, addresses: Sequence[str], dask_worker: Any) -> None:
    """For the client to run on a worker, whose task then ends with a `BrokenOffError`."""
    close_mailbox(fit, addresses.index(dask_worker.address))


def _frames(value: Any) -> tuple[bytes, list[np.ndarray]]:
    """A copy, since the value may have changed by the time it is sent."""
    buffers: list[pickle.PickleBuffer] = []

    def stays_in_head(buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := buffer.raw().nbytes < _APART_BYTES):
            buffers.append(buffer)
        return is_small

    head = pickle.dumps(value, 5, buffer_callback=stays_in_head)
    return head, [np.array(large.raw()) for large in buffers]


class Links(Collective):
    """The task's thread waits for letters, and the worker's event loop sends and delivers them."""

    def __init__(
        self, worker: Any, fit: str, addresses: Sequence[str], is_wanted: Callable[[], bool]
    ) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self._worker, self._addresses = worker, addresses
        self.is_encrypted = worker.address.startswith(("tls:", "wss:"))
        self._fit, self._is_wanted = fit, is_wanted
        self._mailbox = _mailboxes.get((fit, self.rank))
        self._n_sent: Counter[int] = Counter()
        self._n_taken: Counter[int] = Counter()
        self._failure: str | None = None
        # In seconds: the most that it waits for a letter, and how long it waited for the last.
        self._limit: float | None = None
        self.last_wait = 0.0
        self._is_excused = False
        self._excusing: Future[None] | None = None
        self.bytes_sent = 0

    def alone(self) -> "Links":
        """For the first worker, to work without the others until the fit is called off."""
        return Links(self._worker, self._fit, self._addresses[:1], self._is_wanted)

    def check(self) -> Mailbox:
        """Any thread may call this."""
        if self._mailbox is None or self._mailbox.is_closed or not self._is_wanted():
            raise BrokenOffError("the client has called the fit off")
        if self._failure:
            raise BrokenOffError(self._failure)
        return self._mailbox

    def close(self) -> None:
        close_mailbox(self._fit, self.rank)
        if self._excusing:
            self._excusing.cancel()

    def limit_waits(self, seconds: float) -> None:
        """From when all workers have called this, a longer wait is a `TimedOutError`."""
        if self._limit is None:
            self.gather(None)
            self._limit = seconds

    @contextmanager
    def excused(self) -> Iterator[None]:
        """For work that may take any time. The others wait as long as this process lives."""
        if self._limit and not self._excusing:
            self._excusing = self._start(self._send_excuses(self._limit / _EXCUSES_PER_LIMIT))
        self._is_excused = True
        try:
            yield
        finally:
            self._is_excused = False

    def _start(self, coroutine: Coroutine[Any, Any, None]) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._worker.loop.asyncio_loop)

    async def _send_excuses(self, interval: float) -> None:
        while True:
            await asyncio.sleep(interval)
            for rank in range(self.size):
                if self._is_excused and rank != self.rank:
                    self._start(self._send(rank, "gbdt_gpu_excuse"))

    async def _send(self, rank: int, handler: str, **message: Any) -> None:
        address = self._addresses[rank]
        while True:
            try:
                await getattr(self._worker.rpc(address), handler)(
                    fit=self._fit, rank=rank, **message
                )
                return
            except Exception as error:
                # TCP may give up on a worker that hangs before the time limit does.
                may_retry = isinstance(error, OSError) and self._limit is not None
                if not may_retry or self._mailbox is None or self._mailbox.is_closed:
                    self._failure = f"{self._worker.address} cannot reach {address}: {error}"
                    return
            await asyncio.sleep(_PATIENCE)

    def _post(self, rank: int, part: Any) -> None:
        from distributed.protocol import to_serialize

        head, arrays = _frames(part)
        self.bytes_sent += len(head) + sum(map(len, arrays))
        self._n_sent[rank] += 1
        letter = {"head": head, "arrays": list(map(to_serialize, arrays))}
        self._start(
            self._send(
                rank, "gbdt_gpu_deliver", sender=self.rank, number=self._n_sent[rank], **letter
            )
        )

    def _next_from(self, sender: int) -> Any:
        self._n_taken[sender] += 1
        mailbox, start = self.check(), time.monotonic()
        while (frames := mailbox.take(sender, self._n_taken[sender])) is None:
            self.last_wait = time.monotonic() - max(start, mailbox.last_excuse)
            self.check()
            if self._limit is not None and self.last_wait > self._limit:
                raise TimedOutError(
                    f"{self._worker.address} has waited {self._limit:g} s "
                    f"for {self._addresses[sender]}"
                )
        self.last_wait = 0.0
        return pickle.loads(frames[0], buffers=frames[1:])

    def exchange(self, parts: Mapping[int, Any], senders: Iterable[int]) -> list[Any]:
        self.check()
        for rank, part in parts.items():
            self._post(rank, part)
        return [self._next_from(sender) for sender in senders]
