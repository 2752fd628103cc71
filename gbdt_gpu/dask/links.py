"""A `Collective` over the connections that Dask's workers have to each other, TLS included."""

import asyncio
import pickle
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import BrokenOffError, Collective

# How often a worker that waits asks whether it still should, in seconds.
_PATIENCE = 0.2
# An array of this size is sent as it lies, without a copy.
_APART_BYTES = 1 << 16


class Mailbox:
    def __init__(self) -> None:
        self._letters: dict[tuple[int, int], list[Any]] = {}
        self._arrived = threading.Condition()
        self.is_closed = False

    def put(self, step: int, sender: int, frames: list[Any]) -> None:
        with self._arrived:
            self._letters[step, sender] = frames
            self._arrived.notify()

    def take(self, step: int, sender: int) -> list[Any] | None:
        """None if it has not come soon."""
        with self._arrived:
            self._arrived.wait_for(lambda: (step, sender) in self._letters, _PATIENCE)
            return self._letters.pop((step, sender), None)


# By the fit's name and the worker's rank, since several workers may share a process.
_mailboxes: dict[tuple[str, int], Mailbox] = {}


def _deliver(fit: str, rank: int, step: int, sender: int, head: bytes, buffers: list[Any]) -> None:
    if mailbox := _mailboxes.get((fit, rank)):
        mailbox.put(step, sender, [head, *buffers])


def open_mailbox(fit: str, addresses: Sequence[str], dask_worker: Any) -> None:
    """On every worker, before any of them sends."""
    dask_worker.handlers["gbdt_gpu_deliver"] = _deliver
    _mailboxes[fit, addresses.index(dask_worker.address)] = Mailbox()


def close_mailbox(fit: str, rank: int) -> None:
    if mailbox := _mailboxes.pop((fit, rank), None):
        mailbox.is_closed = True


def call_off(fit: str, addresses: Sequence[str], dask_worker: Any) -> None:
    """For the client to run on a worker, whose task then ends with a `BrokenOffError`."""
    close_mailbox(fit, addresses.index(dask_worker.address))


def _frames(value: Any) -> tuple[bytes, list[np.ndarray]]:
    buffers: list[pickle.PickleBuffer] = []

    def stays_in_head(buffer: pickle.PickleBuffer) -> bool:
        if not (is_small := buffer.raw().nbytes < _APART_BYTES):
            buffers.append(buffer)
        return is_small

    head = pickle.dumps(value, 5, buffer_callback=stays_in_head)
    return head, [np.frombuffer(large.raw(), np.uint8) for large in buffers]


class Links(Collective):
    def __init__(
        self, worker: Any, fit: str, addresses: Sequence[str], is_wanted: Callable[[], bool]
    ) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self._worker, self._addresses = worker, addresses
        self._fit, self._is_wanted = fit, is_wanted
        self._mailbox, self._step = _mailboxes.get((fit, self.rank)), 0
        self.bytes_sent = 0

    def check(self) -> Mailbox:
        if self._mailbox is None or self._mailbox.is_closed or not self._is_wanted():
            raise BrokenOffError("the client has called the fit off")
        return self._mailbox

    async def _send(self, letters: dict[int, tuple[bytes, list[np.ndarray]]], step: int) -> None:
        from distributed.protocol import to_serialize

        common = {"fit": self._fit, "step": step, "sender": self.rank}
        await asyncio.gather(
            *(
                self._worker.rpc(self._addresses[rank]).gbdt_gpu_deliver(
                    rank=rank, head=head, buffers=list(map(to_serialize, buffers)), **common
                )
                for rank, (head, buffers) in letters.items()
            )
        )

    def exchange(self, parts: Sequence[Any]) -> list[Any]:
        if self.size == 1:
            return list(parts)
        self._step, received = self._step + 1, list(parts)
        framed = {key: _frames(part) for key, part in {id(part): part for part in parts}.items()}
        letters = {k: framed[id(part)] for k, part in enumerate(parts) if k != self.rank}
        self.bytes_sent += sum(len(head) + sum(map(len, rest)) for head, rest in letters.values())
        loop = self._worker.loop.asyncio_loop
        sent = asyncio.run_coroutine_threadsafe(self._send(letters, self._step), loop)
        try:
            while not wait([sent], _PATIENCE).done:
                self.check()
            sent.result()
        except OSError as error:
            reason = f"{self._worker.address} cannot reach a worker: {error}"
            raise BrokenOffError(reason) from error
        finally:
            sent.cancel()
        for sender in letters:
            while (frames := self.check().take(self._step, sender)) is None:
                pass
            received[sender] = pickle.loads(frames[0], buffers=frames[1:])
        return received
