"""The parts of gpu_check.py that use the library. Each runs in a process of its own."""

import argparse
import importlib.util
import json
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np

import gbdt_gpu as gg
from bench import report
from bench.cases import GPU_SHAPES, Case
from bench.libraries import FITS, OURS, Settings, our_params
from bench.race import Result
from bench.tables import Shape, generate
from bench.worker import measure
from gbdt_gpu.api import selftest
from gbdt_gpu.backends.cuda import programs, runtime, tuning
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.launching import Kernel
from gbdt_gpu.cli import run
from gbdt_gpu.params import Params

_DEFINED = re.compile(r"__global__\s+void\s+(?:__launch_bounds__\(.*\)\s+)?(\w+)\s*\(")
_EXPLAINED = 20_000
_REHEARSAL = {"tall": Shape(300, 28), "wide": Shape(60, 40), "classes": Shape(100, 14, 3, 4)}


def kernels_by_file() -> dict[str, list[str]]:
    """From the text of kernels/, so that a file that no program names counts too."""
    paths = sorted(programs.KERNELS.glob("*.cu*"))
    return {path.name: _DEFINED.findall(path.read_text("utf-8")) for path in paths}


@contextmanager
def launching_every_kernel() -> Iterator[None]:
    """Print each kernel's launches within this, and exit with a failure if one has none."""
    launch, counts = Kernel.__call__, Counter[str]()

    def counted(kernel: Kernel, *arguments: Any) -> None:
        launch(kernel, *arguments)
        counts[kernel.name] += 1

    with mock.patch.object(Kernel, "__call__", counted):
        yield
    files = {file: names for file, names in kernels_by_file().items() if names}
    every = [name for names in files.values() for name in names]
    missed = [name for name in every if not counts[name]]
    print(f"\nLaunched {len(every) - len(missed)} of the {len(every)} kernels, so many times:")
    for file, names in files.items():
        print(f"  {file}: " + ", ".join(f"{name} {counts[name]}" for name in names))
    if missed:
        raise SystemExit(f"never launched: {', '.join(missed)}; add a case to api/selftest.py")


def doctor() -> None:
    """It runs the self-test afresh."""
    with launching_every_kernel():
        if status := run(["doctor"]):
            raise SystemExit(status)
        runtime.open_gpu()  # no driver is in order for the doctor, but not here


def small_cases() -> None:
    """Every kernel on little data, for compute-sanitizer."""
    with launching_every_kernel():
        if (verdict := selftest.run_self_test(CudaBackend(runtime.open_gpu()))) != selftest.PASSED:
            raise SystemExit(f"the self-test {verdict}")
    print("The models equal NumPy's.")


@contextmanager
def _timed_launches() -> Iterator[tuple[dict[str, float], Counter[str]]]:
    device, launch = runtime.open_gpu().device, Kernel.__call__
    seconds: dict[str, float] = {}
    counts: Counter[str] = Counter()

    def timed(kernel: Kernel, *arguments: Any) -> None:
        device.wait()
        start = time.perf_counter()
        launch(kernel, *arguments)
        device.wait()
        seconds[kernel.name] = seconds.get(kernel.name, 0.0) + time.perf_counter() - start
        counts[kernel.name] += 1

    with mock.patch.object(Kernel, "__call__", timed):
        yield seconds, counts


def _tune(tables: tuple[Any, ...], settings: Settings) -> None:
    """Time every launch shape afresh. Later fits of this process take the fastest."""
    FITS[OURS](tables[0], tables[1], replace(settings, rounds=tuning.TIMED_ROUNDS))
    print(f"Launch shapes, over {tuning.TIMED_ROUNDS} rounds, by CUDA events:\n")
    print("| Kernel | Shape | ms |\n|---|---|---|")
    for path in sorted(tuning.folder().glob("*.json")):
        record = json.loads(path.read_bytes())
        for shape, milliseconds in record["milliseconds"].items():
            print(f"| {record['kernel']} | {shape} | {milliseconds:.3f} |")


