"""Months and quarters, such as 1964-01, Jan 1964 and 1964Q1. Each stands for its first day."""

import re
from collections.abc import Sequence

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelling in (name, name[:3], name[:4])
}
_YEAR, _NUMBER = r"(?P<year>(1[6-9]|2[01])\d\d)", "(?P<month>0?[1-9]|1[0-2])"
_NAME, _QUARTER = rf"(?P<month>{'|'.join(MONTHS)})\.?", "(?P<quarter>[1-4])"
# As spreadsheets write a month. Jan-20 could also be a day.
_SHORT_YEAR = re.compile(rf"{_NAME}[-/\s](?P<year>\d\d)", re.I)
_FORMS = (
    rf"{_YEAR}([-/]|[-\s]?m){_NUMBER}",
    rf"{_NUMBER}[-/]{_YEAR}",
    rf"{_NAME}(,\s?|[-/\s])?{_YEAR}",
    rf"{_YEAR}[-/\s]?{_NAME}",
    rf"{_NAME}\s?['\u2019](?P<year>\d\d)",
    rf"{_YEAR}[-/\s]?q{_QUARTER}",
    rf"q{_QUARTER}[-/\s]?{_YEAR}",
)
_PERIODS = (*(re.compile(form, re.I) for form in _FORMS), _SHORT_YEAR)


def first_day(text: str) -> str | None:
    """As 1964-1-1, or with a short year as 1 jan 64. None if the text is no period."""
    if not (match := next(filter(None, (period.fullmatch(text) for period in _PERIODS)), None)):
        return None
    parts = match.groupdict()
    if "quarter" in parts:
        return f"{parts['year']}-{3 * int(parts['quarter']) - 2}-1"
    if len(parts["year"]) == 2:
        return f"1 {parts['month']} {parts['year']}"
    return f"{parts['year']}-{MONTHS.get(parts['month'].lower(), parts['month'])}-1"


def may_be_days_without_year(texts: Sequence[str]) -> bool:
    """Whether most are like Jan-20, and nothing shows that the numbers are years.

    Years are shown by a number that is no day, or by many months that share a few numbers.
    """
    matches = list(filter(None, map(_SHORT_YEAR.fullmatch, texts)))
    if 2 * len(matches) <= len(texts):
        return False
    numbers = {int(match["year"]) for match in matches}
    n_months = len({match["month"].lower() for match in matches})
    is_series = n_months >= 6 and max(numbers) - min(numbers) < min(27, 2 * len(numbers))
    return not is_series and min(numbers) >= 1 and max(numbers) <= 31
