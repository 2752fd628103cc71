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
TYPES = (dt.date, dt.time, dt.timedelta, np.datetime64, np.timedelta64)

_SECONDS_IN = {"W": 604_800, "D": 86_400, "h": 3600, "m": 60, "generic": 1}
_IN_A_SECOND = {unit: 1000**n for n, unit in enumerate(["s", "ms", "us", "ns", "ps", "fs", "as"])}
_EPOCH = dt.datetime(1970, 1, 1)


class Timed(NamedTuple):
    seconds: np.ndarray
    kind: str


def seconds_of(ticks: np.ndarray, unit: str) -> np.ndarray:
    if unit in _SECONDS_IN:
        return ticks * float(_SECONDS_IN[unit])
    # One division of the whole count would round differently in each unit.
    whole, rest = np.divmod(ticks.astype(np.int64, copy=False), _IN_A_SECOND[unit])
    return whole + rest / _IN_A_SECOND[unit]  # type: ignore[no-any-return]


def from_numpy(values: np.ndarray, label: str) -> Timed:
    kind, unit = values.dtype.kind, np.datetime_data(values.dtype)[0]
    if unit in "YM" and kind == "m":
        raise TypeError(f"{label} counts months or years, which have no fixed length")
    unit = "D" if unit in "YM" else unit
    values = values.astype(f"{kind}8[{unit}]", copy=False)
    seconds = seconds_of(values.view(np.int64), unit)
    seconds[np.isnat(values)] = np.nan
    return Timed(seconds, DATETIME if kind == "M" else DURATION)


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
