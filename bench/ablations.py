"""What each part of the defaults gains on tables that they were not tuned on.

`python -m bench.ablations` prints the loss with a part, over the loss without it.
"""

import argparse
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

import gbdt_gpu as gg
from bench import splits
from bench.real import Parts, loss

WITHOUT: dict[str, dict[str, Any]] = {
    "Averaging two fits": {"averaged_with": {}},
    "Arithmetic features": {"arithmetic_features": []},
}


def _at_random(parts: Parts, seed: int) -> Parts:
    """The same rows, shuffled, with a quarter of them held out."""
    X, y = pd.concat([parts.X, parts.new_X]), np.concatenate([parts.y, parts.new_y])
    new, known = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 4])
    return Parts(parts.task, X.iloc[known], y[known], X.iloc[new], y[new])


def ratios(parts: Parts, seed: int) -> list[float]:
    """One for each of WITHOUT."""

    def loss_with(params: dict[str, Any]) -> float:
        params = params | parts.objective(0) | {"device": "cpu", "verbose": 0, "seed": seed}
        model = gg.train(params, gg.Dataset(parts.X, parts.y))
        return loss(parts.task, parts.new_y, model.predict(parts.new_X))

    whole = loss_with({})
    return [whole / loss_with(params) for params in WITHOUT.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    seeds = range(parser.parse_args().seeds)
    reported = [split for split in splits.SPLITS.values() if split.role == splits.REPORTED]
    tables = [splits.read_split(split, Path()) for split in reported]
    by_scored_rows = {
        "Random": [ratios(_at_random(parts, seed), seed) for parts in tables for seed in seeds],
        "Later, or of new groups": [ratios(parts, seed) for parts in tables for seed in seeds],
    }
    print("| Scored rows |", " | ".join(WITHOUT), "|\n" + "|---" * (len(WITHOUT) + 1) + "|")
    for title, rows in by_scored_rows.items():
        cells = (
            f"{geometric_mean(column):.3f} ({min(column):.2f} to {max(column):.2f})"
            for column in zip(*rows, strict=True)
        )
        print(f"| {title} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
