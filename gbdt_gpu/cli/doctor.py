"""`gbdt-gpu doctor`."""

import os
import platform
from collections.abc import Iterator
from typing import NamedTuple

import typer

from gbdt_gpu import extras
from gbdt_gpu.backends.cuda import compiler, driver, runtime
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.params import Params
from gbdt_gpu.training.selftest.verdicts import PASSED, run_self_test

_PACKAGES = ("gbdt-gpu", "numpy", "numba", *extras.CUPY_PACKAGES, "cuda-bindings", "cuda-toolkit")
_DRIVER_REMEDY = (
    "install NVIDIA's driver, 525 or later; on Ubuntu: sudo ubuntu-drivers install && sudo reboot "
    "(a container needs: docker run --gpus all)"
)


class Finding(NamedTuple):
    subject: str
    text: str
    remedy: str = ""


def _package_remedy() -> str:
    return extras.install_command(driver.suitable_extra() or "cuda13")


def _start_remedy(error: str) -> str:
    if "CuPy" in error or "InsufficientDriver" in error:
        return _package_remedy()
    if "NoDevice" in error and "CUDA_VISIBLE_DEVICES" in os.environ:
        return "unset CUDA_VISIBLE_DEVICES"
    return f"sudo reboot, as after any upgrade of the driver; if that fails, {_DRIVER_REMEDY}"


def _examine_gpu(ordinal: int) -> Iterator[Finding]:
    subject = f"GPU {ordinal}"
    try:
        backend = CudaBackend(runtime.open_gpu(ordinal))
    except runtime.NoGpuError as error:
        yield Finding(subject, str(error), "free this GPU or pick another; or pass --device cpu")
        return
    properties = backend.gpu.properties
    yield Finding(
        subject,
        f"{properties.name}, sm_{properties.architecture}, "
        f"{properties.multiprocessors} multiprocessors, {properties.shared_bytes >> 10} KB shared "
        f"memory, {backend.gpu.device.free_bytes() / 2**30:.1f} GB free",
    )
    if properties.architecture not in compiler.architectures():
        upgrade = f"{_package_remedy()} --upgrade --upgrade-strategy eager"
        fault = f"this NVRTC cannot compile for sm_{properties.architecture}"
        yield Finding("Self-test", fault, upgrade)
        return
    verdict = run_self_test(backend.gpu)
    remedy = "pass --device cpu, which gives the same model, and report this output as a bug"
    yield Finding("Self-test", verdict, "" if verdict == PASSED else remedy)


def _examine() -> Iterator[Finding]:
    yield Finding("Python", f"{platform.python_version()}, {Params().threads} CPU threads")
    yield Finding("Packages", ", ".join(map(" ".join, extras.installed(_PACKAGES).items())))
    version = driver.cuda_version()
    if version is None:
        yield Finding("Driver", "none found, so training uses the CPU", _DRIVER_REMEDY)
    else:
        remedy = _DRIVER_REMEDY if version[0] < 12 else ""
        yield Finding("Driver", f"for CUDA {version[0]}.{version[1]} {driver.release()}", remedy)
    try:
        yield Finding("NVRTC", "{}.{}".format(*compiler.nvrtc_version()))
    except (ImportError, RuntimeError) as error:
        yield Finding("NVRTC", f"not usable ({runtime.first_line(error)})", _package_remedy())
        return
    if version is None:
        return
    try:
        count = runtime.device_class().count()
    except runtime.NoGpuError as error:
        yield Finding("GPU", str(error), _start_remedy(str(error)))
        return
    for ordinal in range(count):
        yield from _examine_gpu(ordinal)
    if count > 1:  # one GPU needs no Dask, so its lack is no fault
        ready = f"shares a fit among these {count} GPUs"
        has_dask = extras.installed(["distributed"])
        yield Finding("cuda:all", ready if has_dask else extras.advice("dask", "this device"))


def doctor() -> None:
    """Check the driver, the packages and each GPU, and say how to mend what is missing."""
    faults = False
    for finding in _examine():
        print(f"{finding.subject + ':':11}{' '.join(finding.text.split())}", flush=True)
        if finding.remedy:
            faults = True
            print(f"  To mend: {finding.remedy}")
    # A machine with no driver is in order: it uses its CPU.
    if faults and driver.cuda_version() is not None:
        raise typer.Exit(1)
