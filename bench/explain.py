"""SHAP values beside XGBoost's and LightGBM's: `python -m bench.explain`.

All three explain the same trees, which are trained here and exported.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

import gbdt_gpu as gg
from bench.libraries import Settings, our_params
from bench.tables import Shape, generate

CASES = {
    "28 columns, depth 8": (Shape(100_000, 28), Settings()),
    "28 columns, 31 leaves": (Shape(100_000, 28), Settings(leaves=31)),
    "28 columns, 255 leaves": (Shape(100_000, 28), Settings(leaves=255)),
    "500 columns, depth 8": (Shape(20_000, 500), Settings()),
    "54 columns, 7 classes, 31 leaves": (Shape(50_000, 54, 7, 44), Settings(leaves=31, classes=7)),
}


def explainers(model: gg.Model, settings: Settings) -> list[Callable[[np.ndarray], Any]]:
    """Ours, XGBoost's and LightGBM's."""
    import lightgbm
    import xgboost

    threads = settings.threads
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        gg.interop.to_xgboost(model, path := Path(folder, "model.json"))
        first = xgboost.Booster({"nthread": threads, "device": settings.device}, model_file=path)
        gg.interop.to_lightgbm(model, path := Path(folder, "model.txt"))
        second = lightgbm.Booster(model_file=path)
    return [
        lambda X: model.contributions(X, device=settings.device, n_jobs=threads),
        lambda X: first.predict(xgboost.DMatrix(X, nthread=threads), pred_contribs=True),
        lambda X: second.predict(X, pred_contrib=True, num_threads=threads),
    ]


def race(shape: Shape, settings: Settings, n_rows: int, repeats: int) -> str:
    X, y, new, _ = generate(shape)
    model = gg.train(our_params(settings) | {"verbose": 0}, gg.Dataset(X, y))
    rivals, rows = explainers(model, settings), new[:n_rows]
    ours, _, theirs = (np.ravel(rival(rows[:50])) for rival in rivals)

    def seconds(explain: Callable[[np.ndarray], Any], rows: np.ndarray) -> float:
        start = time.perf_counter()
        explain(rows)
        return time.perf_counter() - start

    def medians(rows: np.ndarray, count: int) -> list[float]:
        turns = [[seconds(rival, rows) for rival in rivals] for _ in range(count)]
        return list(map(median, zip(*turns, strict=True)))

    (our_seconds, *peers), (one, *others) = medians(rows, repeats), medians(rows[:1], 5 * repeats)
    ratios = " | ".join(f"{rival / our_seconds:.1f}×" for rival in peers)  # noqa: RUF001
    single = f"{one * 1e3:.2f} ms, {min(others) / one:.1f}×"  # noqa: RUF001
    return f"{our_seconds:.3f} s | {ratios} | {single} | {np.abs(ours - theirs).max():.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    settings_used = {"rounds": options.rounds, "threads": options.threads, "device": options.device}
    print("| Model | Ours | XGBoost | LightGBM | One row | From LightGBM's |\n" + "|---" * 6 + "|")
    for name, (shape, settings) in CASES.items():
        figures = race(shape, replace(settings, **settings_used), options.rows, options.repeats)
        print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
