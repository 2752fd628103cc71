"""The launcher's checks, and what a fit asks of the device."""

import gc
from unittest import mock

import numpy as np
import pytest

from gbdt_gpu.backends.cuda import programs, runtime
from tests import tables
from tests.emulator.device import live_bytes


def test_every_wrong_launch_is_refused_before_it_reaches_the_device(cuda):
    gpu = cuda.backend.gpu
    fill = gpu.kernel(programs.plain("fill"), "fill_channels")
    values, channels = gpu.upload(np.array([7], np.uint64)), gpu.empty(5, np.uint64)
    for error, grid, arguments in [
        (TypeError, (1, 1), (values, 5)),
        (TypeError, (1, 1), (values, 5, channels, 5)),
        (TypeError, (1, 1), (values, 5.0, channels)),
        (TypeError, (1, 1), (values, values, channels)),
        (TypeError, (1, 1), (values.view(np.int64), 5, channels)),
        (TypeError, (1, 1), (np.array([7], np.uint64), 5, channels)),
        (TypeError, (1, 1), (values.address, 5, channels)),
        (OverflowError, (1, 1), (values, np.uint64(2**63), channels)),
        (ValueError, (0, 1), (values, 5, channels)),
        (ValueError, (1, 65_536), (values, 5, channels)),
    ]:
        with pytest.raises(error):
            fill(grid, *arguments)
    with pytest.raises(ValueError, match="shared memory"):
        gpu.kernel(programs.plain("fill"), "fill_channels", gpu.properties.shared_bytes + 1)
    with pytest.raises(IndexError):
        gpu.upload(np.zeros(6, np.uint64), channels)
    fill((1, 1), values, 5, channels)
    assert gpu.download(channels).tolist() == [7] * 5


def test_arguments_may_be_passed_by_the_names_in_the_kernels_source(cuda):
    gpu = cuda.backend.gpu
    fill = gpu.kernel(programs.plain("fill"), "fill_channels")
    values, channels = gpu.upload(np.array([7], np.uint64)), gpu.empty(5, np.uint64)
    with pytest.raises(TypeError, match="fill_channels is missing its argument 'length'"):
        fill((1, 1), values, channels=channels, lenght=5)
    with pytest.raises(TypeError, match="length must be int64"):
        fill((1, 1), values, channels=channels, length=5.0)
    fill((1, 1), values, channels=channels, length=5, for_another_kernel=None)
    assert gpu.download(channels).tolist() == [7] * 5


def counts_of(place, X, objective, **params):
    counts = place.backend.gpu.device.counts
    place.train(X, tables.labels(X, objective), objective=objective, n_estimators=0)
    before = counts.copy()
    place.train(X, tables.labels(X, objective), objective=objective, **params)
    return counts - before


@pytest.mark.parametrize("objective", ["logistic", "softmax"])
def test_a_round_costs_no_launch_per_node_no_allocation_and_no_copy_of_rows(emulated, objective):
    X = tables.features(20_000, 1)
    one, two = (counts_of(emulated, X, objective, n_estimators=n, max_depth=4) for n in (1, 2))
    round_ = two - one
    assert round_["build_and_search"] == round_["divide_nodes"] == 4
    assert round_["launch"] == 3 * 4 + 5
    assert round_["sync"] == 1
    assert round_["allocate"] == 0
    assert round_["bytes up"] + round_["bytes down"] < len(X)


@pytest.mark.parametrize("n_distinct", [None, 1], ids=["random", "constant"])
@pytest.mark.parametrize("n_features", [5, 40])
@pytest.mark.parametrize(("kernel", "depth"), [("build_and_search", 2), ("build_histograms", 0)])
def test_histogram_atomics_meet_no_bank_conflicts(emulated, n_distinct, n_features, kernel, depth):
    X = tables.features(1111, n_features, missing=0, levels=n_distinct)
    params = {"n_estimators": 1, "max_depth": depth, "max_leaves": 4, "min_child_samples": 9}
    counts = counts_of(emulated, X, "logistic", **params)
    assert counts[kernel, "shared atomics"] >= 4 * X.size
    assert counts[kernel, "bank conflicts"] == 0
    assert counts["update_scores", "bank conflicts"] > 0  # so the count can see them


def test_a_fit_frees_its_device_memory(emulated):
    X = tables.features(100, 3)
    gc.collect()
    before = live_bytes()
    emulated.train(X, tables.labels(X), n_estimators=2).predict(X, **emulated.params)
    assert live_bytes() == before


@pytest.mark.parametrize("call", ["allocate", "zero", "upload", "wait", "wait_for_others"])
def test_a_kernels_fault_is_reported_from_whichever_call_meets_it(emulated, call, monkeypatch):
    gpu = emulated.backend.gpu
    monkeypatch.setattr(gpu.device, call, mock.Mock(side_effect=RuntimeError("IllegalAddress")))

    def work():
        gpu.zero(gpu.upload(np.ones(1)))
        gpu.wait()
        gpu.wait_for_others()

    with pytest.raises(runtime.GpuError, match=r"^work on the GPU has failed \(IllegalAddress\)"):
        work()


def test_a_forked_process_is_told_what_to_do(monkeypatch):
    monkeypatch.setattr(runtime, "load_device_class", lambda: (object, -1))
    with pytest.raises(runtime.NoGpuError, match="spawn"):
        runtime.open_gpu()
