"""Every library with no parameters, by loss and time: `python -m bench.defaults FOLDER`.

docs/benchmarks.md says what FOLDER holds. Each library is told only the objective, the categorical
columns and the number of threads. The peers take dates as seconds.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gbdt_gpu as gg
from bench import report
from bench.libraries import OURS
from bench.real import OBJECTIVES, Parts, loss, read_parts

Predict = Callable[[pd.DataFrame], np.ndarray]
_CATBOOST = {
    "binary": ("Logloss", "Probability"),
    "multiclass": ("MultiClass", "Probability"),
    "regression": ("RMSE", "RawFormulaVal"),
    "count": ("Poisson", "Exponent"),
}


class Figures(NamedTuple):
    loss: float
    seconds: float


def _ours(X: pd.DataFrame, parts: Parts, threads: int) -> Predict:
    params = parts.objective(0) | {"n_jobs": threads, "device": "cpu", "verbose": 0}
    return gg.train(params, gg.Dataset(X, parts.y)).predict


def _xgboost(X: pd.DataFrame, parts: Parts, threads: int) -> Predict:
    import xgboost

    data = xgboost.QuantileDMatrix(X, parts.y, enable_categorical=True, nthread=threads)
    # Its estimators' 100 rounds, not the 10 of `train`.
    booster = xgboost.train(parts.objective(1) | {"nthread": threads}, data, 100)
    return booster.inplace_predict


def _lightgbm(X: pd.DataFrame, parts: Parts, threads: int) -> Predict:
    import lightgbm

    params = parts.objective(0) | {"num_threads": threads, "verbose": -1}
    return lightgbm.train(params, lightgbm.Dataset(X, parts.y)).predict  # type: ignore[return-value]


def _catboost(X: pd.DataFrame, parts: Parts, threads: int) -> Predict:
    import catboost

    objective, kind = _CATBOOST[parts.task]
    params = {"loss_function": objective, "thread_count": threads, "allow_writing_files": False}
    model = catboost.CatBoost(params)
    model.fit(X, parts.y, cat_features=parts.categorical, verbose=False)
    return lambda new: model.predict(new, kind)[(..., 1) if parts.task == "binary" else ...]


FITS = {OURS: _ours, "XGBoost": _xgboost, "LightGBM": _lightgbm, "CatBoost": _catboost}


def _as_taken(library: str, X: pd.DataFrame, parts: Parts) -> pd.DataFrame:
    """CatBoost takes no missing category, so it gets their codes."""
    if library == OURS:
        return X
    dates = X.select_dtypes(["datetime", "datetimetz"])
    made: dict[str, Any] = {
        name: (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
        for name, column in dates.items()
    }
    if library == "CatBoost":
        made |= {name: X[name].cat.codes for name in parts.categorical}
    return X.assign(**made)


def measure(library: str, parts: Parts, threads: int) -> Figures:
    known, new = (_as_taken(library, X, parts) for X in (parts.X, parts.new_X))
    start = time.perf_counter()
    predict = FITS[library](known, parts, threads)
    seconds = time.perf_counter() - start
    return Figures(loss(parts.task, parts.new_y, predict(new)), seconds)


def _warm_up(threads: int) -> None:
    """Compile, or load from the cache, outside the timings."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.random(300), "c": pd.Categorical(rng.integers(0, 9, 300))})
    for task in OBJECTIVES:
        y = rng.integers(0, 2 + (task == "multiclass"), len(X))
        measure(OURS, Parts(task, X, y, X, y), threads)


def _row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="default: all that have a task of the four")
    parser.add_argument("--peers", nargs="+", choices=list(FITS)[1:], default=list(FITS)[1:])
    parser.add_argument("--split", choices=["test", "valid"], default="test", help="what to score")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if not (listing := options.folder / "datasets.json").is_file():
        parser.error(f"there is no {listing}")
    tasks = {name: about["task"] for name, about in json.loads(listing.read_text()).items()}
    usable = [name for name, task in tasks.items() if task in OBJECTIVES]
    if set(names := options.tables or usable) - set(usable) or not names:
        parser.error(f"the tables with a task of {', '.join(OBJECTIVES)} are {usable}")
    libraries, results = [OURS, *options.peers], []
    _warm_up(options.threads)
    print(report.machine("cpu"), f"Threads: {options.threads}.", end="\n\n")
    _row("Table", "Rows", "Task", *libraries, "Ours ÷ best peer")
    print("|---" * (len(libraries) + 4) + "|")
    for name in names:
        parts = read_parts(options.folder, name, tasks[name], options.split)
        by_library = [measure(library, parts, options.threads) for library in libraries]
        best = min(figures.loss for figures in by_library[1:])
        results.append([Figures(figures.loss / best, figures.seconds) for figures in by_library])
        cells = (f"{figures.loss:.5g} ({figures.seconds:.1f} s)" for figures in by_library)
        _row(name, f"{len(parts.y):,}", parts.task, *cells, f"{by_library[0].loss / best:.3f}")
    columns = list(zip(*results, strict=True))
    means = (f"{geometric_mean(figures.loss for figures in column):.3f}" for column in columns)
    _row("Loss ÷ best peer's, geometric mean", "", "", *means, "")
    _row(
        "Total time", "", "", *(f"{sum(e.seconds for e in column):.0f} s" for column in columns), ""
    )


if __name__ == "__main__":
    main()
