"""Dates, times and durations as seconds, which are the same whatever unit they were stored in."""

import datetime as dt
from typing import Any, NamedTuple

import numpy as np

# Seconds since 1970 on a wall clock, and in UTC; a length of time; seconds since midnight.
DATETIME, ZONED, DURATION, TIME = "datetime", "zoned", "duration", "time"
DESCRIPTIONS = {
    DATETIME: "dates without a time zone",
    ZONED: "dates with a time zone",
    DURATION: "durations",
    TIME: "times of day",
}
NOUNS = DESCRIPTIONS | {DATETIME: "dates", ZONED: "dates"}
TYPES = (dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)

_SECONDS_IN = {"W": 604_800, "D": 86_400, "h": 3600, "m": 60, "generic": 1}
_IN_A_SECOND = {unit: 1000**n for n, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])}
_EPOCH = dt.datetime(1970, 1, 1)
# The calendar repeats after 400 years, which are whole weeks.
CYCLE_DAYS = 146_097.0
_CYCLE_MONTHS = 4800


class TimeColumn(NamedTuple):
    """A column of dates, times or durations, in seconds. Its `kind` is a key of DESCRIPTIONS."""

    seconds: np.ndarray
    kind: str


def seconds_of(ticks: np.ndarray, unit: str) -> np.ndarray:
    if unit in _SECONDS_IN:
        return ticks.astype(np.float64) * _SECONDS_IN[unit]
    # One division of the whole count would round differently in each unit.
    ticks = ticks.astype(np.result_type(ticks, np.int64), copy=False)
    whole, rest = ticks // _IN_A_SECOND[unit], ticks % _IN_A_SECOND[unit]
    return np.asarray(whole + rest / _IN_A_SECOND[unit], np.float64)


def _seconds_of_months(months: np.ndarray) -> np.ndarray:
    """From 1970 to their starts. NumPy's cast to days is unchecked, so it gets only one cycle."""
    cycles, rest = np.divmod(months, _CYCLE_MONTHS)
    days = rest.astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.int64)
    return seconds_of(cycles * CYCLE_DAYS + days, "D")


def from_numpy(values: np.ndarray, label: str) -> TimeColumn:
    kind = values.dtype.kind
    unit, step = np.datetime_data(values.dtype)
    if unit in "YM" and kind == "m":
        raise TypeError(f"{label} counts months or years, which have no fixed length")
    ticks = np.where(np.isnat(values), 0, values.astype(np.int64))
    if unit in "YM":
        seconds = _seconds_of_months(ticks * float(step * (12 if unit == "Y" else 1)))
    elif step == 1:
        seconds = seconds_of(ticks, unit)
    else:  # a cast to the base unit could wrap round, and Python's integers cannot
        seconds = seconds_of(ticks.astype(object) * step, unit)
    seconds[np.isnat(values)] = np.nan
    return TimeColumn(seconds, DATETIME if kind == "M" else DURATION)


def period_starts(periods: Any) -> Any:
    """Of one pandas period or an array, as datetime64. pandas 2's own would end in 2262."""
    unit = next((unit for unit in ("ms", "us", "ns") if periods.freqstr.endswith(unit)), "s")
    starts = periods.asfreq(unit, how="start")
    ticks = starts.asi8 if hasattr(starts, "asi8") else np.int64(starts.ordinal)
    return ticks.view(f"M8[{unit}]")


def from_object(value: Any, label: str) -> tuple[float, str]:
    """The seconds and the kind of one of `TYPES`."""
    if isinstance(value, np.generic):
        seconds, kind = from_numpy(np.array([value]), label)
        return seconds[0], kind
    if isinstance(value, dt.timedelta):
        span, kind = value, DURATION
    elif isinstance(value, dt.time):
        span, kind = dt.datetime.combine(_EPOCH, value, None) - _EPOCH, TIME
    elif not isinstance(value, dt.datetime):
        span, kind = value - _EPOCH.date(), DATETIME
    elif value.utcoffset() is None:
        span, kind = value - _EPOCH, DATETIME
    else:
        span, kind = value - _EPOCH.replace(tzinfo=dt.UTC), ZONED
    nanoseconds = 1000 * span.microseconds + getattr(span, "nanoseconds", 0)
    return span.days * 86_400 + span.seconds + nanoseconds / 10**9, kind
