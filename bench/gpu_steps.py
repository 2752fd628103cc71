"""The parts of gpu_check.py that use the library. Each runs in a process of its own."""

import argparse
import importlib.util
import json
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np

import gbdt_gpu as gg
from bench import gpu_ranks, report
from bench.cases import EXPLAIN, FIT, GPU_SHAPES, PREDICT, Case
from bench.libraries import OURS, Settings, our_params
from bench.race import Result
from bench.tables import Shape, generate
from bench.worker import measure
from gbdt_gpu.backends.cuda import programs, runtime, tuning
from gbdt_gpu.backends.cuda.launching import Launch
from gbdt_gpu.cli import run
from gbdt_gpu.params import Params
from gbdt_gpu.training.selftest import verdicts

_DEFINED = re.compile(r"__global__\s+void\s+(?:__launch_bounds__\(.*\)\s+)?(\w+)\s*\(")
_COMPARED_SHAP_ROWS = 2000
# XGBoost's time over ours.
_TARGETS = {FIT: 3, PREDICT: 2, EXPLAIN: 2}
_PARITY_SHAPES = (
    replace(GPU_SHAPES["tall"], rows=2_000_000),
    replace(GPU_SHAPES["wide"], rows=40_000),
    GPU_SHAPES["classes"],
)
_REHEARSAL = {"tall": Shape(300, 28), "wide": Shape(60, 40), "classes": Shape(100, 14, 3, 4)}


def kernels_by_file() -> dict[str, list[str]]:
    """From the text of kernels/, so that a file that no program names counts too."""
    paths = sorted(programs.KERNELS.glob("*.cu*"))
    return {path.name: _DEFINED.findall(path.read_text("utf-8")) for path in paths}


@contextmanager
def launching_every_kernel() -> Iterator[None]:
    """Print each kernel's launches within this, and exit with a failure if one has none."""
    start, counts = Launch.__call__, Counter[str]()

    def counted(launch: Launch, *grid: Any) -> None:
        start(launch, *grid)
        counts[launch.kernel.name] += 1

    with mock.patch.object(Launch, "__call__", counted):
        yield
    files = {file: names for file, names in kernels_by_file().items() if names}
    every = [name for names in files.values() for name in names]
    missed = [name for name in every if not counts[name]]
    print(f"\nLaunched {len(every) - len(missed)} of the {len(every)} kernels, so many times:")
    for file, names in files.items():
        print(f"  {file}: " + ", ".join(f"{name} {counts[name]}" for name in names))
    if missed:
        raise SystemExit(f"never launched: {', '.join(missed)}; add a check to training/selftest")


def doctor() -> None:
    """It runs the self-test afresh."""
    with launching_every_kernel():
        if status := run(["doctor"]):
            raise SystemExit(status)
        runtime.open_gpu()  # the doctor accepts a machine without a driver, but this check does not


def small_cases() -> None:
    """Every kernel on little data, for compute-sanitizer."""
    with launching_every_kernel():
        if (verdict := verdicts.run_self_test(runtime.open_gpu())) != verdicts.PASSED:
            raise SystemExit(f"the self-test {verdict}")
    print("The models equal NumPy's.")


@contextmanager
def _timed_launches() -> Iterator[tuple[dict[str, float], Counter[str]]]:
    device, start = runtime.open_gpu().device, Launch.__call__
    seconds: dict[str, float] = {}
    counts: Counter[str] = Counter()

    def timed(launch: Launch, *grid: Any) -> None:
        device.wait()
        began, name = time.perf_counter(), launch.kernel.name
        start(launch, *grid)
        device.wait()
        seconds[name] = seconds.get(name, 0.0) + time.perf_counter() - began
        counts[name] += 1

    with mock.patch.object(Launch, "__call__", timed):
        yield seconds, counts


def _settings(shape: Shape, rounds: int, leaves: int = 0) -> Settings:
    return Settings(rounds, leaves, shape.classes, "cuda", Params().threads)


