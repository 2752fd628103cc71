"""Which of a table's rows one worker has."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.layout import borders


@dataclass(frozen=True)
class Shard:
    """The table is cut into blocks of `sizes` rows. This worker has the rising `blocks`."""

    collective: Collective
    blocks: np.ndarray
    sizes: np.ndarray

    @classmethod
    def agree(cls, collective: Collective, blocks: Any, own_sizes: Any, n_blocks: int) -> "Shard":
        sizes, blocks = np.zeros(n_blocks, np.int64), np.asarray(blocks, np.int64)
        sizes[blocks] = own_sizes
        return cls(collective, blocks, collective.sum(sizes))

    @cached_property
    def total(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def _own_borders(self) -> np.ndarray:
        return borders(self.sizes[self.blocks])

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """Those that some of this worker's rows have among all."""
        block = np.searchsorted(self._own_borders, rows, "right") - 1
        return rows + (borders(self.sizes)[self.blocks] - self._own_borders[:-1])[block]  # type: ignore[no-any-return]

    def own(self, numbers: np.ndarray) -> np.ndarray:
        """This worker's rows among some rising numbers."""
        starts = borders(self.sizes)
        block = np.searchsorted(starts, numbers, "right") - 1
        mine = np.isin(block, self.blocks)
        first = self._own_borders[np.searchsorted(self.blocks, block[mine])]
        return first + numbers[mine] - starts[block[mine]]  # type: ignore[no-any-return]

    def select(self, rows: np.ndarray) -> "Shard":
        """Each worker keeps some rising rows."""
        kept = np.diff(np.searchsorted(rows, self._own_borders))
        return self.agree(self.collective, self.blocks, kept, len(self.sizes))

    def order(self, rows: np.ndarray) -> np.ndarray:
        """What sorts some rows of each worker, once they are gathered and laid end to end."""
        return np.argsort(np.concatenate(self.collective.gather(self.numbers(rows))))

    def collect(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Every worker's values for some of its rows, in the table's order."""
        return np.concatenate(self.collective.gather(values))[self.order(rows)]
