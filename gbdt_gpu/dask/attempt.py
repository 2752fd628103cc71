"""One try at a fit, with one task on each worker that has some of its rows."""

import asyncio
import logging
import math
import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent import futures
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gbdt_gpu.dask import links, worker
from gbdt_gpu.dask.worker import BlockKey
from gbdt_gpu.ensemble.checkpoints import Checkpoint

logger = logging.getLogger("gbdt_gpu")

# In seconds: how often the client looks; and how long it waits for workers that are to stop, first
# to hear of it and then to do it.
_POLL, _NOTICE, _GRACE = 0.2, 1.0, 30.0
# Between fetches of the last round, which may have been slow only because a worker was busy.
_LONGEST_PAUSE = 30.0


def _assigned(client: Any, blocks: Mapping[BlockKey, Any]) -> dict[str, list[BlockKey]]:
    """Each block stays where it is, once it has been computed, or computed again."""
    from distributed import wait

    while True:
        try:
            wait(list(blocks.values()))
        except futures.CancelledError as error:
            raise RuntimeError(
                "some partitions are lost, and Dask cannot compute them again; they were "
                "cancelled, or scattered to a worker that has gone"
            ) from error
        for future in blocks.values():
            if future.status in ("error", "cancelled"):
                future.result()  # raises what went wrong
        holders = client.who_has(list(blocks.values()))
        if all(holders.get(future.key) for future in blocks.values()):
            break
        time.sleep(_POLL)
    by_worker: dict[str, list[BlockKey]] = {}
    loads: Counter[str] = Counter()
    for key, future in blocks.items():
        address = min(holders[future.key], key=loads.__getitem__)
        by_worker.setdefault(address, []).append(key)
        loads[address] += 1
    return by_worker


def _progress(reached: Checkpoint | None) -> tuple[bool, int]:
    return (reached.is_finished, len(reached.rates)) if reached else (False, -1)


