"""How the workers of one fit combine their results. All make the same calls, in order."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Protocol

import numpy as np

# A smaller array goes whole to every worker, which takes one exchange and not two.
_WHOLE_BYTES = 1 << 16


class BrokenOffError(Exception):
    """The fit cannot go on with these workers. The client finds out why."""


class TimedOutError(BrokenOffError):
    """Another worker has kept this one waiting for longer than the time limit."""


class DeviceSums(Protocol):
    """Sums among GPUs, which never pass through the host."""

    def sum(self, integers: Any) -> None:
        """Queue the sum of a device array over all workers, in place."""


class Collective:
    """This one has a single worker. Another transport overrides `exchange`, or `sum` as well."""

    rank, size = 0, 1
    # Only if every worker has a GPU of its own.
    on_device: DeviceSums | None = None

    def exchange(self, parts: Sequence[Any]) -> list[Any]:
        """Give `parts[k]` to worker k, and return what each has given to this one."""
        return list(parts)

    def check(self) -> object:
        """Raise an error if the fit has been called off. Long work without an exchange calls it."""
        return None

    def gather(self, value: Any) -> list[Any]:
        """Every worker's value, by rank. None may be changed."""
        return self.exchange([value] * self.size)

    def max(self, value: Any) -> Any:
        """Element by element. NaN wins."""
        return value if self.size == 1 else np.maximum.reduce(self.gather(value))

    def sum(self, integers: Any) -> Any:
        """Element by element. Each worker adds up a share of a large array, and passes that on."""
        if self.size == 1:
            return integers
        local = np.asarray(integers, np.int64)
        if self.size == 2 or local.nbytes <= _WHOLE_BYTES:
            return reduce(np.add, self.gather(local))
        share = reduce(np.add, self.exchange(np.array_split(local.ravel(), self.size)))
        return np.concatenate(self.gather(share)).reshape(local.shape)

    def distinct(self, values: np.ndarray) -> np.ndarray:
        """The distinct values of all workers, sorted."""
        local = np.unique(values)
        return local if self.size == 1 else np.unique(np.concatenate(self.gather(local)))


ALONE = Collective()
