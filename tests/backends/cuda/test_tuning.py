"""Every launch shape gives the same bits, and a large fit keeps the fastest."""

import json
from itertools import product

import numpy as np
import pytest

from gbdt_gpu.backends.cuda import histogram, partition, tuning
from tests import tables

PARAMS = {"objective": "softmax", "n_estimators": 1, "max_depth": 3}


@pytest.mark.parametrize(
    ("choice", "n_features", "by_batches"),
    [*product(range(4), [9, 33], [True]), (1, 9, False), (2, 9, False)],
)
def test_each_shape_alone(cuda, spec, choice, n_features, by_batches, monkeypatch):
    monkeypatch.setattr(histogram, "SEARCH_SHAPES", (2 * histogram.SEARCH_SHAPES)[choice:])
    monkeypatch.setattr("gbdt_gpu.data.binning.sample.SAMPLE_ROWS", 300)
    every = histogram.shapes
    monkeypatch.setattr(histogram, "shapes", lambda *card: (2 * every(*card))[choice:])
    monkeypatch.setattr(partition, "SHAPES", (2 * partition.SHAPES)[choice:])
    X = tables.features(9000, n_features)
    y = tables.labels(X, "softmax")
    # Trees without a limit on their depth are grown by batches, which have kernels of their own.
    params = PARAMS | ({"max_depth": 0, "max_leaves": 4} if by_batches else {})
    tables.assert_same_model(cuda.train(X, y, **params), spec.train(X, y, **params))


@pytest.fixture
def all_large(monkeypatch, tmp_path):
    monkeypatch.setattr(tuning, "LARGE", 0)
    monkeypatch.setattr(tuning, "folder", lambda: tmp_path / "tuning")
    return tmp_path / "tuning"


@pytest.mark.parametrize(
    "more", [{}, {"colsample_bytree": 0.3, "subsample": 0.5}, {"max_bin": 999}]
)
def test_a_fit_that_tunes_gives_the_same_model(cuda, spec, all_large, more):
    X = tables.features(700, 18)
    X = np.hstack([X, tables.sparse_features(700, rare=120)]) if "subsample" in more else X
    y, params = tables.sparse_labels(X), {"n_estimators": 3, "max_depth": 3, **more}
    tables.assert_same_model(cuda.train(X, y, **params), spec.train(X, y, **params))
    assert list(all_large.glob("*.json"))


def test_the_fastest_is_kept_for_that_size_and_survives_a_damaged_cache(emulated, all_large):
    gpu, ran = emulated.backend.gpu, []

    def tuned(rows):
        tuner = tuning.Tuner(gpu, (rows, 5, 1), "kernel", ["slow", "fast", "fair"])
        for _ in range(tuning.TIMED_ROUNDS + 1):
            ran.clear()
            tuner.run(lambda shape: lambda: ran.append(shape))
            yield sorted(ran)
            tuner.end_round()

    def clock():
        return {"slow": 3, "fast": 1, "fair": 2}[ran[-1]] if ran else 0

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu.device, "mark", clock)
        patch.setattr(gpu.device, "milliseconds", lambda start, stop: stop)
        fresh = [["fair", "fast", "slow"]] * tuning.TIMED_ROUNDS + [["fast"]]
        assert list(tuned(1000)) == fresh
        (path,) = all_large.iterdir()
        assert json.loads(path.read_text())["milliseconds"] == {"slow": 6, "fast": 2, "fair": 4}
        assert list(tuned(1001)) == [["fast"]] * len(fresh)
        for damage in ("", "[]", '{"milliseconds": {"slow": 0}}'):
            path.write_text(damage)
            assert list(tuned(1000)) == fresh
        assert list(tuned(100_000)) == fresh
