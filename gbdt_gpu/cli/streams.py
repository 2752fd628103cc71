"""Standard output and error that cannot stop a command, as `| head -1` would before it saves."""

import io
import os
import sys
from typing import Any, TextIO


class ForgivingFile(io.FileIO):
    """Drops what it cannot write."""

    # The first failure, unless it was only that the reader had seen enough.
    failure: OSError | None = None

    def write(self, content: Any, /) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                self.failure = self.failure or error
            return len(content)


def _forgiving(stream: TextIO | None) -> tuple[TextIO, ForgivingFile]:
    """A stream that was closed from the start is None, and its number must go to no other file."""
    file = ForgivingFile(stream.fileno(), "w", False) if stream else ForgivingFile(os.devnull, "w")
    text = io.TextIOWrapper(
        io.BufferedWriter(file),
        encoding=stream.encoding if stream else "utf-8",
        errors="backslashreplace",  # a column's name may lie outside the locale
        line_buffering=True,
    )
    return text, file


def forgive_closed_streams() -> ForgivingFile:
    """Replace both streams, and return the file of standard output."""
    sys.stdout, output = _forgiving(sys.stdout)
    sys.stderr, _ = _forgiving(sys.stderr)
    return output
