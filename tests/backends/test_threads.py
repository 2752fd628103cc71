"""Many threads each get enough to do, and change no bit."""

import numpy as np
import pytest

from gbdt_gpu.backends.cpu import histogram, threads
from tests import tables
from tests.conftest import Place


@pytest.mark.parametrize(
    ("shape", "params"),
    [
        ((30_000, 5), {"max_depth": 4}),
        ((1000, 700), {"max_depth": 3}),
        ((30_000, 5), {"num_leaves": 100}),
    ],
    ids=["tall", "wide", "deep"],
)
def test_64_threads(spec, shape, params, monkeypatch):
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 1)
    cut, shares = histogram.cut_pieces, []

    def watched(rows, sizes, total, workers):
        first_piece = cut(rows, sizes, total, workers)
        largest = (sizes / np.maximum(np.diff(first_piece), 1)).max()
        shares.append(largest / max(64, total * len(rows.tiles)))
        return first_piece

    monkeypatch.setattr(histogram, "cut_pieces", watched)
    X = tables.features(*shape)
    y, params = tables.labels(X), {"n_estimators": 1, **params}
    tables.assert_same_model(Place("cpu", 64).train(X, y, **params), spec.train(X, y, **params))
    assert max(shares) <= 1 / 64
