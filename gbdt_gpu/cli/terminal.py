"""Lines for the terminal. Text from a file or a path must not be able to control it."""

import sys


def one_line(text: str) -> str:
    words = " ".join(text.split())
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in words)


def warn(message: str) -> None:
    print("warning:", one_line(message), file=sys.stderr)
