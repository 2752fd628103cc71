"""Lines for the terminal. Text from a file or a path must not be able to control it."""

import sys
from collections.abc import Sequence

from gbdt_gpu.explain.text import printable

_MOST_NAMES = 50


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def quoted_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES:,} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(repr, names[:_MOST_NAMES])) + more


def warn(message: str) -> None:
    print("warning:", one_line(message), file=sys.stderr)