def parity(shapes: Iterable[Shape], rounds: int) -> None:
    """Models, predictions and SHAP values beside the CPU's."""
    print("| Table | Trees | Model | Predictions | SHAP values |\n|---|---|---|---|---|")
    all_equal = True
    for shape in shapes:
        X, y, held_out, _ = generate(shape)
        for leaves in (0, 255):
            outcomes = []
            for device in ("cuda", "cpu"):
                settings = replace(_settings(shape, rounds, leaves), device=device)
                model = gg.train(our_params(settings), gg.Dataset(X, y))
                predictions = model.predict(held_out, device=device)
                values = model.contributions(held_out[:_COMPARED_SHAP_ROWS], device=device)
                outcomes.append((model.fingerprint(), predictions.tobytes(), values.tobytes()))
            equal = [on_gpu == on_cpu for on_gpu, on_cpu in zip(*outcomes, strict=True)]
            verdicts = " | ".join("equal" if same else "**DIFFER**" for same in equal)
            print(f"| {shape} | {_growth(leaves)} | {verdicts} |")
            all_equal &= all(equal)
    if not all_equal:
        raise SystemExit(1)


def pages(shape: Shape, rounds: int) -> None:
    """A fit whose bins stream through the card, beside one whose bins are on it."""
    X, y, _, _ = generate(shape)
    # Enough for the rows' scores and gradients, and for about half of their bins.
    limit = shape.rows * (32 + shape.features + 8)
    print(f"{shape}, with a limit of {limit / 1e6:,.0f} MB.\n")
    print("| Rows | Model | A round in memory, ms | In pages, ms |\n|---|---|---|---|")
    all_equal = True
    for subsample in (1.0, 0.1):
        models, times = [], []
        for memory_limit in (None, limit):
            ends: list[float] = []
            params = {"subsample": subsample, "memory_limit": memory_limit}
            params = our_params(_settings(shape, rounds)) | params
            note_end = partial(lambda ends, _: ends.append(time.perf_counter()), ends)
            models.append(gg.train(params, gg.Dataset(X, y), callbacks=note_end).fingerprint())
            times.append(f"{1e3 * np.median(np.diff(ends)):.1f}")
        verdict = "equal" if models[0] == models[1] else "**DIFFER**"
        print(f"| {subsample:.0%} | {verdict} | {' | '.join(times)} |")
        all_equal &= models[0] == models[1]
    if not all_equal:
        raise SystemExit(1)


def _growth(leaves: int) -> str:
    return f"{leaves} leaves" if leaves else "depth 8"


