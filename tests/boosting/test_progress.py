import io
import itertools
import re
from types import SimpleNamespace

import pytest

from tests.conftest import Place
from tests.tasks import TASKS, fit

TASK = TASKS["logistic"]
Terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})
Notebook = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})


@pytest.fixture
def shown(monkeypatch):
    """What a fit of 20 rounds writes to a stream, if the clock moves on by `tick` at each look."""

    def run(stream, tick, name="valid", columns=80, **params):
        clock = SimpleNamespace(monotonic=itertools.count(0, tick).__next__)
        monkeypatch.setattr("gbdt_gpu.boosting.progress.time", clock)
        monkeypatch.setattr("sys.stderr", stream)
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.setenv("NO_COLOR", "1")
        data = TASK.data(100)
        fit(Place("numpy"), TASK, data, {name: data}, n_estimators=20, max_depth=1, **params)
        return "" if stream.closed else stream.getvalue()

    return run


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_a_bar_has_the_metric_and_the_time_left(shown, stream):
    text = shown(stream(), 6)
    assert re.search(r"\r━{10} {10} 10/20 valid logloss 0\.\d+  01:00 left", text)
    assert re.search(r"\r━{20} 20/20 .* took 02:06 *\n$", text)
    assert text.count("\n") == 1


def test_a_log_gets_lines_of_text(shown):
    lines = shown(io.StringIO(), 5).split("\n")
    assert re.fullmatch(r"round 10/20  valid logloss 0\.\d+  00:50 left", lines[4])
    assert len(lines) == 11
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize("stream", [Terminal, Notebook, io.StringIO])
def test_a_short_fit_is_silent_unless_asked_and_a_long_one_on_request(shown, stream):
    assert shown(stream(), 0.001) == shown(stream(), 100, verbose=False) == ""
    assert "20/20" in shown(stream(), 0.001, verbose=1)


@pytest.mark.parametrize("columns", [80, 50])
def test_a_long_name_gives_way_to_the_figures(shown, columns):
    text = shown(Terminal(), 6, "folder/" * 9, columns)
    assert re.search(r"━ +10/20 fol\S* logloss 0\.\d+  01:00 left", text)
    # Each drawing covers the last, and none wraps.
    assert set(map(len, text.rstrip("\n").split("\r")[1:])) == {columns - 1}


def test_a_sets_name_cannot_steer_the_terminal(shown):
    assert "a?[2J?b logloss" in shown(Terminal(), 6, "a\x1b[2J\nb")
    assert "[/b] logloss" in shown(Terminal(), 6, "[/b]")


def test_a_closed_stream_costs_no_fit(shown):
    (stream := io.StringIO()).close()
    assert shown(stream, 100) == ""
