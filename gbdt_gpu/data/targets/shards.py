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
    def agree(cls, collective: Collective, blocks: Any, local_sizes: Any, n_blocks: int) -> "Shard":
        sizes, blocks = np.zeros(n_blocks, np.int64), np.asarray(blocks, np.int64)
        sizes[blocks] = local_sizes
        return cls(collective, blocks, collective.sum(sizes))

    @cached_property
    def total(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def _local_borders(self) -> np.ndarray:
        return borders(self.sizes[self.blocks])

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        """The numbers in the whole table of some of this worker's rows."""
        block = np.searchsorted(self._local_borders, rows, "right") - 1
        return rows + (borders(self.sizes)[self.blocks] - self._local_borders[:-1])[block]  # type: ignore[no-any-return]

    def local_rows(self, numbers: np.ndarray) -> np.ndarray:
        """The inverse of `numbers`, for those of some rising numbers that this worker has."""
        starts = borders(self.sizes)
        block = np.searchsorted(starts, numbers, "right") - 1
        is_local = np.isin(block, self.blocks)
        first = self._local_borders[np.searchsorted(self.blocks, block[is_local])]
        return first + numbers[is_local] - starts[block[is_local]]  # type: ignore[no-any-return]

    def select(self, rows: np.ndarray) -> "Shard":
        """Each worker keeps some rising rows."""
        kept = np.diff(np.searchsorted(rows, self._local_borders))
        return self.agree(self.collective, self.blocks, kept, len(self.sizes))

    def order(self, rows: np.ndarray) -> np.ndarray:
        """The order that sorts some rows of each worker, once they are gathered end to end."""
        return np.argsort(np.concatenate(self.collective.gather(self.numbers(rows))))

    def collect(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Every worker's values for some of its rows, in the table's order."""
        return np.concatenate(self.collective.gather(values))[self.order(rows)]
