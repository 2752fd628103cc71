"""Workers as threads of the test's own process, which run all that Dask's workers do."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import gbdt_gpu as gg
from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.data.distributed import share_of
from gbdt_gpu.training.fit import fit


class Threads(Collective):
    def __init__(self, rank, desk, barrier):
        self.rank, self.size, self._desk, self._barrier = rank, len(desk), desk, barrier
        self.sent = []

    def exchange(self, parts):
        self._desk[self.rank] = parts
        self.sent.append(parts[self.rank - 1])
        self._barrier.wait()
        received = [sent[self.rank] for sent in self._desk]
        self._barrier.wait()
        return received


def together(count, job):
    """Each worker's `job(collective)`."""
    desk, barrier = [None] * count, threading.Barrier(count, timeout=60)

    def work(rank):
        try:
            return job(Threads(rank, desk, barrier))
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(count) as pool:
        futures = [pool.submit(work, rank) for rank in range(count)]
    errors = [f.exception() for f in futures if f.exception()]
    for error in sorted(
        errors, key=lambda raised: isinstance(raised, threading.BrokenBarrierError)
    ):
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
