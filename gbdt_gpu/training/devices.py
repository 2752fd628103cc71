"""From the `device` parameter to a backend."""

import logging
import os
import warnings
from functools import lru_cache

from gbdt_gpu.backends.cuda import driver, runtime
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.runtime import NoGpuError, open_gpu
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.data.table.host_tables import home_gpu
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.files import note_verbosity
from gbdt_gpu.params import Params, parse_params
from gbdt_gpu.training import first_runs
from gbdt_gpu.training.first_runs import FirstRunBackend, TaskCost
from gbdt_gpu.training.gpu_failures import SelfTestError, distrust
from gbdt_gpu.training.selftest import verdicts

logger = logging.getLogger("gbdt_gpu")

_ADVICE = "run `gbdt-gpu doctor` for the remedy"
# Why there is no GPU: each reason is logged only once.
_reasons_said: set[str] = set()

runtime.guard_kernels(verdicts.require_kernel)


def _require_driver() -> None:
    if driver.cuda_version() is None:
        raise NoGpuError("there is no NVIDIA driver")


def _is_list(device: str) -> bool:
    return device == "cuda:all" or "," in device


def _listed_ordinals(device: str) -> list[int]:
    """They count among the GPUs that CUDA_VISIBLE_DEVICES leaves. None of those is opened."""
    _require_driver()
    if not (count := runtime.device_class().count()):
        raise NoGpuError("CUDA finds no GPU")
    if device == "cuda:all":
        return list(range(count))
    ordinals = list(map(int, device.removeprefix("cuda:").split(",")))
    if max(ordinals) >= count:
        raise NoGpuError(f"there is no GPU number {max(ordinals)}: CUDA finds {count}")
    return ordinals


def _unusable(device: str, error: NoGpuError) -> RuntimeError:
    return RuntimeError(f"device {device!r} cannot be used: {error}; {_ADVICE}")


def listed_gpus(device: str) -> list[int]:
    """The GPUs of "cuda:all", or of a list such as "cuda:0,1". Any other device has none."""
    try:
        return _listed_ordinals(device) if _is_list(device) else []
    except NoGpuError as error:
        raise _unusable(device, error) from error


def _ordinal(device: str, default: int | None = None) -> int | None:
    """Of a list, the first."""
    if _is_list(device):
        return _listed_ordinals(device)[0]
    number = device.partition(":")[2]
    return int(number) if number else default


def _trusted_gpu(ordinal: int | None, threads: int = 1, every_kernel: bool = False) -> CudaBackend:
    _require_driver()
    if reason := distrust.get():
        raise SelfTestError(reason)
    backend = CudaBackend(open_gpu(ordinal), threads)
    verdicts.require_card(backend.gpu, every_kernel)
    return backend


def _cpu(threads: int) -> Backend:
    from gbdt_gpu.backends.cpu.backend import CpuBackend  # importing Numba takes a while

    return CpuBackend(threads)


def _spares_compiling(task: TaskCost) -> bool:
    from gbdt_gpu.backends.cpu.backend import uncompiled_code

    if task.seconds > first_runs.ALLOWANCE_SECONDS:
        return False
    code_name = uncompiled_code(task.is_prediction)
    return code_name is not None and first_runs.allowance.spend(task.seconds, code_name)


def _on_host(threads: int, task: TaskCost | None, reason: str) -> tuple[Backend, str]:
    """`reason` is why no GPU is used."""
    try:
        if task and _spares_compiling(task):
            return FirstRunBackend(), f"{reason}, and the CPU's code is not yet compiled"
        return _cpu(threads), reason
    except ImportError as error:
        warnings.warn(f"using NumPy, which is slow: {error}", RuntimeWarning, stacklevel=5)
        return ReferenceBackend(), f"{reason}, and Numba cannot be imported"


def _automatic(
    threads: int, home: int | None, every_kernel: bool, task: TaskCost | None
) -> tuple[Backend, str]:
    try:
        return _trusted_gpu(home, threads, every_kernel), "it has failed no self-test"
    except NoGpuError as error:
        reason = str(error)
        if isinstance(error, SelfTestError):
            message = f"using the CPU, because {reason}; {_ADVICE}"
            warnings.warn(message, RuntimeWarning, stacklevel=4)
        elif os.environ.get("GBDT_GPU_EXPECTED") and reason not in _reasons_said:
            # The CUDA image sets that variable.
            _reasons_said.add(reason)
            logger.warning("gbdt_gpu is using the CPU, because %s; %s", reason, _ADVICE)
    return _on_host(threads, task, reason)


def choose_backend(
    params: Params,
    home: int | None = None,
    every_kernel: bool = False,
    task: TaskCost | None = None,
) -> Backend:
    """`home` is the GPU that holds the data, if one does. Work that cannot start again on the CPU
    has `every_kernel` tested now. A `task` that is small enough may be left to NumPy.
    """
    note_verbosity(params.verbose)
    if params.device == "numpy":
        return ReferenceBackend()
    if params.device == "cpu":
        return _cpu(params.threads)
    if params.device == "auto":
        backend, reason = _automatic(params.threads, home, every_kernel, task)
        logger.info("device 'auto' chose %s: %s", backend.description, reason)
        return backend
    try:
        backend = _trusted_gpu(_ordinal(params.device, home), params.threads, every_kernel)
    except NoGpuError as error:
        raise _unusable(params.device, error) from error
    if _is_list(params.device):
        logger.info("device %r: this work runs on one GPU, %s", params.device, backend.name)
    return backend


@lru_cache(typed=True)
def _kept_placement(device: str | None, n_jobs: int | None) -> Params:
    return parse_params({"device": device, "n_jobs": n_jobs})


def _placement(device: str | None, n_jobs: int | None = None) -> Params:
    """The usual values are checked only once, since that takes as long as to predict a row."""
    if isinstance(device, str | None) and isinstance(n_jobs, int | None):
        return _kept_placement(device, n_jobs)
    return parse_params({"device": device, "n_jobs": n_jobs})


def backend_for(
    features: InputTable,
    device: str | None = None,
    n_jobs: int | None = None,
    every_kernel: bool = False,
    task: TaskCost | None = None,
) -> Backend:
    """The backend for a finished model's work on `features`."""
    return choose_backend(_placement(device, n_jobs), home_gpu(features.table), every_kernel, task)


def backend_for_request(device: str | None, n_jobs: int | None) -> Backend:
    """The backend for a few rows as dicts, as a service gets them.

    "auto" spares them the trip to a GPU, and compiles for the CPU at once, since more will come.
    """
    params = _placement(device, n_jobs)
    if params.device == "auto":
        return _on_host(params.threads, task=None, reason="the rows are few")[0]
    return choose_backend(params)


def lacks_gpu(device: str) -> bool:
    """Whether `device` names a GPU that cannot be used here."""
    device = _placement(device).device
    try:
        if device.startswith("cuda"):
            _trusted_gpu(_ordinal(device))
    except NoGpuError:
        return True
    return False
