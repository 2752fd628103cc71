"""The values that some text spells, so that two spellings of one value can be matched."""

import re

_WHOLE = re.compile(r"([-+]?\d{1,308})(\.0*)?", re.A)
_FLOAT = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)", re.A | re.I)
_INTERVAL = re.compile(r"([(\[])([^,]+), ([^,]+)([)\]])")


def number_in(text: str) -> int | float | None:
    """Integers are exact, however large."""
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    return float(text) if _FLOAT.fullmatch(text) else None


def interval_in(text: str) -> tuple[object, ...] | None:
    """Of numbers, as pandas writes one: (0, 50] equals (0.0, 50.0]."""
    if not (match := _INTERVAL.fullmatch(text)):
        return None
    interval = match[1], number_in(match[2]), number_in(match[3]), match[4]
    return None if None in interval else interval
