"""Models of the installed XGBoost and LightGBM, each with rows and what its library makes of them.

The tests run every case. The files beside this one are a few of them from other versions, written
by `python cases.py xgboost FOLDER CASE...` or the same with `lightgbm`. A case is named with its
ending, as in `mixed.ubj`. With none named it writes all, on more rows, and the tests check those if
GBDT_GPU_PEER_MODELS is that folder. It needs no gbdt_gpu.
"""

import json
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

CATEGORIES = {"city": ["Oslo", "Lima", "Baku", "Rome", "Doha", "Kyiv"], "shop": [30, 10, 20]}
CATEGORIES["size"] = ["S", "M", "L", "XL"]  # ordered, for LightGBM
ROWS = 400


def table(kind="numbers", seed=0, n_rows=ROWS):
    """X, and a signal to make labels of."""
    random = np.random.RandomState(seed)
    X = random.normal(size=(n_rows, 3)) * [1, 1, 1e6]
    X[random.rand(n_rows, 3) < 0.2] = 0
    signal = X[:, 0] + np.sign(X[:, 1]) * (X[:, 2] > 0) + 2 * (X[:, 1] == 0)
    signal += random.normal(size=n_rows) / 4
    if kind == "numbers":
        X[signal + random.normal(size=n_rows) > 2.5, 0] = np.nan
        return X, signal
    codes = np.array([random.randint(-1, len(held), n_rows) for held in CATEGORIES.values()]).T
    signal += 3 * np.cos(codes[:, 0] * 2) + 2 * (codes[:, 1] == 1) + 2 * (codes[:, 2] > 1)
    X = np.c_[X[:, :1], np.where(codes < 0, np.nan, codes)]
    return X * [1, 40, 1, 1] if kind == "codes" else X, signal


def frame(X, ordered=False):
    columns = {"x": X[:, 0]}
    for (name, categories), seen in zip(CATEGORIES.items(), X[:, 1:].T, strict=True):
        codes = np.nan_to_num(seen, nan=-1).astype(int)
        columns[name] = pd.Categorical.from_codes(codes, categories, ordered and name == "size")
    return pd.DataFrame(columns)


