"""Lines for the terminal. Text from a file or a path must not be able to control it."""

import sys
from collections.abc import Sequence

_MOST_NAMES = 50


def one_line(text: str) -> str:
    words = " ".join(text.split())
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in words)


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(repr, names[:_MOST_NAMES])) + more


def warn(message: str) -> None:
    print("warning:", one_line(message), file=sys.stderr)
