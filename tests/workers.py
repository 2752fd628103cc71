"""Workers as threads of the test's own process, which run all that Dask's workers do."""

import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from queue import SimpleQueue

import gbdt_gpu as gg
from gbdt_gpu.backends.collective import BrokenOffError, Collective
from gbdt_gpu.data.distributed import share_of
from gbdt_gpu.training.fit import fit


class _LeftError(BrokenOffError):
    """Another worker has ended, whose error says more."""


class Threads(Collective):
    """`queues[a][b]` has the messages from worker a to worker b."""

    def __init__(self, rank, queues):
        self.rank, self.size, self._queues = rank, len(queues), queues
        # The messages and bytes that it has sent, and the steps in which it has waited.
        self.counts = Counter()

    def exchange(self, parts, senders):
        assert self.rank not in [*parts, *senders]
        for rank, part in parts.items():
            self._queues[self.rank][rank].put(message := pickle.dumps(part, 5))
            self.counts.update(messages=1, bytes=len(message))
        self.counts.update(steps=int(bool(senders)))
        return [self._next_from(sender) for sender in senders]

    def _next_from(self, sender):
        if (message := self._queues[sender][self.rank].get(timeout=120)) is None:
            raise _LeftError(f"worker {sender} has ended without a message for {self.rank}")
        return pickle.loads(message)


def together(count, job):
    """Each worker's `job(collective)`."""
    queues = [[SimpleQueue() for _ in range(count)] for _ in range(count)]

    def work(rank):
        try:
            return job(Threads(rank, queues))
        finally:
            for queue in queues[rank]:
                queue.put(None)

    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(work, rank) for rank in range(count)]
    errors = [f.exception() for f in futures if f.exception()]
    for error in sorted(errors, key=lambda raised: isinstance(raised, _LeftError)):
        raise error
    return [future.result() for future in futures]


def dealt(arguments, cuts, owners, collective):
    """Block k has the rows between two of the `cuts`, and lies with `owners[k]`."""
    ends = list(pairwise([0, *cuts, arguments["X"].shape[0]]))
    blocks = {
        index: {name: values[a:b] for name, values in arguments.items() if values is not None}
        for index, (a, b) in enumerate(ends)
        if owners[index] == collective.rank
    }
    return share_of(blocks, len(ends), collective)


def trained(places, params, arguments, cuts, owners, valid=None):
    """The model that all agree on. `valid` is another `arguments`, `cuts` and `owners`."""

    def job(collective):
        place, data = places[collective.rank], dealt(arguments, cuts, owners, collective)
        sets = {"valid_0": dealt(*valid, collective)} if valid else {}
        return fit(params | place.params, data, sets, backend=place.backend).ensemble

    models = list(map(gg.Model, together(len(places), job)))
    assert len({(model.fingerprint(), repr(model.history)) for model in models}) == 1
    return models[0]
