"""The parts of gpu_check.py that use the library. Each runs in a process of its own."""

import argparse
import importlib.util
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest import mock

import numpy as np

from bench.race import HEADER, fit_ours, race, shared_params
from bench.tables import Shape, generate
from gbdt_gpu.api import selftest
from gbdt_gpu.backends.cuda import runtime
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.cli import run
from gbdt_gpu.params import Params

# Each at full size, and for a rehearsal.
SHAPES = {
    "tall": (Shape(11_000_000, 28), Shape(300, 28)),
    "wide": (Shape(400_000, 2_000), Shape(60, 40)),
    "classes": (Shape(581_000, 54, 7, 44), Shape(100, 14, 3, 4)),
}


def small_cases() -> None:
    """Every kernel on little data, for compute-sanitizer."""
    if (verdict := selftest.run_self_test(CudaBackend(runtime.open_gpu()))) != selftest.PASSED:
        raise SystemExit(f"the self-test {verdict}")
    print("The models equal NumPy's.")


@contextmanager
def _timed_launches() -> Iterator[tuple[dict[str, float], Counter[str]]]:
    device, launch = runtime.open_gpu().device, runtime.Kernel.__call__
    seconds: dict[str, float] = {}
    counts: Counter[str] = Counter()

    def timed(kernel: runtime.Kernel, *arguments: Any) -> None:
        device.wait()
        start = time.perf_counter()
        launch(kernel, *arguments)
        device.wait()
        seconds[kernel.name] = seconds.get(kernel.name, 0.0) + time.perf_counter() - start
        counts[kernel.name] += 1

    with mock.patch.object(runtime.Kernel, "__call__", timed):
        yield seconds, counts


def timings(shape: Shape, rounds: int, few_rounds: int, peer: bool) -> None:
    params = shared_params(shape, "cuda", Params().threads)
    tables = X, y, held_out, _ = generate(shape)
    fit_ours(X[:1000], y[:1000], params, 1)(held_out[:10])  # compile and load
    with _timed_launches() as (seconds, counts):
        on_gpu = fit_ours(X, y, params, few_rounds)(held_out)
    print(f"{few_rounds} rounds and a prediction, by the host's clock, waiting for each launch:\n")
    print("| Kernel | Launches | Total, ms | Each, µs |\n|---|---|---|---|")
    for name in sorted(seconds, key=seconds.__getitem__, reverse=True):
        total, count = seconds[name], counts[name]
        print(f"| {name} | {count} | {total * 1e3:.2f} | {total / count * 1e6:.0f} |")

    same = np.array_equal(on_gpu, fit_ours(X, y, {**params, "device": "cpu"}, few_rounds)(held_out))
    print(f"\nAt this size, predictions {'equal' if same else 'DIFFER FROM'} the CPU model's.")
    print(f"\nWhole fits of {rounds} rounds{'' if peer else ', without XGBoost'}:\n")
    lines = race(shape, tables, params, rounds, repeats=2, peer=peer)
    print("", HEADER, *lines, sep="\n")
    if not same:
        raise SystemExit(1)


def _has_xgboost_for_cuda() -> bool:
    if importlib.util.find_spec("xgboost") is None:
        return False
    import xgboost

    return bool(xgboost.build_info()["USE_CUDA"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["doctor", "small-cases", *SHAPES])
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    devices: Any = nullcontext()
    if options.rehearse:
        devices = importlib.import_module("tests.emulator.device").emulated_gpus()
    elif options.step == "small-cases":
        # The pool rounds sizes up and reuses memory, which hides overruns from the sanitizer.
        importlib.import_module("cupy").cuda.set_allocator(None)
    with devices:
        if options.step == "doctor":
            status = run(["doctor"])
            runtime.open_gpu()  # no driver is in order for the doctor, but not here
            raise SystemExit(status)
        if options.step == "small-cases":
            small_cases()
        elif options.rehearse:
            timings(SHAPES[options.step][1], rounds=1, few_rounds=1, peer=False)
        else:
            timings(SHAPES[options.step][0], rounds=100, few_rounds=5, peer=_has_xgboost_for_cuda())


if __name__ == "__main__":
    main()
