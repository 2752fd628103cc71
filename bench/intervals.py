"""Prediction intervals beside LightGBM's quantiles: `python -m bench.intervals FOLDER`.

Ours come from a fit with no parameters. LightGBM fits a lower and an upper quantile, which are then
widened or narrowed on as many held-out rows as our trials had.
"""

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gbdt_gpu as gg
from bench import splits
from bench.real import Parts, read_parts

COVERAGES = 0.8, 0.9, 0.95


def _tables(folder: Path, with_others: bool) -> Iterator[tuple[str, Parts]]:
    """The real regression tables; and those of bench/splits.py, divided at random."""
    for name, about in json.loads((folder / "datasets.json").read_text("utf-8")).items():
        if about["task"] == "regression":
            yield name, read_parts(folder, name, "regression", "test")
    for name, split in splits.SPLITS.items() if with_others else ():
        if split.task == "regression" and "/" in split.source:
            parts = splits.read_split(split, folder)
            order = np.random.default_rng(1).permutation(len(parts.y))
            known, new = np.split(order, [len(order) * 7 // 10])
            X, y = parts.X, parts.y
            yield name, Parts("regression", X.iloc[known], y[known], X.iloc[new], y[new])


def _lightgbm(parts: Parts, n_held_out: int, coverage: float) -> np.ndarray:
    import lightgbm

    X, y = parts.X, np.asarray(parts.y, float)
    held, known = np.split(np.random.default_rng(0).permutation(len(y)), [n_held_out])
    lower, upper = (
        lightgbm.LGBMRegressor(objective="quantile", alpha=alpha, verbose=-1, n_jobs=2).fit(
            X.iloc[known], y[known]
        )
        for alpha in ((1 - coverage) / 2, (1 + coverage) / 2)
    )
    misses = np.maximum(
        lower.predict(X.iloc[held]) - y[held], y[held] - upper.predict(X.iloc[held])
    )
    margin = np.sort(misses)[math.ceil((n_held_out + 1) * coverage) - 1]
    return np.stack([lower.predict(parts.new_X) - margin, upper.predict(parts.new_X) + margin], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--others", action="store_true", help="add the tables of bench/splits.py")
    options = parser.parse_args()
    heads = " | ".join(f"Covered at {coverage}; width ÷ LightGBM's" for coverage in COVERAGES)
    print(f"| Table | Calibrated on | Scored on | {heads} |\n" + "|---" * 6 + "|")
    for name, parts in _tables(options.folder, options.others):
        params = {"n_jobs": 2, "device": "cpu", "verbose": 0}
        model, y, cells = (
            gg.train(params, gg.Dataset(parts.X, parts.y)),
            np.asarray(parts.new_y),
            [],
        )
        intervals = model.ensemble.intervals
        assert intervals
        for coverage in COVERAGES:
            ours = model.predict_interval(parts.new_X, coverage)
            theirs = _lightgbm(parts, intervals.n_rows, coverage)
            covered = np.mean((ours[:, 0] <= y) & (y <= ours[:, 1]))
            cells.append(f"{covered:.3f}; {np.diff(ours).mean() / np.diff(theirs).mean():.2f}")
        print(f"| {name} | {intervals.n_rows:,} | {len(y):,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
