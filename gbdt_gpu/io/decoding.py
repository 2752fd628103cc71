"""Open a file as text: in UTF-8, or in the encoding that the user names. Nothing is guessed."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import zip_longest
from typing import IO

from gbdt_gpu.io.copies import Content
from gbdt_gpu.io.unpacking import open_bytes


class _NulError(UnicodeError):
    """NUL is valid UTF-8, but no text has it. UTF-16 read as UTF-8 does, and so does damage."""


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise _NulError
    return text


class _Text(io.TextIOWrapper):
    def read(self, size: int | None = -1, /) -> str:
        return _without_nul(super().read(size))

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return _without_nul(super().readline(size))


def _lines(content: Content, name: str, codec: str, errors: str) -> Iterator[str]:
    with open_bytes(content, name) as file, io.TextIOWrapper(file, codec, errors) as text:
        yield from text


def _first_bad_line(content: Content, name: str, codec: str) -> tuple[int, str]:
    """Its number and its fault. A decoder reads ahead, so its own error does not tell the line."""
    readings = (_lines(content, name, codec, errors) for errors in ("replace", "ignore"))
    with suppress(UnicodeError):  # as for UTF-16 without its mark
        for number, (replaced, ignored) in enumerate(zip_longest(*readings), 1):
            if replaced != ignored:
                return number, ""
            if "\0" in replaced:
                return number, " (it has a NUL byte)"
    return 1, ""


@contextmanager
def open_text(content: Content, name: str, encoding: str | None) -> Iterator[IO[str]]:
    """Every line ends in "\\n". UTF-8 may begin with its byte order mark."""
    encoding = encoding or "UTF-8"
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with open_bytes(content, name) as file, _Text(file, codec) as text:
            yield text
    except UnicodeError as error:
        line, fault = _first_bad_line(content, name, codec)
        raise ValueError(
            f"{name}, line {line}, is not text in {encoding}{fault}; save the file as CSV in "
            "UTF-8, or name its encoding in --encoding, such as cp1252 or utf-16 "
            "(utf-16-le without a byte order mark)"
        ) from error
