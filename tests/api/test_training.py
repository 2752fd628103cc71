import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.data import raw_data
from tests import tables
from tests.conftest import Place

X = tables.features(300, 4)
Y = tables.labels(X)


def test_a_dataset_is_binned_once_for_as_long_as_its_bins_fit(place):
    data = gg.Dataset(X, Y)
    place.train(X, Y, n_estimators=0)  # a GPU's self-test bins too
    cases = [{}, {"max_depth": 2, "seed": 9}, {"max_bin": 8}]
    with mock.patch.object(raw_data, "bin_table", wraps=raw_data.bin_table) as spy:
        models = [gg.train({**case, **place.params, "n_estimators": 2}, data) for case in cases]
    assert spy.call_count == 2
    for model, case in zip(models, cases, strict=True):
        tables.assert_same_model(model, place.train(X, Y, n_estimators=2, **case))


def test_a_dataset_is_binned_anew_when_its_encoding_would_change(fast):
    shops = [f"shop{row * 7 % 40}" for row in range(len(Y))]
    frame = pd.DataFrame({"shop": shops, "till": [*"abc"] * 100, "size": X[:, 0]})
    data, params = gg.Dataset(frame, Y), {**fast.params, "n_estimators": 2, "max_cat_to_sets": 50}
    for change in ({}, {"max_cat_to_sets": 4}, {"random_state": 9}, {"max_cat_pairs": 1}):
        params |= change
        tables.assert_same_model(gg.train(params, data), gg.train(params, gg.Dataset(frame, Y)))


def test_data_must_be_a_dataset():
    with pytest.raises(TypeError, match=r"Dataset\(X, y\)"):
        gg.train({}, X)


def test_several_threads_may_fit_and_predict_at_once(fast):
    def work(depth):
        return fast.train(X, Y, n_estimators=2, max_depth=depth).predict(X, **fast.params).tolist()

    expected = list(map(work, range(1, 5)))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(1, 5))) == expected


def fingerprint_on_two_threads():
    return Place("cpu", 2).train(X, Y, n_estimators=2).fingerprint()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_process_forked_after_a_fit_can_fit(monkeypatch):
    monkeypatch.setattr("gbdt_gpu.backends.cpu.runtime.thread_pool.WORK_PER_THREAD", 1)
    expected = fingerprint_on_two_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fingerprint_on_two_threads).get(60) == expected


def test_importing_loads_no_cuda_package_numba_or_scikit_learn():
    code = (
        "import sys, gbdt_gpu; print(sorted({'cupy', 'cuda', 'numba', 'sklearn'} & {*sys.modules}))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
