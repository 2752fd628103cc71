"""SHAP interaction values beside XGBoost's, on the same trees: `python -m bench.interactions`."""

import argparse
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

import gbdt_gpu as gg
from bench import report
from bench.libraries import Settings, our_params
from bench.tables import Shape, generate

CASES = {
    "28 columns, depth 8": (Shape(100_000, 28), Settings()),
    "28 columns, 31 leaves": (Shape(100_000, 28), Settings(leaves=31)),
    "100 columns, depth 8": (Shape(20_000, 100), Settings()),
    "54 columns, 7 classes, 31 leaves": (Shape(50_000, 54, 7, 44), Settings(leaves=31, classes=7)),
}


def race(shape: Shape, settings: Settings, n_rows: int, repeats: int) -> str:
    import xgboost

    X, y, new, _ = generate(shape)
    model, rows = gg.train(our_params(settings) | {"verbose": 0}, gg.Dataset(X, y)), new[:n_rows]
    threads, device = settings.threads, settings.device
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        gg.interop.to_xgboost(model, path := Path(folder, "model.json"))
        booster = xgboost.Booster({"nthread": threads, "device": device}, model_file=path)
    rivals = [
        lambda X: model.contributions(X, interactions=True, device=device, n_jobs=threads),
        lambda X: booster.predict(xgboost.DMatrix(X, nthread=threads), pred_interactions=True),
    ]
    ours, theirs = (rival(rows[:50]) for rival in rivals)
    seconds: list[list[float]] = [[], []]
    for _ in range(repeats):
        for of_rival, rival in zip(seconds, rivals, strict=True):
            start = time.perf_counter()
            rival(rows)
            of_rival.append(time.perf_counter() - start)
    our_time, their_time = map(median, seconds)
    return f"{our_time:.3f} s | {their_time / our_time:.1f} | {np.abs(ours - theirs).max():.0e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(report.machine(options.device), f"Threads: {options.threads}.", end="\n\n")
    print("| Model | Ours | XGBoost's time ÷ ours | Largest difference |\n" + "|---" * 4 + "|")
    for name, (shape, settings) in CASES.items():
        settings = replace(settings, rounds=100, threads=options.threads, device=options.device)
        print(f"| {name} | {race(shape, settings, options.rows, options.repeats)} |", flush=True)


if __name__ == "__main__":
    main()