LABELS = {
    "real": lambda signal: signal,
    "positive": lambda signal: np.exp(signal / 3),
    "binary": lambda signal: (signal > 1) * 1.0,
    "shares": lambda signal: 1 / (1 + np.exp(-signal)),
    "grades": lambda signal: np.digitize(signal, [0, 1.5]),
    "two": lambda signal: np.c_[signal, np.abs(signal)],
    "two_binary": lambda signal: np.c_[signal > 0, signal > 2] * 1.0,
    "zeros": lambda signal: signal * 0,
    "constant": lambda signal: signal * 0 + 2,
}
_DART = {"booster": "dart", "rate_drop": 0.6}
_CLASSES = {"objective": "multi:softprob", "num_class": 3}
# The kind of table, the kind of labels, and the parameters.
XGBOOST = {
    "squared": ("numbers", "real", {}),
    "l1": ("numbers", "real", {"objective": "reg:absoluteerror"}),
    "quantile": ("numbers", "real", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    "logistic": ("numbers", "binary", {"objective": "binary:logistic", "scale_pos_weight": 3}),
    "shares": ("numbers", "shares", {"objective": "reg:logistic"}),
    "near_one": ("numbers", "zeros", {"objective": "reg:logistic", "base_score": 0.99999}),
    "one_class": ("numbers", "zeros", {"objective": "binary:logistic", "base_score": 1e-9}),
    "logitraw": ("numbers", "binary", {"objective": "binary:logitraw"}),
    "poisson": ("numbers", "positive", {"objective": "count:poisson"}),
    "gamma": ("numbers", "positive", {"objective": "reg:gamma"}),
    "tweedie": ("numbers", "positive", {"objective": "reg:tweedie", "tweedie_variance_power": 1.3}),
    "cox": ("numbers", "positive", {"objective": "survival:cox"}),
    "aft": (
        "numbers",
        "positive",
        {"objective": "survival:aft", "aft_loss_distribution": "extreme"},
    ),
    "ndcg": ("numbers", "grades", {"objective": "rank:ndcg"}),
    "pairwise": ("numbers", "grades", {"objective": "rank:pairwise"}),
    "classes": ("numbers", "grades", _CLASSES),
    "forest": ("numbers", "grades", {**_CLASSES, "num_parallel_tree": 2, "subsample": 0.6}),
    "dart": ("numbers", "binary", {**_DART, "objective": "binary:logistic"}),
    "targets": ("numbers", "two", {}),
    "labels": ("numbers", "two_binary", {"objective": "binary:logistic"}),
    "vectors": ("numbers", "two", {"multi_strategy": "multi_output_tree"}),
    "pruned": ("numbers", "real", {"tree_method": "exact", "gamma": 20, "max_depth": 5}),
    "lone_leaves": ("numbers", "real", {"gamma": 1e9, "base_score": 7}),
    "codes": ("codes", "real", {"max_cat_to_onehot": 1}),
    "one_hot": ("codes", "real", {"max_cat_to_onehot": 1000}),
    "frame": ("frame", "real", {}),
    "mixed": ("frame", "grades", {**_CLASSES, **_DART}),
}
_BAGGED = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}
_MULTICLASS = {"objective": "multiclass", "num_class": 3}
LIGHTGBM = {
    "squared": ("numbers", "real", {}),
    "l1": ("numbers", "real", {"objective": "l1"}),
    "huber": ("numbers", "real", {"objective": "huber", "alpha": 2.5}),
    "quantile": ("numbers", "real", {"objective": "quantile", "alpha": 0.8}),
    "logistic": ("numbers", "binary", {"objective": "binary", "scale_pos_weight": 3}),
    "sigmoid": ("numbers", "binary", {"objective": "binary", "sigmoid": 0.7}),
    "shares": ("numbers", "shares", {"objective": "cross_entropy"}),
    "poisson": ("numbers", "positive", {"objective": "poisson"}),
    "gamma": ("numbers", "positive", {"objective": "gamma"}),
    "tweedie": ("numbers", "positive", {"objective": "tweedie", "tweedie_variance_power": 1.3}),
    "ndcg": ("numbers", "grades", {"objective": "lambdarank", "lambdarank_truncation_level": 7}),
    "classes": ("numbers", "grades", _MULTICLASS),
    "forest": ("numbers", "grades", {**_MULTICLASS, **_BAGGED}),
    "dart": ("numbers", "real", {"boosting": "dart", "drop_rate": 0.6, "skip_drop": 0}),
    "zeros": ("numbers", "real", {"zero_as_missing": True}),
    "no_missing": ("numbers", "real", {"use_missing": False}),
    "lone_leaves": ("numbers", "constant", {}),
    "codes": ("codes", "real", {}),
    "frame": ("frame", "real", {}),
    "frame_zeros": ("frame", "real", {"zero_as_missing": True}),
    "mixed": ("frame", "grades", {**_MULTICLASS, "boosting": "dart", "skip_drop": 0}),
}


def _matrix(kind, X, y=None):
    import xgboost

    types = {"feature_types": ["q", "c", "c", "c"]} if kind == "codes" else {}
    X = frame(X) if kind == "frame" else X
    return xgboost.DMatrix(X, y, enable_categorical=kind != "numbers", nthread=1, **types)


