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
    plan, shares = histogram.plan_batch, []

    def watched(families, spans, costs, limits, out):
        workers = plan(families, spans, costs, limits, out)
        largest = (out[2, :-1] / np.maximum(np.diff(out[1]), 1)).max()
        shares.append(largest / max(64, out[2].sum() * limits[1]))
        return workers

    monkeypatch.setattr(histogram, "plan_batch", watched)
    X = tables.features(*shape)
    y, params = tables.labels(X), {"n_estimators": 1, **params}
    tables.assert_same_model(Place("cpu", 64).train(X, y, **params), spec.train(X, y, **params))
    assert max(shares) <= 1 / 64
