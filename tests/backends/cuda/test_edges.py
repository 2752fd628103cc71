"""Bin edges found on the device are NumPy's."""

import numpy as np
import pandas as pd
import pytest

from gbdt_gpu.backends.cuda import edges, runtime
from gbdt_gpu.data.binning import bins, sample
from gbdt_gpu.data.binning.binned_table import bin_table
from gbdt_gpu.data.table.host_tables import with_zeros_missing
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.params import Params
from tests import tables
from tests.backends.cuda.test_foreign import OnDevice


def awkward_columns(n_rows, dtype, seed):
    random, info = np.random.default_rng(seed), np.finfo(dtype)

    def normal():
        return random.standard_normal(n_rows)

    def mixed(column, values, share):
        return np.where(random.random(n_rows) < share, random.choice(values, n_rows), column)

    columns = [
        normal(),
        mixed(normal(), [0.0, -0.0], 0.7),
        mixed(normal(), [-1, 0.5, 2, np.nan, -np.nan], 0.5),
        mixed(np.exp(normal()), [-999, -998, 0, 9999], 4 / n_rows),
        mixed(normal(), [-np.inf, np.inf, info.min, info.max], 0.02),
        np.round(normal() * random.integers(1, 60)),
        random.zipf(1.3, n_rows).clip(0, 10**6),
        random.integers(-300, 300, n_rows) * float(info.smallest_subnormal),
        1 + random.integers(0, 400, n_rows) * float(info.eps),
        np.full(n_rows, np.nan),
        np.full(n_rows, 7),
    ]
    return np.stack(columns, axis=1).astype(dtype)


def layout_of(place, table, max_bin, weights=None):
    targets = Targets(np.zeros((1, table.shape[0])), weights)
    return bin_table(place.backend, table, targets, Params(max_bin=max_bin, n_jobs=1)).layout


def assert_same_layout(actual, expected):
    for one, other in zip(actual.arrays, expected.arrays, strict=True):
        assert np.array_equal(one, other, equal_nan=True)


@pytest.mark.filterwarnings("ignore:invalid value encountered:RuntimeWarning")
@pytest.mark.parametrize(
    ("n_rows", "max_bin"),
    [(1, 256), (33, 2), (255, 3), (257, 16), (700, 27), (1100, 64), (2100, 256), (1500, 1000)],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_awkward_columns(cuda, spec, n_rows, max_bin, dtype):
    table = as_input(awkward_columns(n_rows, dtype, seed=n_rows)).table
    is_odd = (n_rows + np.dtype(dtype).itemsize // 4) % 2
    weights = tables.weights(n_rows) ** 3 if is_odd else None
    table = with_zeros_missing(table) if n_rows == 700 else table
    expected = layout_of(spec, table, max_bin, weights)
    assert_same_layout(layout_of(cuda, table, max_bin, weights), expected)


FORMS = {
    "by row": lambda place, X: X,
    "by column": lambda place, X: np.asfortranarray(X),
    "frame": lambda place, X: pd.DataFrame(X).astype({1: "Float64"}),
    "on the device": lambda place, X: OnDevice(place, X),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_sample_in_groups_of_features_and_in_pieces(cuda, spec, form, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 150)
    monkeypatch.setattr(edges, "MOST_WORK_BYTES", 150 * 24 * 9)
    monkeypatch.setattr(runtime, "PIECE_BYTES", 1000)
    X = np.ascontiguousarray(tables.sparse_features(400, rare=3, groups=(3, 12)))
    expected = layout_of(spec, as_input(X).table, 32)
    assert expected.has_bundles
    assert_same_layout(layout_of(cuda, as_input(FORMS[form](cuda, X)).table, 32), expected)


def test_thin_features_that_must_share_their_bins_are_cut_again(cuda, spec, monkeypatch):
    monkeypatch.setattr(bins, "SHARED_BINS", 40)
    X = np.random.default_rng(0).random((400, 8))
    X[:, 1:] *= X[:, 1:] < 0.08
    expected = layout_of(spec, as_input(X).table, 256)
    assert np.sort(expected.sizes)[-2] < 15
    assert_same_layout(layout_of(cuda, as_input(X).table, 256), expected)
