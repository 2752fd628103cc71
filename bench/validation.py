"""What a validation set of a quarter the size adds to a fit: `python -m bench.validation`."""

import argparse
import time
from dataclasses import replace
from typing import Any

import numpy as np

import gbdt_gpu as gg
from bench.tables import Shape, generate

# Short fits are repeated for this long, since a machine's speed drifts by more than is measured.
_LEAST_SECONDS = 20
SHAPES = {
    "1M x 28, depth 8": (Shape(1_000_000, 28), {"max_depth": 8}),
    "50k x 500, depth 8": (Shape(50_000, 500), {"max_depth": 8}),
    "200k x 54, 7 classes, depth 8": (Shape(200_000, 54, 7), {"max_depth": 8}),
    "100k x 28, depth 6": (Shape(100_000, 28), {"max_depth": 6}),
    "10k x 20, 31 leaves": (Shape(10_000, 20), {"num_leaves": 31}),
}


def added_share(
    shape: Shape, growth: dict[str, Any], rounds: int, repeats: int
) -> tuple[float, float]:
    """By the best of each kind of fit, made in turn from raw arrays; and a plain fit's seconds."""
    X, y, *_ = generate(replace(shape, rows=shape.rows * 5 // 4))
    params = {"objective": "softmax" if shape.classes > 2 else "logistic", "verbose": 0, **growth}

    def seconds(watched: bool, count: int) -> float:
        start, cut = time.perf_counter(), shape.rows
        valid = [gg.Dataset(X[cut:], y[cut:])] if watched else []
        gg.train({**params, "n_estimators": count, "eta": 0.1}, gg.Dataset(X[:cut], y[:cut]), valid)
        return time.perf_counter() - start

    seconds(True, 1)  # compile
    pairs: list[tuple[float, float]] = []
    until = time.perf_counter() + _LEAST_SECONDS
    while len(pairs) < repeats or time.perf_counter() < until:
        pairs.append((seconds(False, rounds), seconds(True, rounds)))
    alone, watched = np.min(pairs, axis=0)
    return float(watched / alone - 1), float(alone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print("| 100 rounds on | Alone | Added by the set |\n|---|---|---|")
    for title, (shape, growth) in SHAPES.items():
        share, alone = added_share(shape, growth, 100, options.repeats)
        print(f"| {title} | {alone:.2f} s | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()
