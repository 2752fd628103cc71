"""The places where a model can be trained. Tests that take one run on each."""

import gc
import os
import re
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

import gbdt_gpu as gg
from gbdt_gpu.backends.cuda import runtime
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.params import parse_params
from gbdt_gpu.training import first_runs
from gbdt_gpu.training.devices import choose_backend
from tests.emulator.device import emulated_gpus

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# The emulated cards differ only in the shapes of their launches, and three threads share work as
# two do. So only these tests run everywhere, and the others without the small card and two threads.
IN_ALL_PLACES = (
    "tests/backends/",
    "tests/boosting/test_same_model.py",
    "tests/data/binning/test_sparse.py::test_every_kind_of_storage",
    "tests/training/test_devices.py::test_the_self_test_passes",
)


def pytest_collection_modifyitems(items):
    items[:] = [
        item
        for item in items
        if not re.search("emulated64k|cpu2", item.name) or item.nodeid.startswith(IN_ALL_PLACES)
    ]


def pytest_collection_finish():
    """The modules and tests last for the whole run: spare the collector from walking them."""
    gc.collect()
    gc.freeze()


def _absent_package(error, config):
    """A machine with a GPU may have few packages. In any other run, a missing one is a failure."""
    while error is not None and config.option.markexpr == "gpu":
        if isinstance(error, ModuleNotFoundError) and error.name:
            package = error.name.partition(".")[0]
            return None if find_spec(package) else package
        error = error.__cause__
    return None


class _Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            if package := _absent_package(error, self.config):
                pytest.skip(f"{package} is not installed", allow_module_level=True)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except ImportError as error:
        if package := _absent_package(error, item.config):
            pytest.skip(f"{package} is not installed")
        raise


@dataclass(frozen=True)
class Place:
    device: str
    n_jobs: int = 1

    @property
    def params(self):
        return {"device": self.device, "n_jobs": self.n_jobs}

    @property
    def backend(self):
        if self.device.startswith("cuda"):
            return CudaBackend(runtime.open_gpu(int(self.device[5:] or 0)))
        return choose_backend(parse_params(self.params))

    def train(self, X, y, weight=None, **params):
        return gg.train({**params, **self.params}, gg.Dataset(X, y, weight))


NUMPY = [pytest.param(Place("numpy"), id="numpy")]
CPU = [pytest.param(Place("cpu", threads), id=f"cpu{threads}") for threads in (1, 2, 3)]
EMULATED = [
    pytest.param(Place("cuda:0"), id="emulated64k", marks=pytest.mark.emulated),
    pytest.param(Place("cuda:1"), id="emulated227k", marks=pytest.mark.emulated),
]
GPU = [pytest.param(Place("cuda"), id="gpu", marks=pytest.mark.gpu)]


def require_gpu():
    """Skip without a GPU; but under bench/gpu_check.py, fail."""
    try:
        runtime.open_gpu()
    except runtime.NoGpuError as error:
        (pytest.fail if os.environ.get("GBDT_GPU_REQUIRED") else pytest.skip)(str(error))


def import_torch():
    """It is too large for the dev extra. CI installs it, and may not skip."""
    if os.environ.get("GBDT_GPU_TORCH_REQUIRED"):
        return import_module("torch")
    return pytest.importorskip("torch")


def _enter(request, monkeypatch):
    place = request.param
    if place.device.startswith("cuda:"):
        with emulated_gpus():
            yield place
        return
    if place.device == "cuda":
        require_gpu()
        monkeypatch.setattr(runtime, "_guard", None)  # as on the emulator
    if place.device == "cpu":
        # Small tables must take the threaded paths too.
        monkeypatch.setattr("gbdt_gpu.backends.cpu.runtime.thread_pool.WORK_PER_THREAD", 1)
    yield place


def _places(name, params):
    def fixture(request, monkeypatch):
        yield from _enter(request, monkeypatch)

    return pytest.fixture(name=name, params=params)(fixture)


_place = _places("place", NUMPY + CPU + EMULATED + GPU)
_fast = _places("fast", CPU + EMULATED + GPU)  # all that must equal NumPy
_cuda = _places("cuda", EMULATED + GPU)
_emulated = _places("emulated", EMULATED)


@pytest.fixture(scope="session")
def spec():
    return Place("numpy")


@pytest.fixture
def full_width(monkeypatch):
    """No tree on the host gets narrow gradients, so sums are exact to about 30 bits."""
    monkeypatch.setattr("gbdt_gpu.growth.widths.MIN_NARROW_ROWS", 2**31)


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """With nothing left for first runs, so that no test depends on what has been compiled."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GBDT_GPU_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setattr(first_runs, "ALLOWANCE_SECONDS", 0)
        yield
