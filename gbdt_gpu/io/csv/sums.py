"""Refuse a last row that holds the sums of the rows above it, whatever its caption."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from gbdt_gpu.io.csv.footers import ADVICE

# In fewer rows, one is too easily the sum of the others by chance.
_LEAST_SUMMED = 10
# For each run of rows in turn, the name of its file and the line of each row.
Origins = Sequence[tuple[str, np.ndarray | range]]


class _RunningSum:
    """A column's last value, and the total and the largest of the values before it."""

    last, total, largest = np.nan, 0.0, 0.0

    def add(self, values: np.ndarray) -> None:
        above = np.append(self.last, values[:-1])
        with np.errstate(all="ignore"):
            self.total += float(np.nansum(above))
        self.largest = float(np.fmax.reduce(abs(above), initial=self.largest))
        self.last = float(values[-1])

    def ends_in_sum(self) -> bool:
        return abs(self.total / self.last - 1) < 1e-4 and self.largest < abs(self.last)


class SumCheck:
    """Sees a table's columns, whole or in blocks, and then judges the last row of each file."""

    def __init__(self) -> None:
        self._sums: dict[str, dict[int, _RunningSum]] = defaultdict(dict)
        self._n_rows: Counter[str] = Counter()
        self._last_lines: dict[str, int] = {}

    def add(self, columns: Iterable[pa.ChunkedArray], origins: Origins) -> None:
        runs, start = [], 0
        for name, lines in origins:
            if len(lines):
                runs.append((name, slice(start, start := start + len(lines))))
                self._n_rows[name] += len(lines)
                self._last_lines[name] = lines[-1]
        for i, column in enumerate(columns):
            if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                for name, rows in runs:
                    self._sums[name].setdefault(i, _RunningSum()).add(column[rows].to_numpy())

    def finish(self) -> None:
        """A row of totals is one in which at least half of the numbers are their columns' sums."""
        for name, sums in self._sums.items():
            votes = [column.ends_in_sum() for column in sums.values() if abs(column.last) > 0]
            if self._n_rows[name] > _LEAST_SUMMED and 2 * sum(votes) >= len(votes) > 0:
                place = f"{name}, line {self._last_lines[name]}"
                raise ValueError(f"{place}, holds the totals of the rows above it; {ADVICE}")
