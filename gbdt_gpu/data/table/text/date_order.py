"""Decide the order of day, month and year in a column of dates such as 01/02/2024 or 18.08.24."""

from collections.abc import Sequence
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text.texts import Survey, first, matching, shown_in

ORDERS = "dmy", "mdy", "ymd"
# The three numbers of a date, as they are written.
Parts = tuple[str, ...]

_SMALL, _LARGE, _END = "(0?[1-9]|1[0-2])", r"(1[3-9]|2\d|3[01])", "($|[ T,])"
_SIGNS = {
    "dmy": rf"^{_LARGE}[-/.]{_SMALL}[-/.]\d{{4}}{_END}",
    "mdy": rf"^{_SMALL}[-/.]{_LARGE}[-/.]\d{{4}}{_END}",
}
_LONG_YEAR = rf"^\d\d?[-/.]\d\d?[-/.]\d{{4}}{_END}"
_SHORT_YEAR = r"^(?P<day>\d\d?[-/.]\d\d?[-/.]\d\d)(?:$|[ T,:])"
# Monthly and yearly series are dated on these days, so one that never varies need not be a year.
_PERIOD_DAYS = {1, 15, 28, 29, 30, 31}


def is_date(parts: Parts, order: str) -> bool:
    """Whether three numbers are a day of the calendar, with a year of two digits."""
    named = dict(zip(order, parts, strict=True))
    try:
        date(2000 + int(named["y"]), int(named["m"]), int(named["d"]))
    except (ValueError, OverflowError):
        return False
    return len(named["y"]) == len(parts[2]) == 2


def _spans_a_month(numbers: set[int]) -> bool:
    return min(numbers) <= 3 and max(numbers) >= 30


def _year_is_first(dates: Sequence[Parts], has_points: bool) -> bool | None:
    """For dates that are valid either way: days range over the month, while years lie close.

    The year comes first far more rarely, above all between points, so that takes more evidence.
    """
    firsts = {int(parts[0]) for parts in dates}
    lasts = {int(parts[2]) for parts in dates}
    if _spans_a_month(firsts) != _spans_a_month(lasts):
        return _spans_a_month(lasts)
    if lasts <= _PERIOD_DAYS:
        return None
    first_range, last_range = max(firsts) - min(firsts), max(lasts) - min(lasts)
    is_wide = len(firsts) >= 3 and first_range >= 7
    return False if first_range > 2 * last_range and (has_points or is_wide) else None


def _likeliest(dates: Sequence[Parts], has_points: bool, trained: str | None) -> set[str]:
    """The orders that suit the column best. A mistyped date must not turn days into years."""
    valid = {order: {parts for parts in dates if is_date(parts, order)} for order in ORDERS}
    either_way = valid["ymd"] & (valid["dmy"] | valid["mdy"])
    if trained is None and 2 * len(either_way) > len(dates):
        year_is_first = _year_is_first(list(either_way), has_points)
        if year_is_first is not None:
            valid = {order: valid[order] for order in valid if (order == "ymd") == year_is_first}
    most = max(map(len, valid.values()))
    likeliest = {order for order in valid if len(valid[order]) == most}
    if trained and valid[trained] and (trained == "ymd") != ("ymd" in likeliest):
        return {trained}
    return likeliest


def _order_of_short_years(
    texts: pa.ChunkedArray, survey: Survey, trained: str | None
) -> str | None:
    matches = pc.struct_field(pc.extract_regex(texts, _SHORT_YEAR), [0])
    if not len(days := pc.unique(matches).drop_null()):
        return None
    dates = list(map(tuple, pc.split_pattern_regex(days, "[-/.]").to_pylist()))
    mark = days[0].as_py()[-3]
    orders = _likeliest(dates, mark == ".", trained)
    if len(orders) > 1:
        signs = dict(_SIGNS)
        signs["mdy"] += rf"|^{_SMALL}[{mark}]{_LARGE}[{mark}]\d\d{_END}"
        if "ymd" not in orders:  # or else 18/08/24 in another column would show nothing
            signs["dmy"] += rf"|^{_LARGE}[{mark}]{_SMALL}[{mark}]\d\d{_END}"
        orders &= survey(signs) | {trained}
    return min(orders) if len(orders) == 1 else None


def decide_order(texts: pa.ChunkedArray, survey: Survey, trained: str | None) -> str | None:
    """The column's own values count first. Other columns and training must agree."""
    if first(matching(texts, _LONG_YEAR)) is None:
        return _order_of_short_years(texts, survey, trained if trained in ORDERS else None)
    if orders := shown_in(texts, _SIGNS):
        return max(sorted(orders), key=lambda order: pc.sum(matching(texts, _SIGNS[order])).as_py())
    shown = survey(_SIGNS) | ({trained} if trained in _SIGNS else set())
    return min(shown) if len(shown) == 1 else None
