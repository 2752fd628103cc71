"""The figures that are no race: scaling, what symmetric trees cost, and the time to start."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from bench.cases import FIT, WIDE, Case
from bench.libraries import OURS, Settings, our_params
from bench.race import stored
from bench.tables import Shape, generate, generate_sparse
from bench.worker import ROOT, run_worker

# Each with whether its columns are as skewed as words are.
_SYMMETRIC_TABLES = (
    (Shape(10_000, 20), False),
    (WIDE, False),
    (Shape(200_000, 100_000, entries=50), False),
    (Shape(20_000, 50_000, entries=100), True),
)
# The README's first example, for a library that takes neither text nor dates.
_LIGHTGBM_EXAMPLE = """
import lightgbm, pandas as pd
X = pd.DataFrame({"city": pd.Categorical(["Oslo", "Lima", None, "Lima"] * 25)})
X["visits"] = [3, None, 1, 8] * 25
X["joined"] = pd.date_range("2024-01-01", periods=100).astype("int64")
lightgbm.LGBMClassifier().fit(X, ["stays", "leaves"] * 50).predict(X[:2])
"""


class Figure(NamedTuple):
    title: str
    value: float
    unit: str
    target: float | None = None
    is_limit: bool = True


def _fit(settings: Settings, data: Path) -> dict[str, float]:
    outcome = run_worker(OURS, FIT, settings, data, None)
    if isinstance(outcome, str):
        raise RuntimeError(outcome)
    return outcome


def _fits_at_once(settings: Settings, data: Path, count: int) -> float:
    with ThreadPoolExecutor(count) as pool:
        runs = pool.map(_fit, [settings] * count, [data] * count)
        return statistics.mean(run["seconds"] for run in runs)


def scaling(case: Case, repeats: int) -> Iterator[Figure]:
    """Each ratio is the median over turns, of runs made one after the other."""
    settings, rows = case.settings, case.shape.rows
    brief, n = replace(settings, rounds=max(1, settings.rounds // 5)), settings.threads
    with stored(generate(case.shape)) as data:
        with stored(generate(replace(case.shape, rows=10 * rows))) as large:
            growth = [
                _fit(brief, large)["seconds"] / _fit(brief, data)["seconds"] for _ in range(repeats)
            ]
        title = f"Time for {10 * rows:,} rows over that for {rows:,}, {brief.rounds} rounds"
        yield Figure(title, statistics.median(growth), "x", 11)
        if settings.device != "cpu" or n < 2:
            return
        single = replace(settings, threads=1)
        turns = [
            (_fit(single, data), _fit(settings, data), _fits_at_once(single, data, n))
            for _ in range(repeats)
        ]
    gain = statistics.median(one["seconds"] / shared["seconds"] for one, shared, _ in turns)
    target = 1.8 if n == 2 else None
    yield Figure(f"Speed of {n} threads over one, {case.title}", gain, "x", target, False)
    most = statistics.median(n * one["seconds"] / together for one, _, together in turns)
    yield Figure(f"The machine's own limit: {n} one-thread fits at once, over one", most, "x")


def symmetric(settings: Settings, full: bool, repeats: int) -> Iterator[Figure]:
    """Beside our depth-wise trees of the same depth."""
    depthwise = replace(settings, depth=6)
    for shape, skewed in _SYMMETRIC_TABLES:
        shape = shape if full else replace(shape, rows=shape.rows // 5)
        size = shape.rows, shape.features, shape.entries
        with stored(generate_sparse(*size, skewed) if shape.entries else generate(shape)) as data:
            costs = [
                _fit(replace(depthwise, symmetric=True), data)["seconds"]
                / _fit(depthwise, data)["seconds"]
                for _ in range(repeats)
            ]
        title = f"Symmetric over depth-wise fit, depth 6: {shape}{', skewed' * skewed}"
        yield Figure(title, statistics.median(costs), "x", 1.5)


def _seconds(code: str, **environment: str) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-c", code]
    subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True, capture_output=True)
    return time.perf_counter() - start


def _seconds_when_new(code: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return _seconds(code, NUMBA_CACHE_DIR=folder, GBDT_GPU_CACHE=folder)


def starting(settings: Settings, repeats: int) -> Iterator[Figure]:
    import gbdt_gpu as gg

    X, y, _, _ = generate(Shape(50_000, 28))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        gg.train(our_params(settings), gg.Dataset(X, y)).save(path)
        score = f"import gbdt_gpu as gg; gg.load({str(path)!r}).predict([[0.5] * 28])"
        warm = statistics.median([_seconds(score) for _ in range(1 + repeats)][1:])
        title = f"New process: import, load {settings.rounds} trees of depth 8, score a row"
        yield Figure(title, warm, " s", 2)
        table = "X = numpy.random.default_rng(0).random((50_000, 28))"
        data, params = "gg.Dataset(X, X[:, 0] > X[:, 1])", our_params(replace(settings, rounds=10))
        first = f"import gbdt_gpu as gg, numpy; {table}; gg.train({params}, {data})"
    title = f"New process, empty caches: import, compile, and a small fit on `{settings.device}`"
    yield Figure(title, _seconds_when_new(first), " s", 30)
    if settings.device == "cpu" and find_spec("lightgbm"):
        example = (ROOT / "README.md").read_text("utf-8").split("```")[1].removeprefix("python")
        turns = (_seconds_when_new(example) / _seconds(_LIGHTGBM_EXAMPLE) for _ in range(repeats))
        title = "New process, empty caches: the README's first example, over LightGBM's time"
        yield Figure(title, statistics.median(turns), "x", 6)
