"""A stand-in for `cupy.cuda.nccl`, for ranks that are threads. It checks all their calls.

Every rank's nth call must be the same as every other's. A rank must call on its own card's stream,
with memory of that card that has been written, and may use no communicator that it has freed.
"""

import itertools
import threading
import weakref
from collections import Counter
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda.memory import DeviceArray

NCCL_SUM, NCCL_UINT32, NCCL_INT64 = 0, 3, 4
_DTYPES = {NCCL_UINT32: np.uint32, NCCL_INT64: np.int64}
# Longer than any test's own limit. It only keeps a broken test from hanging.
_PATIENCE = 60

# By its stream's address, each emulated device; and the one that each thread has selected.
devices, selected = weakref.WeakValueDictionary(), threading.local()
_cliques, _names = {}, itertools.count()


class NcclError(RuntimeError):
    pass


class MisuseError(AssertionError):
    """Real NCCL would hang, crash or give wrong sums."""


class Call(NamedTuple):
    count: int
    datatype: int
    op: int


def _on_host(device, address, count, dtype):
    data, written = device._bytes(DeviceArray(address, count, np.dtype(dtype), None))
    if not written.all():
        raise MisuseError("an all-reduce of uninitialised memory")
    return data.view(dtype)


class Clique:
    def __init__(self):
        self.changed = threading.Condition()
        self.members, self.calls, self.arrivals, self.sums = {}, {}, Counter(), {}


def get_unique_id():
    name = f"clique {next(_names)}".encode()
    _cliques[name] = Clique()
    return name


def open_communicators():
    return [m for clique in _cliques.values() for m in clique.members.values() if not m.is_freed]


class NcclCommunicator:
    def __init__(self, ndev, commId, rank):
        self.size, self.rank, self.device = ndev, rank, selected.device
        self.is_freed, self.n_calls = False, 0
        self._clique = clique = _cliques[commId]
        with clique.changed:
            if rank in clique.members or not 0 <= rank < ndev:
                raise MisuseError(f"rank {rank} of {ndev} is taken, or out of range")
            clique.members[rank] = self
            clique.changed.notify_all()
            clique.changed.wait_for(lambda: len(clique.members) == ndev, _PATIENCE)
        if len({member.device.properties.address for member in clique.members.values()}) < ndev:
            self.is_freed = True
            raise NcclError("NCCL_ERROR_INVALID_USAGE: two ranks are on one card")

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        """It waits for the other ranks here, since the emulator's stream holds nothing back."""
        if (
            self.is_freed
            or devices[stream] is not self.device
            or selected.device is not self.device
        ):
            raise MisuseError("a freed communicator, or another card or stream than its own")
        clique, number, call = self._clique, self.n_calls, Call(count, datatype, op)
        self.n_calls += 1
        terms = _on_host(self.device, sendbuf, count, _DTYPES[datatype])
        self.device.counts.update({"all-reduce": 1, "bytes reduced": terms.nbytes})
        with clique.changed:
            if (first := clique.calls.setdefault(number, call)) != call or op != NCCL_SUM:
                raise MisuseError(f"call {number} of rank {self.rank} is {call}, beside {first}")
            clique.sums[number] = clique.sums.get(number, 0) + terms
            clique.arrivals[number] += 1
            clique.changed.notify_all()
        self.finish(number, _on_host(self.device, recvbuf, count, _DTYPES[datatype]))

    def finish(self, number, out):
        """An aborted sum ends without an error, and with what has arrived."""
        clique = self._clique
        with clique.changed:
            if not clique.changed.wait_for(
                lambda: clique.arrivals[number] == self.size or self.is_freed, _PATIENCE
            ):
                raise MisuseError(f"rank {self.rank} would wait for ever in call {number}")
            out[:] = clique.sums[number]
            if not self.is_freed:  # every rank has reached this call, and so has read the last
                clique.sums.pop(number - 1, None)

    def check_async_error(self):
        if self.is_freed:
            raise MisuseError("a freed communicator is asked for its errors")

    def abort(self):
        with self._clique.changed:
            self.is_freed = True
            self._clique.changed.notify_all()
