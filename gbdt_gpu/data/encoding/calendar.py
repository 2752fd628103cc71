"""Parts of a date that repeat, which no threshold on its seconds can pick out."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.columns import Column, RowIndex
from gbdt_gpu.data.table.host_tables import kept_column
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.table.times import CYCLE_DAYS

DATES = times.DATETIME, times.ZONED
SECOND = "second of the day"
PARTS = SECOND, "day of the week", "day of the month", "day of the year"
DAY_SECONDS = 86_400.0
# Seconds that are further from 1970 have no parts. Within this, all the arithmetic is exact.
FARTHEST = 2.0**50


@cache
def by_day(part: str) -> np.ndarray:
    """A part of each day of the 400 years from 1970. Days count from 1, and weeks from Monday."""
    days = np.arange(int(CYCLE_DAYS)).astype("M8[D]")
    starts = {
        PARTS[1]: np.busday_offset(days, 0, "backward", "Mon"),
        PARTS[2]: days.astype("M8[M]"),
        PARTS[3]: days.astype("M8[Y]"),
    }
    return (days - starts[part]).astype(np.int16) + np.int16(1)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class _Part:
    seconds: Column
    part: str
    dtype = np.dtype(np.float64)

    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        seconds = self.seconds[rows].astype(np.float64)
        known = np.abs(seconds) < FARTHEST
        seconds = np.where(known, seconds, 0)
        days = np.floor(seconds / DAY_SECONDS)
        if self.part == SECOND:
            return np.where(known, seconds - days * DAY_SECONDS, np.nan)
        return np.where(known, by_day(self.part)[(days % CYCLE_DAYS).astype(np.intp)], np.nan)


def parts_of(inputs: InputTable, position: int) -> list[Column]:
    """A feature for each of PARTS, which is computed when it is read."""
    return [_Part(kept_column(inputs.table, position), part) for part in PARTS]


def parts_of_one(seconds: float) -> list[float]:
    """The same PARTS of a single date."""
    if not abs(seconds) < FARTHEST:
        return [math.nan] * len(PARTS)
    days = math.floor(seconds / DAY_SECONDS)
    day = int(days % CYCLE_DAYS)
    return [seconds - days * DAY_SECONDS, *[by_day(part).item(day) for part in PARTS[1:]]]
