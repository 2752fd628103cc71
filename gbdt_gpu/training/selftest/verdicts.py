"""Run checks, and remember which kernels have passed on each model of card, driver and build."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import driver, programs
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.backends.cuda.runtime import Gpu, GpuMemoryError
from gbdt_gpu.backends.cuda.tuning import Tuner, Work
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.files import atomic_write, cache_directory, digest, source_digest
from gbdt_gpu.growth.compiling import interpreted
from gbdt_gpu.training.gpu_failures import SelfTestError
from gbdt_gpu.training.selftest.choosing import Check, check_for, of_every_kernel

PASSED = "passed"
_FAILED = "failed: "
# The name of the verdict on every kernel at once.
_ALL = "all"

_testing = threading.RLock()
# By the GPU's identity and the verdict's name: those that this process has reached or read.
_known: dict[tuple[str, str], str] = {}


@cache
def _build() -> str:
    return source_digest(Path(__file__).parents[2], programs.KERNELS)


def _path(gpu: Gpu, name: str) -> Path:
    key = digest([gpu.properties.identity, driver.release(), _build()])
    return cache_directory() / "verdicts" / key / name


def _recall(gpu: Gpu, name: str) -> str | None:
    key = gpu.properties.identity, name
    if key not in _known:
        _known[key] = ""
        with suppress(OSError, UnicodeError):
            _known[key] = _path(gpu, name).read_text("utf-8")
    verdict = _known[key]
    return verdict if verdict == PASSED or verdict.startswith(_FAILED) else None


def _remember(gpu: Gpu, name: str, verdict: str) -> None:
    _known[gpu.properties.identity, name] = verdict
    with suppress(OSError):
        path = _path(gpu, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(verdict.encode())


def _name(program: Program, kernel: str) -> str:
    return f"{kernel}-{digest([program.name, program.definitions])}"


def _fault_name(gpu: Gpu) -> str:
    """A wrong result may be one card's own fault, and is not held against others of its model."""
    return f"wrong-{gpu.properties.address}"


def _are_equal(actual: list[np.ndarray], expected: list[np.ndarray]) -> bool:
    return len(actual) == len(expected) and all(
        np.array_equal(one, other, equal_nan=one.dtype.kind == "f")
        for one, other in zip(actual, expected, strict=True)
    )


def run_check(gpu: Gpu, check: Check) -> str:
    """PASSED, or a sentence that begins "failed". The kernels that pass are trusted from now on."""

    def in_the_wanted_shape(gpu: Gpu, work: Work, name: str, shapes: Sequence[Any]) -> Tuner[Any]:
        wanted = check.variant.shape
        return Tuner(gpu, work, name, [max(shapes, key=lambda s: s[: len(wanted)] == wanted)])

    untrusted = Gpu(gpu.ordinal, gpu.device)
    try:
        # So few nodes are not worth loading Numba for.
        with interpreted(), np.errstate(all="ignore"):
            actual = check.work(CudaBackend(untrusted, tuner=in_the_wanted_shape), check.variant)
            expected = check.work(ReferenceBackend(), check.variant)
    except GpuMemoryError as error:
        error.gpu = gpu
        raise
    except Exception as error:
        # This may pass later, so it is not remembered.
        return f"{_FAILED}{type(error).__name__}: {error}"
    if not _are_equal(actual, expected):
        verdict = f"{_FAILED}the results of its {check.work.__name__} check differ from NumPy's"
        _remember(gpu, _fault_name(gpu), verdict)
        return verdict
    for program, kernel in untrusted.kernels_launched():
        if _recall(gpu, _name(program, kernel)) != PASSED:
            _remember(gpu, _name(program, kernel), PASSED)
    return PASSED


def _out_of_memory(error: GpuMemoryError) -> str:
    return f"{_FAILED}MemoryError: {error}"


def _refuse(gpu: Gpu, verdict: str) -> SelfTestError:
    return SelfTestError(f"the self-test of cuda:{gpu.ordinal} ({gpu.properties.name}) {verdict}")


def require_kernel(gpu: Gpu, program: Program, kernel: str) -> None:
    """Raise a SelfTestError unless this variant of the kernel has passed, or now does."""
    with _testing:
        name = _name(program, kernel)
        # Other kernels' expected variants spare compiling, but can lead a check past this one.
        for expected in (gpu.expected, {}):
            if _recall(gpu, name) == PASSED:
                return
            if (verdict := run_check(gpu, check_for(program, kernel, expected))) != PASSED:
                raise _refuse(gpu, verdict)
        if _recall(gpu, name) != PASSED:
            raise _refuse(gpu, f"{_FAILED}its check did not launch {kernel}")


def run_self_test(gpu: Gpu) -> str:
    """Check every kernel afresh: PASSED, or a sentence that begins "failed"."""
    with _testing:
        try:
            for check in of_every_kernel():
                if (verdict := run_check(gpu, check)) != PASSED:
                    return verdict
        except GpuMemoryError as error:
            return _out_of_memory(error)
        _remember(gpu, _fault_name(gpu), "")
        _remember(gpu, _ALL, PASSED)
    return PASSED


def require_card(gpu: Gpu, every_kernel: bool) -> None:
    """Raise a SelfTestError if it has ever computed wrongly, or cannot run a kernel."""
    if fault := _recall(gpu, _fault_name(gpu)):
        raise _refuse(gpu, fault)
    if every_kernel and not _recall(gpu, _ALL) and (verdict := run_self_test(gpu)) != PASSED:
        raise _refuse(gpu, verdict)
    try:
        gpu.kernel(programs.plain("fill"), "fill_channels")
    except GpuMemoryError as error:  # as when another program holds all of it
        raise _refuse(gpu, _out_of_memory(error)) from error
