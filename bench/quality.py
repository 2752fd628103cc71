"""Held-out loss beside LightGBM's and XGBoost's: `python -m bench.quality FOLDER`.

FOLDER holds datasets.json, which gives each table's "task", and NAME.parquet for each, with the
columns `target` and `split` (train, valid or test). Text columns are categories for every library.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gbdt_gpu as gg
from bench.real import OBJECTIVES, Parts, loss, read_parts

ROUNDS = 100
LEAFWISE = {
    "num_leaves": 31,
    "learning_rate": 0.1,
    "lambda_l2": 0.0,
    "min_data_in_leaf": 20,
    "min_sum_hessian_in_leaf": 1e-3,
}
GOSS = {**LEAFWISE, "data_sample_strategy": "goss", "top_rate": 0.2, "other_rate": 0.1}
DEPTHWISE = {"max_depth": 6, "learning_rate": 0.1}

Fit = Callable[[dict[str, Any], pd.DataFrame, np.ndarray, pd.DataFrame], np.ndarray]


def ours(params: dict[str, Any], X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame) -> np.ndarray:
    if params["objective"] == "multiclass":
        # LightGBM's softmax hessian is K / (K - 1) * p * (1 - p), and ours is 2 * p * (1 - p).
        ratio = 2 * (params["num_class"] - 1) / params["num_class"]
        params = params | {
            n: params[n] * ratio for n in ("learning_rate", "min_sum_hessian_in_leaf")
        }
    return gg.train({**params, "n_estimators": ROUNDS}, gg.Dataset(X, y)).predict(new)


def lightgbm(
    params: dict[str, Any], X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame
) -> np.ndarray:
    import lightgbm as library

    return library.train({**params, "verbose": -1}, library.Dataset(X, y), ROUNDS).predict(new)


def xgboost(
    params: dict[str, Any], X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame
) -> np.ndarray:
    import xgboost as library

    booster = library.train(params, library.DMatrix(X, y, enable_categorical=True), ROUNDS)
    return booster.predict(library.DMatrix(new, enable_categorical=True))


def held_out_loss(fit: Fit, params: dict[str, Any], parts: Parts) -> float:
    return loss(parts.task, parts.new_y, fit(params, parts.X, parts.y, parts.new_X))


def compare(parts: Parts, seeds: int) -> list[str]:
    cells = []
    for peer, params, count in (
        (lightgbm, LEAFWISE | parts.objective(0), 1),
        (lightgbm, GOSS | parts.objective(0), seeds),
        (xgboost, DEPTHWISE | parts.objective(1), 1),
    ):
        our_loss, theirs = (
            np.mean([held_out_loss(fit, params | {"seed": s}, parts) for s in range(count)])
            for fit in (ours, peer)
        )
        cells.append(f"{our_loss / theirs:.3f} ({theirs:.4g})")
    return cells


def encodings(parts: Parts, limits: list[int]) -> list[str]:
    cases = (LEAFWISE | parts.objective(0) | {"max_cat_to_sets": limit} for limit in limits)
    losses = [held_out_loss(ours, params, parts) for params in cases]
    return [f"{value / min(losses):.3f}" for value in losses]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="for GOSS")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument(
        "--set-limits", nargs="+", type=int, help="compare values of max_cat_to_sets"
    )
    options = parser.parse_args()
    heads = options.set_limits or [
        "Leaf-wise ÷ LightGBM",
        "GOSS ÷ LightGBM",
        "Depth-wise ÷ XGBoost",
    ]
    print("| Table |", " | ".join(map(str, heads)), "|\n" + "|---" * (len(heads) + 1) + "|")
    for name, about in json.loads((options.folder / "datasets.json").read_text()).items():
        if about["task"] not in OBJECTIVES.keys() - {"count"} or name not in (
            options.tables or [name]
        ):
            continue
        split = "valid" if options.set_limits else "test"
        parts = read_parts(options.folder, name, about["task"], split)
        if not options.set_limits:
            cells = compare(parts, options.seeds)
        elif parts.categorical:
            cells = encodings(parts, options.set_limits)
        else:
            continue
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
