"""Seeded tables, and views of a model, for the tests."""

import numpy as np

from gbdt_gpu.backends.records import NONE

OBJECTIVES = ("squared_error", "logistic", "softmax")
# Around a warp, a block of each kernel, and the partition's chunk.
ROW_COUNTS = (1, 2, 31, 32, 33, 63, 65, 255, 256, 257, 511, 513, 1023, 1025, 2047, 2048, 2049, 4100)
# Around a panel, a tile of two, and the CPU's tile.
FEATURE_COUNTS = (1, 3, 15, 16, 17, 32, 33, 65, 130)


def features(n_rows, n_features, seed=0, missing=0.1, levels=None):
    """Continuous, few-valued and two-valued columns in turn, or all with `levels` values."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_features))
    if levels:
        X = random.integers(0, levels, X.shape) - levels / 2
    else:
        X[:, 1::3], X[:, 2::3] = np.round(X[:, 1::3] * 2), X[:, 2::3] > 0
    X[random.random(X.shape) < missing] = np.nan
    return X


def labels(X, objective="squared_error", seed=0):
    filled = np.nan_to_num(X, nan=1.5)
    signal = filled[:, 0] + filled[:, -1] * filled[:, X.shape[1] // 2]
    signal = signal + np.random.default_rng([seed, 1]).standard_normal(len(X))
    if objective == "squared_error":
        return signal
    return np.digitize(signal, [0.3] if objective == "logistic" else [-0.5, 0.8]).astype(float)


def weights(n_rows, seed=0):
    return np.random.default_rng([seed, 2]).lognormal(size=n_rows)


def trees(model):
    return model._ensemble.trees


def leaves(tree):
    return tree[tree["left"] == NONE]


def assert_same_model(model, expected):
    """Gains, hessians and row counts too, which the fingerprint leaves out."""
    assert model.fingerprint() == expected.fingerprint()
    assert [t.tolist() for t in trees(model)] == [t.tolist() for t in trees(expected)]
