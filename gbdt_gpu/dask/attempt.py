"""One try at a fit, with one task on each worker that has some of its rows."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from gbdt_gpu.dask import links, worker
from gbdt_gpu.ensemble.checkpoints import Checkpoint

# In seconds: how often the client looks, and how long it waits for workers that are to stop.
_POLL, _GRACE = 0.2, 30.0
# A block's set, which is None for training, and its number there.
BlockKey = tuple[str | None, int]


def _assigned(client: Any, blocks: Mapping[BlockKey, Any]) -> dict[str, list[BlockKey]]:
    """Each block stays where it is, once it has been computed, or computed again."""
    from distributed import wait

    while True:
        try:
            wait(list(blocks.values()))
        except CancelledError as error:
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
    """`reached` follows the workers. After `run`, it is finished, or there is an `interruption`."""

    def __init__(self, client: Any, order: worker.Order, kept: Checkpoint | None) -> None:
        self._client, self._order, self._name = client, order, f"gbdt_gpu-{uuid.uuid4().hex}"
        self.reached, self.interruption = kept, ""
        self.outcomes: list[worker.Outcome] = []
        self._addresses: list[str] = []
        self._tasks: list[Any] = []

    def _start(self, blocks: Mapping[BlockKey, Any]) -> None:
        client, by_worker = self._client, _assigned(self._client, blocks)
        self._addresses = addresses = list(by_worker)
        client.run(links.open_mailbox, self._name, addresses, workers=addresses, on_error="ignore")
        for rank, (address, keys) in enumerate(by_worker.items()):
            # Dask would take these arguments apart and rebuild them, if it saw them.
            call = partial(worker.work, self._name, addresses, self._order, self.reached, keys)
            futures = [blocks[key] for key in keys]
            task = client.submit(call, futures, key=f"{self._name}-{rank}", workers=[address])
            self._tasks.append(task)

    def _fetch(self) -> None:
        known, first = self.reached.ensemble if self.reached else None, self._addresses[:1]
        n_known = len(known.trees) if known else 0
        news = self._client.run(
            worker.report, self._name, rank=0, n_known=n_known, workers=first, on_error="ignore"
        )
        if latest := news.get(first[0]):
            new = latest.ensemble
            if known and new.grown is None:
                vectors = new.leaf_vectors and (known.leaf_vectors or ()) + new.leaf_vectors
                new = replace(new, trees=known.trees + new.trees, leaf_vectors=vectors)
            self.reached = replace(latest, ensemble=new)

    def _gone(self) -> list[str]:
        present = self._client.nthreads()
        return [address for address in self._addresses if address not in present]

    def _ends(self, patience: float) -> bool:
        from distributed import wait

        with suppress(TimeoutError):
            wait(self._tasks, patience, "FIRST_COMPLETED")
        return any(task.done() for task in self._tasks) or bool(self._gone())

    def _call_off(self) -> None:
        gone = self._gone()
        if present := [address for address in self._addresses if address not in gone]:
            self._client.run(
                links.call_off, self._name, self._addresses, workers=present, on_error="ignore"
            )

    def _collect(self) -> None:
        """Those that are left hand in their last round. An error of their own is raised."""
        deadline = time.monotonic() + _GRACE
        tasks = dict(zip(self._addresses, self._tasks, strict=True))
        while True:
            gone = self._gone()
            for address, task in tasks.items():
                if task.status == "error" and address not in gone:
                    error = task.exception().with_traceback(task.traceback())
                    error.add_note(f"on the Dask worker {address}")
                    raise error
            left = [task for address, task in tasks.items() if address not in gone]
            if all(task.done() for task in left) or time.monotonic() > deadline:
                break
            time.sleep(_POLL / 10)
        for task in left:
            with suppress(TimeoutError, OSError):  # its worker has gone too
                self.outcomes += [task.result(_GRACE)] if task.status == "finished" else []
        handed_in = [outcome.reached for outcome in self.outcomes]
        self.reached = max([self.reached, *handed_in], key=_progress)
        reasons = [f"the worker {address} has gone" for address in gone]
        reasons += sorted(outcome.interruption for outcome in self.outcomes if outcome.interruption)
        self.interruption = reasons[0] if reasons else "its tasks were cancelled"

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
                patience = max(_POLL, 10 * (time.monotonic() - start))
            self._call_off()
            self._collect()
        finally:
            for task in self._tasks:  # which a traceback would keep, and so keep running
                task.release()
