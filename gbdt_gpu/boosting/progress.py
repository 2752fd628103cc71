"""Progress on standard error: a bar in a terminal or a notebook, and plain lines anywhere else.

The bar is one line that is written over, which needs no widgets, and lets fits run side by side.
"""

import os
import sys
import time
from contextlib import suppress
from datetime import timedelta

from gbdt_gpu.boosting.callbacks import TrainingState

# Unless progress was asked for, a fit is silent for this many seconds.
_BAR_DELAY, _LINE_SECONDS = 1.0, 10.0
_BAR_SECONDS = 0.1
_BAR_CELLS, _COLUMNS = 20, 80
_LINES = 10


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith(("ipykernel", "google.colab"))


def _in_terminal() -> bool:
    with suppress(AttributeError, ValueError):
        return sys.stderr.isatty()
    return False


def _columns() -> int:
    with suppress(AttributeError, OSError, ValueError):
        return os.get_terminal_size(sys.stderr.fileno()).columns or _COLUMNS
    return _COLUMNS


def _joined(*parts: str) -> str:
    """Names are the user's text, and must not steer the terminal."""
    return "".join(c if c.isprintable() else "?" for c in "  ".join(filter(None, parts)))


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


def say(text: str) -> None:
    with suppress(AttributeError, OSError, ValueError):  # a closed stream must not cost a fit
        sys.stderr.write(text)
        sys.stderr.flush()


class Progress:
    def __init__(self, first_round: int, asked: bool) -> None:
        self._first, self._asked = first_round, asked
        self._is_bar = _in_terminal() or _in_notebook()
        self._start = self._after_first = time.monotonic()
        delay = _BAR_DELAY if self._is_bar else _LINE_SECONDS
        self._due = self._start + (0 if asked else delay)
        self._shown: int | None = None
        self._width = 0

    def update(self, state: TrainingState) -> None:
        now, done, total = time.monotonic(), state.round - self._first, state.n_rounds - self._first
        if done == 1:
            self._after_first = now
        regular = self._asked and not self._is_bar and done % -(-total // _LINES) == 0
        if now >= self._due or regular:
            # The first round may compile, so it says nothing of the others.
            each = (now - self._after_first) / max(1, done - 1)
            self._show(state, f"{_clock(each * (total - done))} left" if done > 1 else "")
            self._due = now + (_BAR_SECONDS if self._is_bar else _LINE_SECONDS)

    def close(self, state: TrainingState, ending: str) -> None:
        if self._shown is not None and (self._is_bar or ending or self._shown != state.round):
            self._show(state, ending or f"took {_clock(time.monotonic() - self._start)}")
            say("\n" * self._is_bar)

    def _show(self, state: TrainingState, remark: str) -> None:
        figures = [
            (name, f"{metric} {value:.6g}")
            for name, metrics in state.metrics.items()
            for metric, value in metrics.items()
        ]
        count = f"{state.round:>{len(str(state.n_rounds))}}/{state.n_rounds}"
        if self._is_bar:
            filled = _BAR_CELLS * state.round // state.n_rounds
            bar, room = f"[{'#' * filled:-<{_BAR_CELLS}}] {count}", _columns() - 1
            name, figure = figures[-1] if figures else ("", "")
            # Where room is short, the set's name goes first, and then the bar.
            forms = [bar, f"{name} {figure}".strip()], [bar, figure], [count, figure]
            texts = [_joined(*form, remark) for form in forms]
            text = next((each for each in texts if len(each) <= room), texts[-1][:room])
        else:
            text = _joined(f"round {count}", *map(" ".join, figures), remark)
        say(f"\r{text:<{self._width}}" if self._is_bar else f"{text}\n")
        self._shown, self._width = state.round, len(text)