def _explains_alike(X: np.ndarray, y: np.ndarray, rows: np.ndarray, settings: Settings) -> bool:
    model, found = gg.train(our_params(settings), gg.Dataset(X, y)), []
    print(f"\nSHAP values of {len(rows):,} rows and {settings.rounds} rounds:", end="")
    for device in ("cuda", "cpu"):
        model.contributions(rows[:2], device=device)  # compile and plan
        start = time.perf_counter()
        found.append(model.contributions(rows, device=device))
        print(f" {time.perf_counter() - start:.3f} s on {device};", end="")
    print(f" they {'are equal' if (same := np.array_equal(found[0], found[1])) else 'DIFFER'}.")
    return same


def timings(shape: Shape, rounds: int, few_rounds: int, peer: bool) -> None:
    settings = Settings(rounds, 0, shape.classes, "cuda", Params().threads)
    tables = X, y, held_out, _ = generate(shape)
    fit, brief = FITS[OURS], replace(settings, rounds=few_rounds)
    _tune(tables, settings)
    fit(X[:1000], y[:1000], replace(settings, rounds=1))(held_out[:10])  # compile and load
    with _timed_launches() as (seconds, counts):
        on_gpu = fit(X, y, brief)(held_out)
    print(f"\n{few_rounds} rounds and a prediction, by the host's clock, waiting at each launch:\n")
    print("| Kernel | Launches | Total, ms | Each, µs |\n|---|---|---|---|")
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True):
        total, count = seconds[name], counts[name]
        print(f"| {name} | {count} | {total * 1e3:.2f} | {total / count * 1e6:.0f} |")

    same = np.array_equal(on_gpu, fit(X, y, replace(brief, device="cpu"))(held_out))
    print(f"\nAt this size, predictions {'equal' if same else 'DIFFER FROM'} the CPU model's.")
    same &= _explains_alike(X[:_EXPLAINED], y[:_EXPLAINED], held_out[:_EXPLAINED], settings)
    print("\nWhole fits, once each and in this process, so the peak memory is that of all so far:")
    # Leaf-wise, XGBoost takes a step for each node, and all rounds would outlast this check.
    for leaves, count in ((0, rounds), (255, max(1, rounds // 10))):
        libraries = (OURS, "XGBoost")[: 1 + peer]
        case = Case(
            f"{leaves} leaves" if leaves else "depth 8",
            shape,
            replace(settings, leaves=leaves, rounds=count),
            3,
            libraries=libraries,
        )
        result = Result(case, "generated")
        for library in libraries:
            try:
                result.runs[library] = [measure(library, case.kind, case.settings, tables)]
            except (RuntimeError, ValueError) as error:
                if library == OURS:
                    raise
                result.faults[library] = f"failed: {' '.join(str(error).split())[:200]}"
        print("", *report.targets([result]), "", *report.details([result]), sep="\n", flush=True)
    if not same:
        raise SystemExit(1)


def _has_xgboost_for_cuda() -> bool:
    if importlib.util.find_spec("xgboost") is None:
        return False
    import xgboost

    return bool(xgboost.build_info()["USE_CUDA"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["doctor", "small-cases", *GPU_SHAPES])
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    devices: Any = nullcontext()
    if options.rehearse:
        devices = importlib.import_module("tests.emulator.device").emulated_gpus()
    elif options.step == "small-cases":
        # The pool rounds sizes up and reuses memory, which hides overruns from the sanitizer.
        importlib.import_module("cupy").cuda.set_allocator(None)
    with (
        devices,
        TemporaryDirectory() as empty,
        mock.patch.object(tuning, "folder", return_value=Path(empty)),
    ):
        if options.step == "doctor":
            doctor()
        elif options.step == "small-cases":
            small_cases()
        elif options.rehearse:
            with mock.patch.object(tuning, "LARGE", 0):
                timings(_REHEARSAL[options.step], rounds=1, few_rounds=1, peer=False)
        else:
            timings(
                GPU_SHAPES[options.step], rounds=100, few_rounds=5, peer=_has_xgboost_for_cuda()
            )


if __name__ == "__main__":
    main()
