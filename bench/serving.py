"""One row as a dict, beside XGBoost, LightGBM and CatBoost: python -m bench.serving.

Each library gets the same dict, and the time includes what it needs to take it. XGBoost and
LightGBM are timed both with a frame, and with an array for which the caller looks up the codes.
Times are medians over different rows, in the fastest of several passes, on one thread.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

import gbdt_gpu as gg

Row = dict[str, Any]
Predictor = Callable[[Row], Any]

_N_ROWS, _TIMED_ROWS, _N_TREES, _DEPTH = 5000, 200, 100, 6
_NUMBERS = [f"x{number}" for number in range(8)]
# Each with its number of categories.
_CATEGORIES = {"plan": 3, "country": 25, "town": 200, "shop": 1000}


def orders() -> tuple[pd.DataFrame, np.ndarray]:
    """Numbers, text categories, a date in ISO 8601 and a remark of 20 words. All of them matter."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(_N_ROWS, len(_NUMBERS))), columns=_NUMBERS)
    score = X.x0 * X.x1 + X[_NUMBERS].sum(axis=1) / 3
    for name, count in _CATEGORIES.items():
        codes = random.integers(count, size=_N_ROWS)
        X[name] = [f"{name} {code}" for code in codes]
        score += random.normal(size=count)[codes]
    moments = pd.to_datetime(random.integers(16 * 10**8, 17 * 10**8, _N_ROWS), unit="s")
    X["ordered"] = moments.strftime("%Y-%m-%dT%H:%M:%SZ")
    vocabulary = ["".join(random.choice(list("aeioubdgklmnprst"), 6)) for _ in range(500)]
    words = random.integers(len(vocabulary), size=(_N_ROWS, 20))
    X["remark"] = [" ".join(vocabulary[word] for word in remark) for remark in words]
    score += (moments.day_of_week > 4) + (words < 20).sum(axis=1)
    return X, (score > score.median()).to_numpy(int)


def microseconds(predict: Predictor, rows: Sequence[Row], passes: int) -> float:
    def seconds(row: Row) -> float:
        start = time.perf_counter()
        predict(row)
        return time.perf_counter() - start

    return 1e6 * min(statistics.median(map(seconds, rows)) for _ in range(passes))


def _ours(X: pd.DataFrame, y: np.ndarray, **params: Any) -> gg.GBDTClassifier:
    return gg.GBDTClassifier(**params, verbose=0).fit(X, y)


def _peers(X: pd.DataFrame, y: np.ndarray) -> dict[str, Predictor]:
    import catboost
    import lightgbm
    import xgboost

    names, coded = list(X), X.astype(dict.fromkeys(_CATEGORIES, "category"))
    types = coded.dtypes[list(_CATEGORIES)].to_dict()
    codes = {name: {v: code for code, v in enumerate(t.categories)} for name, t in types.items()}

    def as_frame(row: Row) -> pd.DataFrame:
        return pd.DataFrame([row]).astype(types)

    def as_array(row: Row) -> np.ndarray:
        return np.array([[codes[n].get(row[n], np.nan) if n in codes else row[n] for n in names]])

    size: dict[str, Any] = {"n_estimators": _N_TREES, "max_depth": _DEPTH}
    xgb = xgboost.XGBClassifier(**size, n_jobs=1, enable_categorical=True).fit(coded, y)
    xgb_booster = xgb.get_booster()
    lgb = lightgbm.LGBMClassifier(**size, num_leaves=2**_DEPTH, n_jobs=1, verbose=-1).fit(coded, y)
    cat = catboost.CatBoostClassifier(**size, thread_count=1, verbose=0, allow_writing_files=False)
    cat.fit(X, y, cat_features=list(_CATEGORIES))
    return {
        "XGBoost, a frame": lambda row: xgb_booster.inplace_predict(as_frame(row)),
        "XGBoost, codes": lambda row: xgb_booster.inplace_predict(as_array(row)),
        "LightGBM, a frame": lambda row: lgb.booster_.predict(as_frame(row), num_threads=1),
        "LightGBM, codes": lambda row: lgb.booster_.predict(as_array(row), num_threads=1),
        "CatBoost, a list": lambda row: cat.predict_proba([row[n] for n in names], thread_count=1),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passes", type=int, default=7)
    passes = parser.parse_args().passes
    whole, y = orders()
    X, dated = whole[[*_NUMBERS, *_CATEGORIES]], whole.drop(columns="remark")
    size = {"n_estimators": _N_TREES, "max_depth": _DEPTH}
    classifier, default = _ours(X, y, **size), _ours(X, y).model_
    with_pairs = _ours(X, y, **size, max_cat_pairs=4).model_
    with_date = _ours(dated, y, **size, calendar_parts=True).model_
    with_text = _ours(whole, y, **size, calendar_parts=True).model_
    ways: dict[str, tuple[Predictor, pd.DataFrame]] = {
        "gbdt_gpu, `Model.predict`": (classifier.model_.predict, X),
        "gbdt_gpu, `GBDTClassifier.predict_proba`": (classifier.predict_proba, X),
        "gbdt_gpu, unseen categories": (classifier.model_.predict, X.assign(shop=X.shop + "b")),
        "gbdt_gpu, with four pairs of columns": (with_pairs.predict, X),
        "gbdt_gpu, with a date": (with_date.predict, dated),
        "gbdt_gpu, with a date and 20 words": (with_text.predict, whole),
        f"gbdt_gpu, no parameters ({default.n_rounds:,} trees)": (default.predict, X),
        "gbdt_gpu, a frame": (lambda row: classifier.model_.predict(pd.DataFrame([row])), X),
    }
    ways |= {name: (predict, X) for name, predict in _peers(X, y).items()}
    print("| One row | µs | ÷ the first |\n|---|---|---|")
    times = []
    for name, (predict, table) in ways.items():
        times.append(microseconds(predict, table[:_TIMED_ROWS].to_dict("records"), passes))
        print(f"| {name} | {times[-1]:,.0f} | {times[-1] / times[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
