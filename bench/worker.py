"""One library's run of one case, in a process of its own."""

import io
import json
import pickle
import resource
import statistics
import subprocess
import sys
import time
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.cases import EXPLAIN, PREDICT
from bench.libraries import FITS, OURS, Settings, our_params
from bench.tables import log_loss

ROOT = Path(__file__).parents[1]
# Enough to compile every path, the threaded ones too.
_WARM_UP_ROWS = 20_000
# A model for timing predictions is fitted on this many rows, which fill trees of depth 8.
_MODEL_ROWS = 50_000
_ONE_ROW_CALLS = 500
_EXPLAINED_ROWS = 10_000


def _head(X: Any, count: int) -> Any:
    return X.iloc[:count] if hasattr(X, "iloc") else X[:count]


def peak_bytes() -> int:
    """Linux's getrusage would count the parent's memory too."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _restart_peak() -> int:
    """What the process holds now: its input, and the library's code. Elsewhere, its peak so far."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()


def _timed(function: Any, *arguments: Any) -> tuple[Any, dict[str, float]]:
    start = time.perf_counter()
    result = function(*arguments)
    return result, {"seconds": time.perf_counter() - start}


def _warm_up_batches(X: Any, y: np.ndarray, settings: Settings) -> None:
    """A large table grows batch by batch, as a small one does only when its stages are timed."""
    import gbdt_gpu as gg

    with redirect_stderr(io.StringIO()):
        gg.train(our_params(settings) | {"n_estimators": 1, "verbose": 2}, gg.Dataset(X, y))


def measure(
    library: str, kind: str, settings: Settings, tables: tuple[Any, ...]
) -> dict[str, float]:
    (X, y, held_out, truth), fit = tables, FITS[library]
    if kind == PREDICT:
        predict = fit(X[:_MODEL_ROWS], y[:_MODEL_ROWS], settings)
        predict(held_out)
        before = _restart_peak()
        figures = _timed(predict, X)[1]
        rows = (X[row : row + 1] for row in range(min(_ONE_ROW_CALLS, len(X))))
        figures["one row"] = statistics.median(_timed(predict, r)[1]["seconds"] for r in rows)
    elif kind == EXPLAIN:
        predict = fit(X[:_MODEL_ROWS], y[:_MODEL_ROWS], settings)
        explain = partial(predict, shap=True)
        explain(held_out[:2])
        before = _restart_peak()
        figures = _timed(explain, held_out[:_EXPLAINED_ROWS])[1]
    else:
        head = _head(X, _WARM_UP_ROWS), y[:_WARM_UP_ROWS]
        fit(*head, replace(settings, rounds=1))
        if library == OURS:
            _warm_up_batches(*head, settings)
        before = _restart_peak()
        predict, figures = _timed(fit, X, y, settings)
    figures["memory"] = peak_bytes() - before
    return figures | {"loss": log_loss(truth, np.asarray(predict(held_out)))}


def run_worker(
    library: str, kind: str, settings: Settings, data: Path, limit: float | None
) -> dict[str, float] | str:
    """The figures, or why there are none."""
    job = json.dumps([library, kind, vars(settings), str(data)])
    command = [sys.executable, "-m", "bench.worker", job]
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return f"stopped at {limit:.0f} s"
    if done.returncode:
        return "failed: " + (done.stderr.strip().splitlines() or [str(done.returncode)])[-1][:120]
    figures: dict[str, float] = json.loads(done.stdout.splitlines()[-1])
    return figures


def main() -> None:
    library, kind, settings, data = json.loads(sys.argv[1])
    with open(data, "rb") as file:
        tables = pickle.load(file)
    print("\n" + json.dumps(measure(library, kind, Settings(**settings), tables)))


if __name__ == "__main__":
    main()
