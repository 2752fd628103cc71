"""Time whole fits beside XGBoost's, from raw array to model, with the same parameters."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import gbdt_gpu as gg
from bench.tables import Shape, log_loss

Predictor = Callable[[np.ndarray], np.ndarray]

# Enough to compile every path, the threaded ones too.
_WARM_UP_ROWS = 50_000

HEADER = (
    "| Table | Library | Fit, median (range) | Held-out log loss | Speed, XGBoost = 1 |\n"
    "|---|---|---|---|---|"
)


def shared_params(shape: Shape, device: str, threads: int) -> dict[str, Any]:
    """In XGBoost's spelling, which both libraries take."""
    params = {"max_depth": 8, "eta": 0.1, "max_bin": 256, "device": device, "nthread": threads}
    if shape.classes > 2:
        return {**params, "objective": "multi:softprob", "num_class": shape.classes}
    return {**params, "objective": "binary:logistic"}


def fit_ours(X: np.ndarray, y: np.ndarray, params: dict[str, Any], rounds: int) -> Predictor:
    model = gg.train({**params, "n_estimators": rounds}, gg.Dataset(X, y))
    return lambda rows: model.predict(rows, device=params["device"])


def fit_xgboost(X: np.ndarray, y: np.ndarray, params: dict[str, Any], rounds: int) -> Predictor:
    import xgboost

    data = xgboost.QuantileDMatrix(X, y, max_bin=params["max_bin"], nthread=params["nthread"])
    booster = xgboost.train({**params, "tree_method": "hist"}, data, rounds)
    # Where it cannot use a GPU, XGBoost only warns, and takes the CPU.
    if f'"device":"{params["device"]}' not in booster.save_config():
        raise RuntimeError(f"XGBoost did not train on {params['device']}")
    return lambda rows: booster.predict(xgboost.DMatrix(rows))


def race(
    shape: Shape,
    tables: tuple[np.ndarray, ...],
    params: dict[str, Any],
    rounds: int,
    repeats: int,
    peer: bool,
) -> list[str]:
    """Rows for the table under HEADER. The libraries take turns, after one small fit each."""
    X, y, held_out, truth = tables
    fits = {"gbdt_gpu": fit_ours} | ({"XGBoost": fit_xgboost} if peer else {})
    for name, fit in list(fits.items()):
        try:
            fit(X[:_WARM_UP_ROWS], y[:_WARM_UP_ROWS], params, 1)
        except (RuntimeError, ValueError) as error:
            if fit is fit_ours:
                raise
            print(f"{name} failed: {' '.join(str(error).split())[:200]}")
            del fits[name]
    seconds: dict[str, list[float]] = {name: [] for name in fits}
    loss = {}
    for _ in range(repeats):
        for name, fit in fits.items():
            start = time.perf_counter()
            predict = fit(X, y, params, rounds)
            seconds[name].append(time.perf_counter() - start)
            print(f"<!-- {name}: {seconds[name][-1]:.2f} s -->", file=sys.stderr, flush=True)
            loss[name] = log_loss(truth, predict(held_out))
    median = {name: statistics.median(times) for name, times in seconds.items()}
    speed = {name: f"{median['XGBoost'] / median[name]:.2f}" for name in fits if "XGBoost" in fits}
    return [
        f"| {shape} | {name} | {median[name]:.2f} s ({min(times):.2f} to {max(times):.2f}) "
        f"| {loss[name]:.4f} | {speed.get(name, '')} |"
        for name, times in seconds.items()
    ]
