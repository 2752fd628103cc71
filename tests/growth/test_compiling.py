"""All devices share the grower's compiled steps, so these are held against their Python form."""

import os
import subprocess
import sys

import numpy as np
import pytest

from gbdt_gpu.growth.compiling import interpreted
from tests import tables

WITHOUT_NUMBA = """
import sys
sys.modules["numba"] = None
import gbdt_gpu as gg
print(gg.train({"n_estimators": 3}, gg.Dataset([[0], [1], [2]] * 9, [0, 1, 5] * 9)).fingerprint())
"""


@pytest.mark.parametrize("seed", range(40))
def test_steps_give_the_same_model_as_python_and_compiled(spec, seed, monkeypatch):
    random = np.random.default_rng(seed)
    X = tables.sparse_features(200, seed, rare=6) if seed % 2 else tables.features(200, 5, seed)
    params = tables.random_params(random, X.shape[1])
    params |= {"categorical_features": None} if seed % 2 else {}
    y = tables.labels(X, params["objective"])
    monkeypatch.setattr("gbdt_gpu.growth.search._MAX_SLOTS", 1000 if seed % 3 else 5)
    compiled = spec.train(X, y, **params)
    with interpreted():
        tables.assert_same_model(spec.train(X, y, **params), compiled)


def test_a_fit_needs_no_numba(spec):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_NUMBA], env=environment)
    expected = spec.train([[0], [1], [2]] * 9, [0, 1, 5] * 9, n_estimators=3)
    assert printed.decode().strip() == expected.fingerprint()