def race(shape: Shape, rounds: int, repeats: int, peer: bool) -> None:
    """Whole fits from the raw array, batch prediction and SHAP values."""
    on_host, libraries = generate(shape), (OURS, "XGBoost")[: 1 + peer]
    print(f"The libraries take {repeats} turns each, in one process.")
    deep = _settings(shape, rounds)
    cases = [
        (_growth(0), deep, FIT, on_host),
        # Leaf-wise, XGBoost takes a step for each node, and all rounds would outlast this check.
        (_growth(255), _settings(shape, max(1, rounds // 5), leaves=255), FIT, on_host),
        ("prediction", deep, PREDICT, on_host),
        ("SHAP", deep, EXPLAIN, on_host),
    ]
    if peer:
        on_device = importlib.import_module("cupy").asarray(on_host[0]), *on_host[1:]
        cases.append((f"{_growth(0)}, X on the device", deep, FIT, on_device))
        cases.append(("prediction, X on the device", deep, PREDICT, on_device))
    else:
        print("XGBoost's CUDA build is not installed, so there are no ratios.")
    for name, settings, kind, tables in cases:
        case = Case(name, shape, settings, _TARGETS[kind], kind=kind, libraries=libraries)
        result = Result(case, "generated")
        for library in libraries * repeats:
            try:
                figures = measure(library, kind, settings, tables)
                result.runs.setdefault(library, []).append(figures)
            except (RuntimeError, ValueError) as error:
                if library == OURS:
                    raise
                result.faults[library] = f"failed: {' '.join(str(error).split())[:200]}"
        print("", *report.targets([result]), "", *report.details([result]), sep="\n", flush=True)


def kernel_times(shape: Shape, rounds: int) -> None:
    X, y, held_out, _ = generate(shape)
    settings = _settings(shape, rounds)

    def work(n_rounds: int) -> None:
        model = gg.train(our_params(replace(settings, rounds=n_rounds)), gg.Dataset(X, y))
        model.predict(held_out, device="cuda")
        model.contributions(held_out[:_COMPARED_SHAP_ROWS], device="cuda")

    work(1 + tuning.TIMED_ROUNDS)  # compiles, and times every launch shape
    print(f"\n### {shape}\n\nLaunch shapes, over {tuning.TIMED_ROUNDS} rounds, by CUDA events:\n")
    print("| Kernel | Shape | ms |\n|---|---|---|")
    for path in sorted(tuning.folder().glob("*.json")):
        record = json.loads(path.read_bytes())
        for launch_shape, milliseconds in record["milliseconds"].items():
            print(f"| {record['kernel']} | {launch_shape} | {milliseconds:.3f} |")
    with _timed_launches() as (seconds, counts):
        work(rounds)
    print(f"\n{rounds} rounds, predictions and SHAP values, waiting at each launch:\n")
    print("| Kernel | Launches | Total, ms | Each, µs |\n|---|---|---|---|")
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True):
        total, count = seconds[name], counts[name]
        print(f"| {name} | {count} | {total * 1e3:.2f} | {total / count * 1e6:.0f} |")


def _has_xgboost_for_cuda() -> bool:
    if importlib.util.find_spec("xgboost") is None:
        return False
    import xgboost

    return bool(xgboost.build_info()["USE_CUDA"])


@contextmanager
def _tuning_afresh() -> Iterator[None]:
    with (
        TemporaryDirectory() as empty,
        mock.patch.object(tuning, "folder", return_value=Path(empty)),
    ):
        yield


def _run(step: str, shape: str | None, rehearse: bool) -> None:
    shapes = _REHEARSAL if rehearse else GPU_SHAPES
    if step == "doctor":
        doctor()
    elif step == "small-cases":
        small_cases()
    elif step == "parity":
        # Above the size of the sample for bin edges, and of a page; but quick for the CPU.
        parity(_REHEARSAL.values() if rehearse else _PARITY_SHAPES, rounds=1 if rehearse else 5)
    elif step == "pages":
        pages(Shape(300, 4) if rehearse else shapes["tall"], rounds=2 if rehearse else 10)
    elif step == "nccl":
        shape_of_ranks = Shape(100, 4) if rehearse else _PARITY_SHAPES[0]
        gpu_ranks.check(shape_of_ranks, rounds=2 if rehearse else 20, rehearse=rehearse)
    elif step == "race":
        peer = not rehearse and _has_xgboost_for_cuda()
        rounds, repeats = (1, 1) if rehearse else (100, 3)
        race(shapes[shape or "tall"], rounds, repeats, peer)
    else:
        for table in [shapes[shape]] if shape else shapes.values():
            with _tuning_afresh(), mock.patch.object(tuning, "LARGE", 0):
                kernel_times(table, rounds=1 if rehearse else 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = "doctor", "parity", "pages", "nccl", "race", "kernels", "small-cases"
    parser.add_argument("step", choices=names)
    parser.add_argument("shape", nargs="?", choices=list(GPU_SHAPES))
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    devices: Any = nullcontext()
    if options.rehearse:
        devices = importlib.import_module("tests.emulator.device").emulated_gpus()
    elif options.step == "small-cases":
        # The pool rounds sizes up and reuses memory, which hides overruns from the sanitizer.
        importlib.import_module("cupy").cuda.set_allocator(None)
    with devices:
        _run(options.step, options.shape, options.rehearse)


if __name__ == "__main__":
    main()
