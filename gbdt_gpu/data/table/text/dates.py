"""Read text as dates, times of day or durations.

Arrow reads ISO 8601. Other spellings pass through Python, once for each distinct value.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text import periods
from gbdt_gpu.data.table.text.date_order import ORDERS, decide_order, is_date
from gbdt_gpu.data.table.text.periods import MONTHS
from gbdt_gpu.data.table.text.texts import PROBE_SIZE, Survey, TextError, cast, first, matching
from gbdt_gpu.data.table.times import DATETIME, DURATION, TIME, ZONED

_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(:(?P<second>\d\d)([.,](?P<part>\d+))?)?"
    r"(\s?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"(\s?(?P<zone>z|utc|gmt|[+-]\d\d(:?\d\d)?)(\sutc)?)?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s)?"
_NAME, _YEAR = rf"(?P<m>{'|'.join(MONTHS)})\.?", r"(?P<y>\d{4}|\d\d)"
_DAYS = (
    r"(?P<y>\d{4})(?P<s>[-/.])(?P<m>\d\d?)(?P=s)(?P<d>\d\d?)",
    r"(?P<a>\d\d?)(?P<s>[-/.])(?P<b>\d\d?)(?P=s)(?P<c>\d{4}|\d\d)",
    rf"{_WEEKDAY}(?P<d>\d\d?)(st|nd|rd|th|\.)?[-/\s]?{_NAME}(,\s|[-/\s])?{_YEAR}",
    rf"{_WEEKDAY}{_NAME}[-/\s](?P<d>\d\d?)(st|nd|rd|th)?(,\s?|[-/\s]){_YEAR}",
)
# As C's `ctime` writes a moment, and ISO 8601 without its dashes and colons.
_MOMENTS = (
    rf"{_WEEKDAY}{_NAME}\s+(?P<d>\d\d?)\s{_CLOCK}{_ZONE}\s(?P<y>\d{{4}})",
    r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)t(?P<hour>\d\d)(?P<minute>\d\d)"
    rf"((?P<second>\d\d)([.,](?P<part>\d+))?)?(?P<half>){_ZONE}",
)
_DATES = [
    re.compile(form, re.I)
    for form in (*(rf"{day}((t|:|,?\s+){_CLOCK}{_ZONE})?" for day in _DAYS), *_MOMENTS)
]
_TIME = re.compile(_CLOCK, re.I)
_DURATION = re.compile(
    r"((?P<days>-?\d{1,6}) days?(,? \+?|$)|(?P<minus>-))?"
    r"((?P<hour>\d{1,7}):(?P<minute>[0-5]\d)(:(?P<second>[0-5]\d)([.,](?P<part>\d+))?)?)?"
)
_SEASON = re.compile(r"\d\d(\d\d)[-/](\d\d)")
_SHORT_PARTS = re.compile(r"(\d{1,3})[-/.](\d{1,3})[-/.](\d{1,3})")
_TYPES = {
    DATETIME: pa.timestamp("us"),
    ZONED: pa.timestamp("us", "UTC"),
    TIME: pa.time64("us"),
    DURATION: pa.duration("us"),
}
# As in POSIX, a year of two digits lies from 1969 to 2068.
_PIVOT = 69
# But beside years of the 1900s, one as late as this more likely belongs to them.
_DOUBTFUL_YEAR = 2050
# Spreadsheets count days from 1900 or from 1904, and the file does not say which.
_SERIAL = re.compile(r"[1-6]\d{4}([.,]\d+)?")


class _UnknownOrderError(Exception):
    """A date could begin with the day or the month."""


def _microseconds(part: str | None) -> int:
    return int((part or "")[:6].ljust(6, "0"))


def _clock(match: re.Match[str]) -> time:
    hour, minute, second = (int(match[key] or 0) for key in ("hour", "minute", "second"))
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (match["half"].lower() == "p")
    return time(hour, minute, second, _microseconds(match["part"]))


def _day(match: re.Match[str], order: str | None) -> date:
    parts = match.groupdict()
    if "a" in parts:
        if order is None and (len(match["c"]) == 2 or int(match["a"]) != int(match["b"])):
            raise _UnknownOrderError
        parts = dict(zip(order or "dmy", match.group("a", "b", "c"), strict=True))
    year, month = int(parts["y"]), MONTHS.get(parts["m"].lower()) or int(parts["m"])
    if len(parts["y"]) <= 2:
        year += 1900 if year >= _PIVOT else 2000
    return date(year, month, int(parts["d"]))


def _match_date(text: str) -> re.Match[str] | None:
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _DATES)), None)
    if match is None and (first_day := periods.first_day(text)):
        return _DATES[0].fullmatch(first_day) or _DATES[2].fullmatch(first_day)
    return match


def _date(text: str, order: str | None) -> datetime:
    if not (match := _match_date(text)):
        raise ValueError(text)
    moment = datetime.combine(_day(match, order), _clock(match))
    if zone := match["zone"]:
        offset = datetime.strptime(zone.ljust(5, "0"), "%z").tzinfo if zone[0] in "+-" else UTC
        return moment.replace(tzinfo=offset)
    return moment


def _time(text: str) -> time:
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(text)
    return _clock(match)


def _duration(text: str) -> timedelta:
    """Also as Python and pandas print one, where only the days have a sign."""
    if not (match := _DURATION.fullmatch(text)) or not (match["days"] or match["hour"]):
        raise ValueError(text)
    length = timedelta(
        days=int(match["days"] or 0),
        hours=int(match["hour"] or 0),
        minutes=int(match["minute"] or 0),
        seconds=int(match["second"] or 0),
        microseconds=_microseconds(match["part"]),
    )
    return -length if match["minus"] else length


def _kind_of(value: Any) -> str:
    if isinstance(value, datetime):
        return ZONED if value.tzinfo else DATETIME
    return TIME if isinstance(value, time) else DURATION


def _of_doubtful_century(texts: list[str], values: list[Any]) -> str | None:
    by_short_year = {
        value.year: text
        for text, value in zip(texts, values, strict=True)
        if isinstance(value, datetime)
        and 1969 <= value.year <= 2068
        and str(value.year) not in text
    }
    is_split = by_short_year and min(by_short_year) < 2000 and max(by_short_year) >= _DOUBTFUL_YEAR
    return by_short_year[max(by_short_year)] if is_split else None


def _converted(
    texts: pa.ChunkedArray, read: Callable[[str], Any], kind: str | None
) -> pa.ChunkedArray:
    distinct, values = pc.unique(texts).drop_null(), []
    for text in distinct.to_pylist():
        try:
            value = read(text)
            kind = kind or _kind_of(value)
            if _kind_of(value) == kind:
                values.append(value.astimezone(UTC) if kind == ZONED else value)
                continue
            doubt = f"has {'no' if kind == ZONED else 'a'} time zone, unlike the column's others"
            remedy = "give all of them one, in training too, or none"
        except _UnknownOrderError:
            doubt = "could begin with the day or the month"
            remedy = "pass --date-order dmy, mdy or ymd"
        except (ValueError, OverflowError, re.error):
            doubt = remedy = ""
            if kind not in (TIME, DURATION) and _SERIAL.fullmatch(text):
                doubt = "looks like a spreadsheet's serial number"
                remedy = "format the column as dates and save it again; "
                remedy += "or if it means no value, pass it in --missing"
        raise TextError(pc.index(texts, text).as_py(), doubt, remedy)
    if doubtful := _of_doubtful_century(distinct.to_pylist(), values):
        doubt, remedy = "could lie in the 1900s or the 2000s", "write the years with four digits"
        raise TextError(pc.index(texts, doubtful).as_py(), doubt, remedy)
    return pa.array(values, _TYPES[kind or DATETIME]).take(pc.index_in(texts, distinct))


def _is_on_calendar(match: re.Match[str]) -> bool:
    for order in ORDERS:
        with suppress(ValueError, OverflowError):
            _day(match, order)
            return True
    return False


def _are_codes(probe: list[str], matches: list[re.Match[str]]) -> bool:
    """Seasons such as 2008-09, and part numbers or versions, only have the form of dates."""
    seasons = filter(None, map(_SEASON.fullmatch, probe))
    n_seasons = sum((int(match[1]) + 1) % 100 == int(match[2]) for match in seasons)
    if 2 * n_seasons > max(2, len(probe)):
        return True
    if periods.may_be_days_without_year(probe):
        return True
    if 2 * sum(map(_is_on_calendar, matches)) < len(matches):
        return True
    # Short numbers are often a date by chance, so fewer that are none tell against the column.
    n_impossible = sum(
        not any(is_date(match.groups(), order) for order in ORDERS)
        for match in filter(None, map(_SHORT_PARTS.fullmatch, probe))
    )
    return n_impossible > max(1, len(probe) // 10)


def guess_kind(texts: pa.ChunkedArray) -> str | None:
    """What most of the first distinct values look like. DATETIME stands for ZONED too."""
    distinct = pc.unique(texts).drop_null()
    probe = distinct[:PROBE_SIZE].to_pylist()
    matches = list(filter(None, map(_match_date, probe)))
    if 2 * len(matches) > len(probe):
        return None if _are_codes(probe, matches) else DATETIME
    # pandas leaves the clock out if all durations are whole days, but so do names of categories.
    clocks = [t for t in probe if ":" in t and (_TIME.fullmatch(t) or _DURATION.fullmatch(t))]
    if 2 * len(clocks) <= len(probe):
        return None
    is_no_time_of_day = matching(distinct, r"day|^-|^(2[4-9]|[3-9]\d|\d{3,}):")
    return TIME if first(is_no_time_of_day) is None else DURATION


def _iso(texts: pa.ChunkedArray, kind: str | None) -> pa.ChunkedArray | None:
    for zone in [_TYPES[kind].tz] if kind else [None, "UTC"]:
        if (moments := cast(texts, pa.timestamp("us", zone))) is not None:
            return moments
        if (moments := cast(texts, pa.timestamp("ns", zone))) is not None:
            # Nanoseconds reach only so far, and older versions of Arrow wrap round.
            earliest, latest = (end.as_py() for end in pc.min_max(texts).values())
            return moments if earliest >= "1678" and latest < "2262" else None
    return None


def read_times(
    texts: pa.ChunkedArray,
    kind: str | None,
    order: str | None,
    survey: Survey,
    trained: str | None = None,
) -> tuple[pa.ChunkedArray, str | None]:
    """The values, and the order of day and month if one was given or had to be decided.

    Without a `kind`, they are dates, with a zone if the first has one.
    """
    if kind in (TIME, DURATION):
        return _converted(texts, _time if kind == TIME else _duration, kind), order
    if (moments := _iso(texts, kind)) is not None:
        return moments, order
    order = order or decide_order(texts, survey, trained)
    return _converted(texts, lambda text: _date(text, order), kind), order


def order_in(form: str) -> str | None:
    """Of a format that begins with the day or the month."""
    return {"%d": "dmy", "%m": "mdy"}.get(form[:2])


def read_formatted(texts: pa.ChunkedArray, kind: str | None, form: str) -> pa.ChunkedArray:
    """`form` is as for `strptime`."""

    def read(text: str) -> datetime | time:
        moment = datetime.strptime(text, form)
        return moment.time() if kind == TIME else moment

    return _converted(texts, read, kind)
