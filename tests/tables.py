"""Seeded tables, and views of a model, for the tests."""

import numpy as np
import pandas as pd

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
    return model.ensemble.trees


def leaves(tree):
    return tree[tree["left"] == NONE]


def assert_same_model(model, expected):
    """Gains, hessians and row counts too, which the fingerprint leaves out."""
    assert model.fingerprint() == expected.fingerprint()
    assert [t.tolist() for t in trees(model)] == [t.tolist() for t in trees(expected)]


def sparse_features(n_rows, seed=0, rare=60, groups=(3, 12, 40)):
    """A thin table in dense form: two full columns, one-hot codes, and rare values of each kind."""
    random = np.random.default_rng([seed, 3])
    codes = [random.integers(0, size, (n_rows, 1)) == np.arange(size) for size in groups]
    scarce = features(n_rows, rare, seed)
    scarce[random.random(scarce.shape) > random.random(rare) ** 3 / 8] = 0
    X = np.hstack([features(n_rows, 2, seed), *codes, scarce, np.zeros((n_rows, 2))])
    return X[:, random.permutation(X.shape[1])]


def sparse_labels(X, objective="squared_error", seed=0):
    """Every column matters, and the rare ones most."""
    random = np.random.default_rng([seed, 4])
    effects = random.standard_normal(X.shape[1]) / np.sqrt((X != 0).mean(axis=0) + 0.02)
    signal = (np.nan_to_num(X, nan=1.5) * effects).sum(axis=1) / 4
    return labels(np.stack([signal, 0 * signal], axis=1), objective, seed)


def random_params(random, width):
    """A combination of every way to grow."""

    def pick(*options):
        return options[random.integers(len(options))]

    policy = pick("depthwise", "leafwise", "symmetric")
    params = {
        "grow_policy": policy,
        "max_leaves": 0 if policy == "symmetric" else pick(0, 5, 11),
        "max_bin": pick(16, 256, 257, 4096),
        "min_child_samples": pick(1, 8),
        "min_child_weight": pick(0, 1),
        "reg_alpha": pick(0, 0.3),
        "colsample_bytree": pick(1, 0.4),
        "colsample_bylevel": pick(1, 0.7),
        "colsample_bynode": 1 if policy == "symmetric" else pick(1, 0.5),
        "monotone_constraints": pick(None, random.integers(-1, 2, width)),
        "interaction_constraints": pick(None, None, random.integers(0, width, (2, width // 2 + 1))),
        "random_state": int(random.integers(1000)),
        **pick({}, {"subsample": 0.6}, {"sampling": "goss", "other_rate": 0.3}),
        **pick({}, {}, {"booster": "rf"}, {"booster": "dart", "rate_drop": 0.7, "skip_drop": 0}),
    }
    if pick(True, False):
        params |= {"categorical_features": [1, 2], "max_cat_to_sets": pick(5, 32)}
        if params["monotone_constraints"] is not None:
            params["monotone_constraints"][1:3] = 0
    return params | {"objective": pick(*OBJECTIVES), "n_estimators": 3, "max_depth": 4}


def visits(n_rows, seed=0, shops=(14, 12)):
    """A frame whose labels follow the day of the week, and the combination of two categories."""
    random = np.random.default_rng([seed, 5])
    shop, item = (random.integers(0, count, n_rows) for count in shops)
    when = pd.to_datetime(random.integers(-2e8, 2e8, n_rows), unit="s")
    effects = np.random.default_rng(5).choice([-1.0, 1.0], shops)
    y = effects[shop, item] + 2 * (when.day_of_week >= 5) + random.normal(0, 0.3, n_rows)
    words = {"shop": [f"s{number}" for number in shop], "item": [f"i{number}" for number in item]}
    X = pd.DataFrame({**words, "when": when, "size": random.normal(size=n_rows)})
    return X.mask(random.random(X.shape) < 0.01), y
