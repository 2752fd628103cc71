"""Progress on standard error: a bar in a terminal or a notebook, and lines of text anywhere else.

Rich draws the bar, and each drawing is written over the last. Rich's own live display is not used:
it shows nothing in a notebook without ipywidgets, and leaves the cursor hidden if a fit is killed.
"""

import math
import sys
import time
from contextlib import suppress
from datetime import timedelta

from gbdt_gpu.boosting.callbacks import TrainingState

# Unless progress was asked for, a fit is silent for this many seconds.
_BAR_DELAY = 1.0
# The time between two drawings of the bar, and between two lines.
_BAR_SECONDS, _LINE_SECONDS = 0.2, 10.0
# If progress was asked for, even a short fit writes about so many lines.
_LINES = 10


def can_show_bar() -> bool:
    if type(sys.stderr).__module__.startswith(("ipykernel", "google.colab")):
        return True
    with suppress(AttributeError, ValueError):
        return sys.stderr.isatty()
    return False


def _printable(text: str) -> str:
    """Names are the user's text, and must not steer the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")


def _count(state: TrainingState) -> str:
    return f"{state.round:>{len(str(state.n_rounds))}}/{state.n_rounds}"


def _figures(state: TrainingState) -> list[tuple[str, str]]:
    return [
        (_printable(name), _printable(f"{metric} {value:.6g}"))
        for name, metrics in state.metrics.items()
        for metric, value in metrics.items()
    ]


def line_of(state: TrainingState) -> str:
    """The round, with every set's metrics."""
    return "  ".join([f"round {_count(state)}", *map(" ".join, _figures(state))])


def _drawn_bar(state: TrainingState, count: str, set_name: str, figures: str) -> str:
    """One line, as wide as the terminal. The bar and the set's name shrink to fit."""
    from rich.console import Console  # slow to import
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    console = Console(stderr=True, force_jupyter=False, markup=False, emoji=False)
    console.width -= 1  # a full line would wrap
    row = Table.grid(padding=(0, 1))
    row.add_column(max_width=20)
    row.add_column(no_wrap=True)
    row.add_column(overflow="crop")
    row.add_column(no_wrap=True)
    bar = ProgressBar(state.n_rounds, state.round)
    row.add_row(bar, count, Text(set_name, no_wrap=True), figures)
    with console.capture() as drawing:
        console.print(row, justify="left")
    return drawing.get().rstrip("\n")


def say(text: str) -> None:
    """Write to standard error."""
    with suppress(AttributeError, OSError, ValueError):  # a closed stream must not cost a fit
        sys.stderr.write(text)
        sys.stderr.flush()


class Progress:
    """Shows a fit's rounds, from `first_round` on. If `asked` for, it starts without a delay."""

    def __init__(self, first_round: int, asked: bool) -> None:
        self._first_round, self._asked = first_round, asked
        self._is_bar = can_show_bar()
        self._start_time = self._first_round_end = time.monotonic()
        delay = _BAR_DELAY if self._is_bar else _LINE_SECONDS
        self._next_time = self._start_time + (0 if asked else delay)
        self._shown_round: int | None = None

    def update(self, state: TrainingState) -> None:
        now = time.monotonic()
        done, total = state.round - self._first_round, state.n_rounds - self._first_round
        if done == 1:
            self._first_round_end = now
        is_line_due = self._asked and not self._is_bar and done % math.ceil(total / _LINES) == 0
        if now >= self._next_time or is_line_due:
            # The first round may compile, so it says nothing of the others.
            round_seconds = (now - self._first_round_end) / max(1, done - 1)
            self._show(state, f"{_clock(round_seconds * (total - done))} left" if done > 1 else "")
            self._next_time = now + (_BAR_SECONDS if self._is_bar else _LINE_SECONDS)

    def close(self, state: TrainingState, ending: str) -> None:
        if self._shown_round is None:
            return
        if self._is_bar or ending or self._shown_round != state.round:
            self._show(state, ending or f"took {_clock(time.monotonic() - self._start_time)}")
            say("\n" * self._is_bar)

    def _show(self, state: TrainingState, remark: str) -> None:
        if self._is_bar:
            set_name, figure = (_figures(state) or [("", "")])[-1]
            say("\r" + _drawn_bar(state, _count(state), set_name, f"{figure}  {remark}".strip()))
        else:
            say(f"{line_of(state)}  {remark}".rstrip() + "\n")
        self._shown_round = state.round