class Attempt:
    """`reached` follows the workers. After `run`, it is finished, or there is an `interruption`.

    If that is the time limit, `hung` has the workers that kept the others waiting.
    """

    def __init__(self, client: Any, order: worker.Order, kept: Checkpoint | None) -> None:
        self._client, self._order, self._name = client, order, f"gbdt_gpu-{uuid.uuid4().hex}"
        self.reached, self.interruption = kept, ""
        self.hung: list[str] | None = None
        # By the workers' addresses.
        self.outcomes: dict[str, worker.Outcome] = {}
        self._addresses: list[str] = []
        self._tasks: list[Any] = []
        self._transport = ""

    def _run_on(
        self, addresses: Sequence[str], call: Callable[..., Any], gives_up: Callable[[], object]
    ) -> dict[str, Any]:
        """As `client.run`, which would wait for ever on a worker that hangs."""
        client = self._client
        asking = client.run(call, workers=addresses, on_error="ignore", asynchronous=True)
        answers = asyncio.run_coroutine_threadsafe(asking, client.loop.asyncio_loop)
        while not futures.wait([answers], _POLL).done:
            if gives_up():
                return {}
        return dict(answers.result())

    def _start(self, blocks: Mapping[BlockKey, Any]) -> None:
        client, by_worker = self._client, _assigned(self._client, blocks)
        self._addresses = addresses = list(by_worker)
        self._run_on(addresses, partial(links.open_mailbox, self._name, addresses), self._gone)
        for rank, (address, keys) in enumerate(by_worker.items()):
            # Dask would take these arguments apart and rebuild them, if it saw them.
            call = partial(worker.work, self._name, addresses, self._order, self.reached, keys)
            its_blocks = [blocks[key] for key in keys]
            task = client.submit(call, its_blocks, key=f"{self._name}-{rank}", workers=[address])
            self._tasks.append(task)

    def _log_transport(self, transport: str | None) -> None:
        if transport and not self._transport:
            self._transport = transport
            logger.info("gbdt_gpu: the workers add their histograms up by %s", transport)

    def _fetch(self) -> None:
        known, first = self.reached.ensemble if self.reached else None, self._addresses[0]
        if not self._transport:
            ask = partial(worker.transport, self._name)
            self._log_transport(self._run_on([first], ask, self._has_ended).get(first))
        report = partial(worker.report, self._name, 0, n_known=len(known.trees) if known else 0)
        if latest := self._run_on([first], report, self._has_ended).get(first):
            new = latest.ensemble
            if known and new.grown is None:
                vectors = new.leaf_vectors and (known.leaf_vectors or ()) + new.leaf_vectors
                new = replace(new, trees=known.trees + new.trees, leaf_vectors=vectors)
            self.reached = replace(latest, ensemble=new)

    def _gone(self) -> list[str]:
        present = self._client.nthreads()
        return [address for address in self._addresses if address not in present]

    def _has_ended(self) -> bool:
        return any(task.done() for task in self._tasks) or bool(self._gone())

    def _ends(self, patience: float) -> bool:
        """Within that time. A worker's death ends no task, so it is looked for meanwhile."""
        from distributed import wait

        for _ in range(math.ceil(patience / _POLL)):
            with suppress(TimeoutError):
                wait(self._tasks, _POLL, "FIRST_COMPLETED")
            if self._has_ended():
                return True
        return False

    def _call_off(self) -> None:
        gone, deadline = self._gone(), time.monotonic() + _NOTICE
        if present := [address for address in self._addresses if address not in gone]:
            call = partial(links.call_off, self._name, self._addresses)
            self._run_on(present, call, lambda: time.monotonic() > deadline)

    def _take_outcomes(self, gone: Sequence[str]) -> list[str]:
        """Return the workers whose tasks still run. An error of a worker's own is raised."""
        running = []
        for address, task in zip(self._addresses, self._tasks, strict=True):
            if address in gone or address in self.outcomes:
                continue
            if not task.done():
                running.append(address)
            elif task.status == "error":
                error = task.exception().with_traceback(task.traceback())
                error.add_note(f"on the Dask worker {address}")
                raise error
            elif task.status == "finished":
                with suppress(TimeoutError, OSError):  # its worker has gone too
                    self.outcomes[address] = task.result(_GRACE)
        return running

    def _suspects(self) -> list[str] | None:
        """If a worker has timed out, those that are not known to have waited too.

        The one that it waited for may only have been waiting for a third.
        """
        outcomes = self.outcomes
        if not any(outcome.has_timed_out for outcome in outcomes.values()):
            return None
        waited = {address for address, outcome in outcomes.items() if outcome.was_kept_waiting}
        return [address for address in self._addresses if address not in waited]

    def _collect(self) -> None:
        """Those that are left hand in their last round."""
        deadline = time.monotonic() + _GRACE
        while True:
            running, suspects = self._take_outcomes(gone := self._gone()), self._suspects()
            is_found = suspects is not None and len(suspects) == 1
            if not running or is_found or time.monotonic() > deadline:
                break
            time.sleep(_POLL / 10)
        outcomes = self.outcomes.values()
        for outcome in outcomes:  # of a fit that has ended before it was asked
            self._log_transport(outcome.transport)
        self.reached = max([self.reached, *(done.reached for done in outcomes)], key=_progress)
        reasons = [f"the worker {address} has gone" for address in gone]
        reasons += sorted(outcome.interruption for outcome in outcomes if outcome.interruption)
        self.interruption = reasons[0] if reasons else "its tasks were cancelled"
        if suspects is not None and not set(suspects).intersection(gone):
            self.hung = running or suspects

    def run(
        self, blocks: Mapping[BlockKey, Any], watch: Callable[[Checkpoint | None], None]
    ) -> None:
        try:
            self._start(blocks)
            patience = _POLL
            while not self._ends(patience):
                start = time.monotonic()
                self._fetch()
                watch(self.reached)
                patience = min(max(_POLL, 10 * (time.monotonic() - start)), _LONGEST_PAUSE)
            self._call_off()
            self._collect()
        finally:
            for task in self._tasks:  # which a traceback would keep, and so keep running
                task.release()
