"""What a fit costs the host, counted and timed through real CuPy. Nothing here runs on a GPU.

CuPy has the stand-in of tests/emulator beneath it, which must be active. But for `set_up`, this
uses only the package's public names, so that `in_new_process` can measure another commit too.
"""

import gc
import json
import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import gbdt_gpu as gg
from bench.tables import Shape, generate
from tests.emulator import build, stand_in

ROOT = Path(__file__).parents[2]
_ROUNDS, _REPLAYS = 4, 60
# So many rows fill every bin, and so give downloads of the size that a larger table's have.
_RECORDED_ROWS = 300


class RoundCase(NamedTuple):
    """With the most syncs and launches that a round may have."""

    shape: Shape
    params: dict[str, Any]
    syncs: int
    launches: int | None = None


_TABLE, _DEPTH_8 = Shape(10_000, 16), {"max_depth": 8}
_LEAVES = {"grow_policy": "leafwise", "max_leaves": 255}
_EVERY_LIMIT = {
    "sampling": "goss",
    "colsample_bytree": 0.8,
    "colsample_bylevel": 0.8,
    "monotone_constraints": {0: 1},
    "interaction_constraints": [[0, 1, 2, 3, 4, 5], [4, 5, 6, 7, 8, 9]],
    "min_child_samples": 20,
}
_CLASSES = Shape(3000, 24, classes=7, indicators=14)
ROUND_CASES = {
    "Depth 8": RoundCase(_TABLE, _DEPTH_8, 1, 30),
    "7 classes, bundles": RoundCase(_CLASSES, _DEPTH_8, 1, 30),
    "Categories, subsample, min_child_samples": RoundCase(
        Shape(3000, 8, indicators=2),
        _DEPTH_8 | {"categorical_features": [7], "subsample": 0.7, "min_child_samples": 20},
        1,
        30,
    ),
    "GOSS, column sampling, constraints, min_child_samples": RoundCase(
        _CLASSES, _DEPTH_8 | _EVERY_LIMIT | {"colsample_bynode": 0.8}, 1
    ),
    "The same, symmetric": RoundCase(
        _CLASSES, _DEPTH_8 | _EVERY_LIMIT | {"grow_policy": "symmetric"}, 1
    ),
    "Poisson, DART, 1,000 bins": RoundCase(
        Shape(3000, 4),
        _DEPTH_8 | {"objective": "poisson", "booster": "dart", "rate_drop": 0.5, "max_bin": 1000},
        1,
    ),
    "On a GPU that is not the current one": RoundCase(
        Shape(3000, 4), _DEPTH_8 | {"device": "cuda:1"}, 1, 30
    ),
    "255 leaves": RoundCase(_TABLE, _LEAVES, 20, 80),
    "255 leaves, min_child_samples=20": RoundCase(
        Shape(30_000, 16), _LEAVES | {"min_child_samples": 20}, 20, 80
    ),
}
MOST_SET_DEVICE_CALLS = 2
# The first also pays for the stand-in's memory.
_SET_UP_REPLAYS = 3
TIMED_CASES = "Depth 8", "255 leaves"


def params_of(case: RoundCase) -> dict[str, Any]:
    objective = "softmax" if case.shape.classes > 2 else "logistic"
    usual = {"objective": objective, "n_estimators": _ROUNDS, "learning_rate": 0.1}
    return usual | {"device": "cuda", "verbose": 0} | case.params


def count_round(case: RoundCase) -> tuple[dict[str, float], gg.Model]:
    """The mean between the ends of rounds. Each may queue the next, so one more is planned."""
    marks: list[Counter[str]] = []
    X, y = generate(case.shape)[:2]
    params = params_of(case)
    n_rounds = params["n_estimators"]

    def mark_and_stop(_: Any) -> bool:
        marks.append(stand_in.counts())
        return bool(len(marks) == n_rounds)

    params["n_estimators"] += 1
    model = gg.train(params, gg.Dataset(X, y), callbacks=[mark_and_stop])
    return {name: (marks[-1][name] - n) / (len(marks) - 1) for name, n in marks[0].items()}, model


def round_seconds(case: RoundCase) -> float:
    """The host's CPU time for a round whose device answers at once: the median of some replays."""
    X, y = generate(case.shape)[:2]

    def fit() -> float:
        clock: list[float] = []
        note = [lambda _: clock.append(time.process_time())]
        gg.train(params_of(case), gg.Dataset(X, y), callbacks=note)
        return (clock[-2] - clock[0]) / (len(clock) - 2)  # the last round queues no other

    fit()  # any self-test is over, and will not be recorded
    with stand_in.mode(stand_in.Mode.RECORD):
        fit()
    times = []
    for _ in range(_REPLAYS):
        with stand_in.mode(stand_in.Mode.REPLAY):
            times.append(fit())
    return float(np.median(times))


