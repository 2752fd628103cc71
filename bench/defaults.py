"""Every library with no parameters, by loss and time: `python -m bench.defaults FOLDER`.

docs/benchmarks.md says what FOLDER holds. Each library is told only the objective, the categorical
columns and the number of threads. The peers take dates as seconds. With `--splits`, the scored rows
are later ones or of other groups, and ours is run once more, told which.
"""

import argparse
import json
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import gbdt_gpu as gg
from bench import report, splits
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


def _ours(X: pd.DataFrame, parts: Parts, threads: int, is_told: bool = False) -> Predict:
    params = parts.objective(0) | {"n_jobs": threads, "device": "cpu", "verbose": 0}
    return gg.train(params, gg.Dataset(X, parts.y, **(parts.told if is_told else {}))).predict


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


TOLD = f"{OURS}, told"
PEERS = {"XGBoost": _xgboost, "LightGBM": _lightgbm, "CatBoost": _catboost}
FITS: dict[str, Callable[[pd.DataFrame, Parts, int], Predict]] = {
    OURS: _ours,
    TOLD: partial(_ours, is_told=True),
    **PEERS,
}


def _as_taken(library: str, X: pd.DataFrame, parts: Parts) -> pd.DataFrame:
    """CatBoost takes no missing category, so it gets their codes."""
    if library not in PEERS:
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


def _summary(title: str, results: list[dict[str, Figures]], peers: list[str]) -> None:
    ratios = [
        {name: figures.loss / min(row[p].loss for p in peers) for name, figures in row.items()}
        for row in results
    ]
    means = (f"{geometric_mean(row[name] for row in ratios):.3f}" for name in results[0])
    _row(f"Loss ÷ best peer's, geometric mean{title}", "", "", *means, "")
    medians = (f"{median(row[name] for row in ratios):.3f}" for name in results[0])
    _row(f"The median{title}", "", "", *medians, "")


def _compare(
    readers: Mapping[str, Callable[[], Parts]], ours: list[str], peers: list[str], threads: int
) -> dict[str, dict[str, Figures]]:
    libraries, results = [*ours, *peers], {}
    _row("Table", "Rows", "Task", *libraries, "Ours ÷ best peer")
    print("|---" * (len(libraries) + 4) + "|")
    for name, read in readers.items():
        parts = read()
        results[name] = row = {library: measure(library, parts, threads) for library in libraries}
        best = min(row[peer].loss for peer in peers)
        cells = (f"{figures.loss:.5g} ({figures.seconds:.1f} s)" for figures in row.values())
        ratios = ", ".join(f"{row[library].loss / best:.3f}" for library in ours)
        task = ", by ".join([parts.task, *parts.told])
        _row(name, f"{len(parts.y):,}", task, *cells, ratios)
    _summary("", list(results.values()), peers)
    totals = (sum(row[library].seconds for row in results.values()) for library in libraries)
    _row("Total time", "", "", *(f"{seconds:.0f} s" for seconds in totals), "")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", action="store_true", help="score later rows, or other groups")
    parser.add_argument("--tables", nargs="+", help="default: all that have a task of the four")
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--split", choices=["test", "valid"], default="test", help="what to score")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    if not (listing := options.folder / "datasets.json").is_file():
        parser.error(f"there is no {listing}")
    readers: dict[str, Callable[[], Parts]] = {
        name: partial(read_parts, options.folder, name, about["task"], options.split)
        for name, about in json.loads(listing.read_text()).items()
        if about["task"] in OBJECTIVES
    }
    if options.splits:
        readers = {
            name: partial(splits.read_split, split, options.folder)
            for name, split in splits.SPLITS.items()
        }
    if set(names := options.tables or readers) - set(readers) or not names:
        parser.error(f"the tables with a task of {', '.join(OBJECTIVES)} are {list(readers)}")
    _warm_up(options.threads)
    print(report.machine("cpu"), f"Threads: {options.threads}.", end="\n\n")
    ours = [OURS, TOLD] if options.splits else [OURS]
    results = _compare(
        {name: readers[name] for name in names}, ours, options.peers, options.threads
    )
    for role in (splits.TUNED, splits.REPORTED) * options.splits:
        if rows := [results[name] for name in names if splits.SPLITS[name].role == role]:
            _summary(f" of the {role} tables", rows, options.peers)


if __name__ == "__main__":
    main()
