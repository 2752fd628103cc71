"""Put off Ctrl-C and SIGTERM until the end of a round, when there is a model to save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


class _Terminated(BaseException):
    """Unwinds the loop before a signal's default action ends the process."""


class Deferred:
    def __init__(self) -> None:
        self.pending: int | None = None
        self.earlier: dict[int, Any] = {}

    def note(self, number: int, frame: FrameType | None) -> None:
        is_insistent = self.pending == number == signal.SIGINT
        self.pending = number
        if is_insistent:
            self.deliver()

    def deliver(self) -> None:
        """Do what the signal would have done. The program's own handler may let the fit go on."""
        number, self.pending = self.pending, None
        if number is None:
            return
        if not callable(self.earlier[number]):
            raise _Terminated(number)
        self.earlier[number](number, None)


@contextmanager
def deferred() -> Iterator[Deferred]:
    """Only the main thread gets signals; in any other, none is ever pending."""
    held = Deferred()
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if (earlier := signal.getsignal(number)) not in (None, signal.SIG_IGN):
                held.earlier[number] = earlier
                signal.signal(number, held.note)
    try:
        try:
            yield held
        finally:
            for caught, handler in held.earlier.items():
                signal.signal(caught, handler)
            held.deliver()
    except _Terminated as ended:
        signal.raise_signal(ended.args[0])
        raise SystemExit(128 + ended.args[0]) from None  # a container's first process survives it