def peak_bytes(case: RoundCase) -> int:
    """The most device memory that a fit holds at once, without CuPy's pool."""
    import cupy

    X, y = generate(case.shape)[:2]
    params = params_of(case) | {"n_estimators": 2}
    gg.train(params | {"n_estimators": 1}, gg.Dataset(X, y))  # with any self-test
    allocator = cupy.cuda.get_allocator()
    cupy.cuda.set_allocator(None)
    try:
        gc.collect()
        stand_in.restart_peak()
        before = stand_in.counts()["used_bytes"]
        gg.train(params, gg.Dataset(X, y))
        return int(stand_in.counts()["peak_bytes"] - before)
    finally:
        cupy.cuda.set_allocator(allocator)


def set_up(n_rows: int, n_features: int, on_device: bool) -> tuple[Counter[str], float]:
    """The counts and CPU seconds of a fit of no rounds. A small table's downloads are replayed for
    it, since the emulator could not finish a large one.
    """
    import cupy

    from gbdt_gpu.backends.cuda import edges
    from gbdt_gpu.data.binning.sample import SAMPLE_ROWS

    def with_every_row_filled(*arguments: Any, cut_sample: Any = edges.cut_sample) -> Any:
        cuts = cut_sample(*arguments)
        return cuts._replace(n_filled=np.full(n_features, min(n_rows, SAMPLE_ROWS)))

    params = {"objective": "logistic", "n_estimators": 0, "device": "cuda", "verbose": 0}
    small = np.random.default_rng(0).standard_normal((_RECORDED_ROWS, n_features), np.float32)
    y = np.arange(n_rows) % 2
    stand_in.setup().memory_bytes = 80 << 30
    try:
        for mode in (stand_in.Mode.RUN, stand_in.Mode.RECORD):  # the first has any self-test
            X = cupy.asarray(small) if on_device else small
            with stand_in.mode(mode):
                gg.train(params, gg.Dataset(X, y[:_RECORDED_ROWS]))
        X = (cupy.empty if on_device else np.ones)((n_rows, n_features), np.float32)
        seconds = []
        for _ in range(_SET_UP_REPLAYS):
            with (
                stand_in.mode(stand_in.Mode.REPLAY),
                mock.patch.object(edges, "cut_sample", with_every_row_filled),
            ):
                before, start = stand_in.counts(), time.process_time()
                gg.train(params, gg.Dataset(X, y))
                seconds.append(time.process_time() - start)
                counts = stand_in.counts() - before
        return counts, float(np.median(seconds))
    finally:
        del X
        cupy.get_default_memory_pool().free_all_blocks()
        stand_in.setup().memory_bytes = stand_in.MEMORY_BYTES


def first_use(started: float) -> dict[str, Any]:
    """From the process's start to a default fit's first tree, less the emulator's own time."""
    X = np.random.default_rng(0).standard_normal((2000, 28), np.float32)
    params = {"objective": "logistic", "n_estimators": 1, "max_depth": 8, "device": "cuda"}
    gg.train(params, gg.Dataset(X, X[:, 0] > X[:, 1]))
    return {
        "seconds": time.time() - started - stand_in.own_seconds(),
        "programs": len(stand_in.programs),
        "imports_numba": "numba" in sys.modules,
    }


def in_new_process(what: str, package_folder: Path = ROOT, name: str = "") -> Any:
    """One of `main`'s figures, for the gbdt_gpu in that folder. First use has empty caches."""
    with TemporaryDirectory() as empty:
        path = os.pathsep.join([str(package_folder), str(ROOT)])
        caches = {"GBDT_GPU_CACHE": str(build.BUILD.parent / "stand_in")}
        if what == "first_use":
            caches = {"GBDT_GPU_CACHE": empty, "NUMBA_CACHE_DIR": empty}
        command = [sys.executable, "-m", "bench.budget.host", what, name, str(time.time())]
        environment = os.environ | caches | {"PYTHONPATH": path}
        return json.loads(subprocess.check_output(command, cwd=package_folder, env=environment))


def main() -> None:
    what, name, started = sys.argv[1:]
    stand_in.activate()
    figures: dict[str, Any] = {
        "first_use": lambda: first_use(float(started)),
        "counts": lambda: {key: count_round(case)[0] for key, case in ROUND_CASES.items()},
        "seconds": lambda: round_seconds(ROUND_CASES[name]),
        "peak": lambda: {key: peak_bytes(case) for key, case in ROUND_CASES.items()},
        "set_up": lambda: set_up(*json.loads(name)),
    }
    print(json.dumps(figures[what]()))


if __name__ == "__main__":
    main()
