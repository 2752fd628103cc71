"""What a validation set of a quarter the size adds to a fit: `python -m bench.validation`."""

import argparse
import time
from dataclasses import replace
from typing import Any

import numpy as np

from bench.tables import Shape, generate
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.params import parse_params
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.in_training import ModelInTraining
from gbdt_gpu.training.prepare import prepare

SHAPES = {
    "1M x 28, depth 8": (Shape(1_000_000, 28), {"max_depth": 8}),
    "50k x 500, depth 8": (Shape(50_000, 500), {"max_depth": 8}),
    "200k x 54, 7 classes, depth 8": (Shape(200_000, 54, 7), {"max_depth": 8}),
    "100k x 28, depth 6": (Shape(100_000, 28), {"max_depth": 6}),
    "10k x 20, 31 leaves": (Shape(10_000, 20), {"num_leaves": 31}),
}


def added_share(shape: Shape, growth: dict[str, Any], rounds: int) -> tuple[float, float]:
    """The share that the set adds to a fit from raw arrays, and the seconds of one without it.

    The two fits take turns round by round, since a machine's speed drifts by more than that share.
    """
    X, y, *_ = generate(replace(shape, rows=shape.rows * 5 // 4))
    objective = "softmax" if shape.classes > 2 else "logistic"
    params, cut = {"objective": objective, **growth}, shape.rows
    backend, seconds, fits = choose_backend(parse_params(params)), [0.0, 0.0], []
    for watched in (False, True):
        start, data = time.perf_counter(), RawData.read(X[:cut], y[:cut])
        valid = {"valid": RawData.read(X[cut:], y[cut:])} if watched else {}
        fits.append(ModelInTraining(backend, prepare(params, data, valid)))
        seconds[watched] += time.perf_counter() - start
    for _ in range(rounds):
        for watched, fit in zip((False, True), fits, strict=True):
            start = time.perf_counter()
            fit.advance(0.1)
            fit.evaluate()
            seconds[watched] += time.perf_counter() - start
    return seconds[1] / seconds[0] - 1, seconds[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| 100 rounds on | Alone | Added by the set |\n|---|---|---|")
    for title, (shape, growth) in SHAPES.items():
        added_share(shape, growth, 1)  # compile
        runs = [added_share(shape, growth, 100) for _ in range(options.repeats)]
        share, alone = np.median(runs, axis=0)
        print(f"| {title} | {alone:.2f} s | {share:.0%} |", flush=True)


if __name__ == "__main__":
    main()
