"""Made-up categories that catch the values which a file for XGBoost does not list.

A model lists no value of only one row, and none of an unused column. XGBoost 3.1 and 3.2 take a
frame's unknown value for the next known one in order, in silence. So a stand-in lies just below
each category, and one above all. They are in no split's set, and so count as unseen.
"""

from collections.abc import Sequence
from typing import Any

_LAST_TEXT, _LAST_NUMBER = "\x7f", 2**63 - 1


def _just_below(category: Any) -> Any:
    if not isinstance(category, str):
        return max(category - 1, -(2**63))
    if not "\x01" < category[-1:] <= _LAST_TEXT:
        return category
    return category[:-1] + chr(ord(category[-1]) - 1) + _LAST_TEXT


def with_stand_ins(categories: Sequence[Any], are_numbers: bool) -> list[Any]:
    """The categories keep their codes. The stand-in above all comes first of those that follow."""
    last, known = _LAST_NUMBER if are_numbers else _LAST_TEXT, set(categories)
    if last in known:
        return list(categories)
    return [*categories, last, *sorted(set(map(_just_below, categories)) - known)]


def without_stand_ins(stored: list[Any]) -> list[Any]:
    """Any list that `with_stand_ins` did not make stays as it is."""
    for last in (_LAST_TEXT, _LAST_NUMBER):
        if last in stored:
            categories = stored[: stored.index(last)]
            if stored == with_stand_ins(categories, are_numbers=last == _LAST_NUMBER):
                return categories
    return stored
