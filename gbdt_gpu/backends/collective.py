"""How the workers of one fit combine their results. All make the same calls, in order.

The workers stand in a ring, by rank. In a step, each sends one message and receives one, over a
distance that about doubles from step to step. So any number W of workers needs ceil(log2 W) steps,
and twice as many for a large sum.
"""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, Protocol

import numpy as np

# A smaller array is sent whole in each step, which takes half the steps.
_WHOLE_BYTES = 1 << 16


class BrokenOffError(Exception):
    """The fit cannot go on with these workers. The client finds out why."""


class TimedOutError(BrokenOffError, TimeoutError):
    """Another worker has kept this one waiting for longer than the time limit."""


class DeviceSums(Protocol):
    """Sums among GPUs, which never pass through the host."""

    def sum(self, integers: Any) -> None:
        """Queue the sum of a device array over all workers, in place."""

    def check(self) -> None:
        """Raise a `BrokenOffError` if a sum was given up. Call it after a wait, before any use."""


def _doublings(size: int) -> list[tuple[int, int]]:
    """For each step, the workers covered before and after it: for 5, (1, 2), (2, 3) and (3, 5)."""
    counts = [size]
    while counts[-1] > 1:
        counts.append((counts[-1] + 1) // 2)
    return list(pairwise(reversed(counts)))


class Collective:
    """This one has a single worker. A transport overrides `exchange`."""

    rank, size = 0, 1
    # Only if every worker has a GPU of its own.
    on_device: DeviceSums | None = None

    def exchange(self, parts: Mapping[int, Any], senders: Iterable[int]) -> list[Any]:
        """Send a copy of `parts[k]` to worker k, and return the next part from each of `senders`.

        Only the workers that are named take part, and none names itself.
        """
        return []

    def check(self) -> object:
        """Raise an error if the fit has been called off. Long work without an exchange calls it."""
        return None

    def _passed_on(self, part: Any, distance: int) -> Any:
        """The part of the worker that is so many ranks ahead. This one's goes as far back."""
        behind, ahead = (self.rank - distance) % self.size, (self.rank + distance) % self.size
        return self.exchange({behind: part}, senders=[ahead])[0]

    def check_device_sums(self) -> None:
        """As `DeviceSums.check`, if the workers sum on their devices."""
        if self.on_device:
            self.on_device.check()

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value, by rank."""
        values = [value]  # from this worker onwards
        for before, after in _doublings(self.size):
            values += self._passed_on(values[: after - before], before)
        return values[-self.rank :] + values[: -self.rank]

    def gather_on_first(self, value: Any) -> list[Any]:
        """As `gather` on the first worker. The others get nothing, and do not wait."""
        if self.rank:
            return self.exchange({0: value}, senders=())
        return [value, *self.exchange({}, senders=range(1, self.size))]

    def _reduced_whole(self, local: np.ndarray, combine: np.ufunc) -> Any:
        # Over the workers that are covered, without this one, so that none is counted twice.
        others = self._passed_on(local, 1)
        for before, after in _doublings(self.size)[1:]:
            if after == 2 * before:
                further = self._passed_on(combine(local, others), before)
            else:
                further = self._passed_on(others, before - 1)
            others = combine(others, further)
        return combine(local, others)

    def _summed_in_shares(self, local: np.ndarray) -> np.ndarray:
        """Each worker gets one share's total, and then all. It sends less than twice the array."""
        # The array is turned so that this worker's share comes first.
        borders = (self.rank + np.arange(self.size + 1)) * local.size // self.size
        first, borders = borders[0], borders - borders[0]
        shares, steps = np.roll(local.ravel(), -first), _doublings(self.size)
        for kept, held in reversed(steps):
            given_up = shares[borders[kept] : borders[held]]
            shares[: borders[held - kept]] += self._passed_on(given_up, -kept)
        for before, after in steps:
            totals = shares[: borders[after - before]]
            shares[borders[before] : borders[after]] = self._passed_on(totals, before)
        return np.roll(shares, first).reshape(local.shape)

    def max(self, value: Any) -> Any:
        """Element by element. NaN wins."""
        return value if self.size == 1 else self._reduced_whole(np.asarray(value), np.maximum)

    def sum(self, integers: Any) -> Any:
        """Element by element."""
        if self.size == 1:
            return integers
        local = np.asarray(integers, np.int64)
        if self.size == 2 or local.nbytes <= _WHOLE_BYTES:
            return self._reduced_whole(local, np.add)
        return self._summed_in_shares(local)

    def distinct(self, values: np.ndarray) -> np.ndarray:
        """The distinct values of all workers, sorted."""
        local = np.unique(values)
        return local if self.size == 1 else np.unique(np.concatenate(self.gather(local)))


ALONE = Collective()