def fit_xgboost(kind, labels, params, n_rounds=3):
    import xgboost

    X, signal = table(kind)
    data, objective = _matrix(kind, X, y := LABELS[labels](signal)), params.get("objective", "")
    if objective.startswith("rank"):
        data.set_group([20] * (ROWS // 20))
    if objective == "survival:aft":
        data.set_info(label_lower_bound=y, label_upper_bound=y)
    fixed = {"max_depth": 3, "tree_method": "hist", "nthread": 1, "verbosity": 0}
    return xgboost.train({**fixed, **params}, data, n_rounds)


def fit_lightgbm(kind, labels, params, n_rounds=3):
    import lightgbm

    X, signal = table(kind)
    data = lightgbm.Dataset(
        frame(X, ordered=True) if kind == "frame" else X,
        LABELS[labels](signal),
        group=[20] * (ROWS // 20) if params.get("objective") == "lambdarank" else None,
        categorical_feature=[1, 2, 3] if kind == "codes" else "auto",
    )
    fixed = {"num_leaves": 8, "learning_rate": 0.4, "min_data_per_group": 5, "min_data_in_leaf": 5}
    return lightgbm.train({**fixed, "num_threads": 1, "verbose": -1, **params}, data, n_rounds)


def hard_rows(kind, thresholds, n_rows):
    """New rows, with values at and beside the thresholds, missing, tiny, and of unseen codes."""
    random, X = np.random.RandomState(1), table(kind, 1, n_rows)[0]
    values = np.array([t for t in thresholds if abs(t) < 1e30] + [0], np.float64)
    singles = values.astype(np.float32)
    beside = [np.nextafter(singles, np.float32(side)).astype(float) for side in (-np.inf, np.inf)]
    values = np.concatenate([values, singles, *beside, *((near + singles) / 2 for near in beside)])
    values = np.concatenate([values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)])
    for column, seen in enumerate(X.T):
        odd = [np.nan] if column and kind == "frame" else [np.nan, -1, 0, 7, 41, 999, 2.0**25]
        for pool in [odd, values] if kind == "numbers" or not column else [odd]:
            chosen = random.rand(n_rows) < (0.4 if pool is values else 0.2)
            seen[chosen] = random.choice(pool, chosen.sum())
    return X


def record_xgboost(name, path, n_rows, **changes):
    kind, labels, params = XGBOOST[name]
    booster = fit_xgboost(kind, labels, {**params, **changes})
    booster.save_model(path)
    matches = re.findall(r'"split_conditions":(\[.*?\])', booster.save_raw("json").decode())
    X = hard_rows(kind, np.float32([t for text in matches for t in json.loads(text)]), n_rows)
    data = _matrix(kind, X)
    results = {
        "raw": booster.predict(data, output_margin=True),
        "prediction": booster.predict(data),
    }
    if name != "vectors":
        results["contributions"] = booster.predict(data, pred_contribs=True)
    return {"X": X, **results}


def record_lightgbm(name, path, n_rows, **changes):
    kind, labels, params = LIGHTGBM[name]
    booster = fit_lightgbm(kind, labels, {**params, **changes})
    booster.save_model(str(path))
    matches = re.findall(r"\nthreshold=(.*)", booster.model_to_string())
    X = hard_rows(kind, map(float, " ".join(matches).split()), n_rows)
    if params.get("zero_as_missing"):  # the one difference: there, these are zeros and so missing
        X[np.abs(X) < 1.1e-35] = 0
    rows = frame(X, ordered=True) if kind == "frame" else X
    options = {
        "raw": {"raw_score": True},
        "prediction": {},
        "contributions": {"pred_contrib": True},
    }
    return {"X": X} | {
        k: booster.predict(rows, num_threads=1, **flag) for k, flag in options.items()
    }


def main(library, folder, *names):
    version = __import__(library).__version__
    cases, record = (
        (XGBOOST, record_xgboost) if library == "xgboost" else (LIGHTGBM, record_lightgbm)
    )
    small = {"max_depth": 2} if names else {}
    endings = ("json", "ubj") if library == "xgboost" else ("txt",)
    for file in names or [f"{name}.{ending}" for name in cases for ending in endings]:
        path = Path(folder, f"{library}-{version}-{file}")
        try:
            results = record(file.split(".")[0], path, 8 if names else 2000, **small)
        except ValueError as error:  # an old version lacks some objectives
            print(f"{path.name}: {error}"[:120])
            continue
        text = json.dumps({key: values.tolist() for key, values in results.items()})
        path.with_name(f"{path.name}.expected").write_text(text + "\n")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
