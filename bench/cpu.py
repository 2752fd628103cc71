"""The quick benchmark: `python -m bench.cpu` times CPU fits beside XGBoost's `hist`."""

import argparse
import platform
from importlib.metadata import version

import xgboost

from bench.race import HEADER, race, shared_params
from bench.tables import Shape, generate

SHAPES = {
    "tall": Shape(1_000_000, 28),
    "wide": Shape(50_000, 500),
    "classes": Shape(581_000, 54, classes=7, indicators=44),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["tall"])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(
        f"Generated data, {options.rounds} rounds, depth 8, {options.threads} threads. Python "
        f"{platform.python_version()}, Numba {version('numba')}, XGBoost {xgboost.__version__}.\n"
    )
    print(HEADER)
    for shape in map(SHAPES.__getitem__, options.shapes):
        params = shared_params(shape, "cpu", options.threads)
        lines = race(shape, generate(shape), params, options.rounds, options.repeats, peer=True)
        print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
