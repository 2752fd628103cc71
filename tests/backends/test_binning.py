import numpy as np
import pytest

from gbdt_gpu.data.binning import binned_table as binning
from gbdt_gpu.data.binning import sample
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.params import Params
from tests import tables
from tests.backends.workspaces import bins_of


def stored_bins(backend, bins, shape):
    """Every copy that the backend keeps, each shaped like the table."""
    n_rows, n_features = shape
    if backend.name == "numpy":
        return [bins.columns.T]
    columns, tiles = bins.columns, bins.tiles
    if backend.name != "cpu":
        columns = backend.gpu.download(columns).reshape(n_features, n_rows)
        tiles = backend.gpu.download(tiles).reshape(-1, n_rows, bins.tile_width)
    return [columns.T, np.concatenate(tiles, axis=1)[:, :n_features]]


def check(place, X):
    backend = place.backend
    binned = binning.bin_table(
        backend,
        as_input(X).table,
        Targets(np.zeros((1, len(X)))),
        Params(enable_bundle=False, n_jobs=place.n_jobs),
    )
    for stored in stored_bins(backend, binned.bins, X.shape):
        assert (stored == bins_of(X, binned.layout)).all()
    return binned.layout


@pytest.mark.parametrize("n_rows", [1, 63, 64, 65, 257, 1025])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_row_counts(place, n_rows, dtype):
    check(place, tables.features(n_rows, 5).astype(dtype))


@pytest.mark.parametrize("n_features", tables.FEATURE_COUNTS)
def test_feature_counts(place, n_features):
    check(place, tables.features(70, n_features))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_values_each_get_a_bin(place, dtype):
    info, one = np.finfo(dtype), dtype(1)
    tiny = info.smallest_subnormal
    values = [-np.inf, info.min, -tiny, 0, tiny, 2 * tiny, one, one + info.eps, info.max, np.inf]
    X = np.array([np.nan, *values, -0.0], dtype)[:, None]
    assert bins_of(X, check(place, X)).ravel().tolist() == [*range(11), 4]


def test_pages_and_upload_pieces(place, monkeypatch):
    for module in ("reference.binning", "cpu.binning", "cuda.pages"):
        monkeypatch.setattr(f"gbdt_gpu.backends.{module}.PAGE_BYTES", 5000)
    monkeypatch.setattr("gbdt_gpu.backends.cuda.runtime.PIECE_BYTES", 1001)
    monkeypatch.setattr("gbdt_gpu.backends.cuda.runtime.STAGED_BYTES", 3000)
    check(place, tables.features(500, 19))


def test_rare_values_that_the_sample_missed_get_their_own_bins(place, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 50)
    monkeypatch.setattr("gbdt_gpu.backends.cuda.binning._STRAY_CAPACITY", 100)
    unsampled = np.setdiff1d(np.arange(1000), sample.sample_rows(1000, 0))
    X = np.zeros((1000, 3))
    X[::2, 0], X[:, 1], X[:, 2] = 1, np.nan, np.arange(1000)
    X[unsampled[[0, 500, -1]], 0] = -999, 0.5, 7
    X[unsampled[[3, 4]], 1] = 1, 2
    layout = check(place, X)
    assert np.diff(layout.offsets).tolist() == [1 + 5, 1 + 2, 1 + 50 + 1]  # and the nearest to zero
