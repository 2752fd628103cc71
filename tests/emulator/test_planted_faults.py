"""The emulator can fail: each fault planted in a real kernel is caught, and named."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.backends.cuda import programs, runtime
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.ensemble.trees import forest_of
from gbdt_gpu.training.fit import fit
from tests import tables
from tests.emulator.device import EmulatedDevice, KernelFault

pytestmark = pytest.mark.emulated

BARRIER = "__syncthreads();"


# By file: the programs in which it is edited, and the parameters with which a fit runs those.
_BY_BATCHES = {"max_depth": 0, "max_leaves": 8}
_SYMMETRIC = {"grow_policy": "symmetric"}
USES = {
    "block.cuh": ("edges.cu choose.cu", {}),
    "tile.cuh": ("histogram.cu", _BY_BATCHES),
    "histogram.cu": ("histogram.cu", _BY_BATCHES),
    "work_list.cuh": ("histogram.cu", _BY_BATCHES),
    "wide_histogram.cu": ("wide_histogram.cu", {"max_bin": 4096}),
    "fill.cu": ("fill.cu", _BY_BATCHES),
    "defaults.cu": ("defaults.cu", _BY_BATCHES),
    "partition.cuh": ("divide.cu", {}),
    "records.cuh": ("divide.cu", {}),
    "scan.cuh": ("search.cu", {"min_child_samples": 5}),
    "pick.cuh": ("choose.cu", {}),
    "categories.cuh": ("choose.cu", {"categorical_features": [1]}),
    "sampling.cu": ("sampling.cu", {"sampling": "goss"}),
    "features.cu": ("features.cu", {"colsample_bynode": 0.5}),
    "symmetric.cu": ("symmetric.cu", _SYMMETRIC),
    "staged_rows.cuh": ("predict.cu", {}),
}


@pytest.fixture(autouse=True)
def _small_sample(monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.binning.sample.SAMPLE_ROWS", 500)


def fit_with(file, edit):
    """Train and predict with `edit` applied to the text of one file in kernels/."""
    edited_programs, params = USES.get(file, (file, {}))

    class Edited(EmulatedDevice):
        def load(self, program, kernel, shared_bytes):
            if program.name == file:
                program = replace(program, source=edit(program.source))
            elif program.name in edited_programs.split():
                headers = [(n, edit(text) if n == file else text) for n, text in program.headers]
                program = replace(program, headers=tuple(headers))
            return super().load(program, kernel, shared_bytes)

    X = np.asfortranarray(tables.features(5000, 40 if file == "tile.cuh" else 21), np.float32)
    X[:, 5:9] = X[:, 1:2] == np.arange(4)
    backend, data = CudaBackend(runtime.Gpu(0, Edited(0))), Dataset(X, tables.labels(X))
    params = {"n_estimators": 1, "max_depth": 3, **params}
    ensemble = fit(params, data.training_data, backend=backend).ensemble
    forest = forest_of(ensemble.trees * 1100, ensemble.base_scores)
    backend.predict(data.training_data.features.table.select(np.arange(20)), forest, None)
    backend.predict(
        data.training_data.features.table, forest_of(ensemble.trees * 4, ensemble.base_scores), None
    )


def test_nothing_is_reported_without_a_fault():
    assert fit_with("histogram.cu", lambda text: text) is None


def every_barrier():
    for path in sorted(programs.KERNELS.iterdir()):
        for number, match in enumerate(re.finditer(r"__sync(threads|warp)\(\)", path.read_text())):
            yield pytest.param(path.name, *match.span(), id=f"{path.name}-{number}")


@pytest.mark.parametrize(("file", "start", "stop"), list(every_barrier()))
def test_each_barrier_is_missed(file, start, stop):
    # A scan that starts too early takes limbs for sums, and may overflow before its race shows.
    faults = "race|uninitialised" + "|signed overflow" * (file == "search.cu")
    with pytest.raises(KernelFault, match=faults):
        fit_with(file, lambda text: text[:start] + text[stop:])


FAULTS = {
    "no barriers": ("tile.cuh", BARRIER, "", "race in shared|uninitialised shared"),
    "shared race": ("tile.cuh", "atomicAdd(first, (u32)", "*first += ((u32)", "race in shared"),
    "race of blocks": (
        "tile.cuh",
        "atomicAdd(sums + 2 * bin, ",
        "sums[2 * bin] += (",
        "race in global",
    ),
    "no fence before": ("block.cuh", "__threadfence();\n    is_last", "is_last", "race in global"),
    "no fence after": ("block.cuh", "__threadfence();\n    }", "}", "race in global"),
    "global overrun": ("fill.cu", "index < length", "index <= length", "out-of-bounds write"),
    "read overrun": ("tile.cuh", "n_rows - 1)", "n_rows + 5000)", "out-of-bounds read|uninit"),
    "dynamic overrun": ("tile.cuh", "index < PANELS", "index <= PANELS", "out-of-bounds write"),
    "static overrun": (
        "partition.cuh",
        "scratch[WORK_LIST_SCRATCH]",
        "scratch[WARP]",
        "out-of-bounds",
    ),
    "register overrun": ("partition.cuh", "bins[ROWS_PER_LANE]", "bins[7]", "out-of-bounds array"),
    "dirty shared": ("scores.cu", "block_counts[node] = 0", "", "uninitialised shared"),
    "dirty global": ("fill.cu", "slot[bin] = {0, 0}", "", "uninitialised global"),
    "misaligned": ("histogram.cu", "__align__(16) u32", "u32", "misaligned"),
    "too much shared": (
        "histogram.cu",
        "bool zeroed",
        "__shared__ u32 more[1]; bool zeroed",
        "too much",
    ),
    "early exit": (
        "scores.cu",
        "const int n_in_shared",
        "if (threadIdx.x == 9) return; int n_in_shared",
        "barrier",
    ),
    "divergent warp": (
        "scan.cuh",
        "Sums own_sums",
        "if (own.first >= own.stop) return; Sums own_sums",
        "lanes",
    ),
    "long shift": ("records.cuh", ">> bin % 32", ">> bin", "shift"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_fault(name):
    file, right, wrong, message = FAULTS[name]
    assert right in (programs.KERNELS / file).read_text()
    with pytest.raises(KernelFault, match=message):
        fit_with(file, lambda text: text.replace(right, wrong))


def test_the_device_itself_refuses_what_hardware_would_get_wrong():
    device = EmulatedDevice(0)
    gpu = runtime.Gpu(0, device)
    fill = device.load(programs.plain("fill"), "fill_channels", 0)
    values, channels = gpu.upload(np.ones(1, np.uint64)), gpu.empty(4, np.uint64)
    elsewhere = runtime.Gpu(1, EmulatedDevice(1)).empty(4, np.uint64)
    good = [values, np.int64(4), channels]
    for grid, threads, shared_bytes, arguments in [
        ((1, 1), 256, 0, [values, np.int32(4), channels]),
        ((1, 1), 256, 0, [values, np.float64(4), channels]),
        ((1, 1), 256, 0, [values, 4, channels]),
        ((1, 1), 256, 0, [np.ones(1, np.uint64), np.int64(4), channels]),
        ((1, 1), 256, 0, [values, np.int64(4), None]),
        ((1, 1), 256, 0, [values, np.int64(4), elsewhere]),
        ((1, 1), 256, 0, good[:2]),
        ((0, 1), 256, 0, good),
        ((1, 65_536), 256, 0, good),
        ((1, 1), 512, 0, good),
        ((1, 1), 256, 49 << 10, good),
    ]:
        with pytest.raises(KernelFault):
            device.bind(fill, threads, shared_bytes, arguments)(grid)
    with pytest.raises(KernelFault, match="uninitialised"):
        gpu.download(channels)
    with pytest.raises(TypeError):
        channels[0]
    device.bind(fill, 256, 0, good)((1, 1))
    assert gpu.download(channels).tolist() == [1] * 4
