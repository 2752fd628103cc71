"""One try at a fit, with one task on each worker that has some of its rows."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gbdt_gpu.dask import links, worker
from gbdt_gpu.dask.partitions import Bound
from gbdt_gpu.ensemble.checkpoints import Checkpoint

# In seconds: how often the client looks, and how long it waits for workers that are to stop.
_POLL, _GRACE = 0.2, 30.0
Place = tuple[str | None, int]


def _assigned(client: Any, blocks: Mapping[Place, Any]) -> dict[str, list[Place]]:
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
    found: dict[str, list[Place]] = {}
    loads: Counter[str] = Counter()
    for place, future in blocks.items():
        address = min(holders[future.key], key=loads.__getitem__)
        found.setdefault(address, []).append(place)
        loads[address] += 1
    return found


def _furthest(reached: Sequence[Checkpoint | None]) -> Checkpoint | None:
    known = [each for each in reached if each]
    return max(known, key=lambda each: (each.is_finished, len(each.rates)), default=None)


class Attempt:
    """`reached` follows the workers. After `run`, it is finished, or there is an `interruption`."""

    def __init__(self, client: Any, order: worker.Order, kept: Checkpoint | None) -> None:
        self._client, self._order, self._name = client, order, f"gbdt_gpu-{uuid.uuid4().hex}"
        self.reached, self.interruption = kept, ""
        self.outcomes: list[worker.Outcome] = []
        self._addresses: list[str] = []
        self._tasks: list[Any] = []

    def _start(self, blocks: Mapping[Place, Any]) -> None:
        client, places = self._client, _assigned(self._client, blocks)
        self._addresses = addresses = list(places)
        client.run(links.open_mailbox, self._name, addresses, workers=addresses, on_error="ignore")
        for rank, (address, own) in enumerate(places.items()):
            call = Bound(worker.work, self._name, addresses, self._order, self.reached, own)
            where = {"key": f"{self._name}-{rank}", "workers": [address]}
            self._tasks.append(client.submit(call, *(blocks[place] for place in own), **where))

    def _fetch(self) -> None:
        known, first = self.reached.ensemble.trees if self.reached else (), self._addresses[:1]
        asked = self._name, 0, len(known)
        news = self._client.run(worker.report, *asked, workers=first, on_error="ignore")
        if own := news.get(first[0]):
            trees = (known if own.ensemble.grown is None else ()) + own.ensemble.trees
            self.reached = replace(own, ensemble=replace(own.ensemble, trees=trees))

    def _gone(self) -> list[str]:
        present = self._client.nthreads()
        return [address for address in self._addresses if address not in present]

    def _ends(self, patience: float) -> bool:
        from distributed import wait

        with suppress(TimeoutError):
            wait(self._tasks, patience, "FIRST_COMPLETED")
        return any(task.done() for task in self._tasks) or bool(self._gone())

    def _call_off(self) -> None:
        gone, fit = self._gone(), (self._name, self._addresses)
        if present := [each for each in self._addresses if each not in gone]:
            self._client.run(links.call_off, *fit, workers=present, on_error="ignore")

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
        self.reached = _furthest([self.reached, *(each.reached for each in self.outcomes)])
        reasons = [f"the worker {address} has gone" for address in gone]
        reasons += sorted(each.interruption for each in self.outcomes if each.interruption)
        self.interruption = reasons[0] if reasons else "its tasks were cancelled"

    def run(self, blocks: Mapping[Place, Any], watch: Callable[[Checkpoint | None], None]) -> None:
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
