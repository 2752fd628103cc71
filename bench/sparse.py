"""Sparse data and bundles: `python -m bench.sparse memory`, or `bundles FOLDER`.

FOLDER holds mushrooms.train.libsvm, and covtype.parquet with the columns `target` and `split`.
"""

import argparse
import resource
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gbdt_gpu as gg
from bench.tables import generate_sparse, log_loss


def memory(options: argparse.Namespace) -> None:
    X, y, held_out, truth = generate_sparse(1_000_000, 100_000, 50, options.skewed)
    params = {"objective": "logistic", "num_leaves": 255, "eta": 0.1, "min_child_samples": 20}
    params |= {"n_estimators": options.rounds, "device": options.device, "n_jobs": 2}
    start = time.perf_counter()
    model = gg.train(params, gg.Dataset(X, y))
    seconds, loss = time.perf_counter() - start, log_loss(truth, model.predict(held_out))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{options.rounds} rounds in {seconds:.0f} s, held-out log loss {loss:.4f}")
    print(f"Peak process memory {peak / 1e9:.2f} GB, of which X is {8 * X.nnz / 1e9:.2f} GB")


def _enlarged(folder: Path, n_rows: int) -> Iterator[tuple[str, Any, np.ndarray, str]]:
    """Rows drawn with replacement. A tenth get another row's label, so that trees keep growing."""
    import pandas as pd
    from sklearn.datasets import load_svmlight_file

    random = np.random.default_rng(0)

    def draw(X: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
        rows, others = random.integers(0, len(y), (2, n_rows))
        return X[rows], y[np.where(random.random(n_rows) < 0.1, others, rows)]

    X, y = draw(*load_svmlight_file(folder / "mushrooms.train.libsvm", dtype=np.float32))
    yield "mushrooms, sparse", X, y, "logistic"
    yield "mushrooms, dense", X.toarray(), y, "logistic"
    table = pd.read_parquet(folder / "covtype.parquet")
    X = table.drop(columns=["target", "split"]).to_numpy(np.float32)
    yield "covtype, dense", *draw(X, table["target"].to_numpy()), "softmax"


def bundles(options: argparse.Namespace) -> None:
    print("| Table | Features | Without bundles | With | Speed-up |\n|---|---|---|---|---|")
    for name, X, y, objective in _enlarged(options.folder, options.rows):
        params = {"objective": objective, "max_depth": 8, "eta": 0.1, "n_jobs": 2}
        params |= {"n_estimators": options.rounds, "device": options.device}
        gg.train(params | {"n_estimators": 1}, gg.Dataset(X, y))  # compile
        seconds: dict[bool, list[float]] = {False: [], True: []}
        models = set()
        for bundle in [False, True] * options.repeats:
            start = time.perf_counter()
            model = gg.train(params | {"enable_bundle": bundle}, gg.Dataset(X, y))
            seconds[bundle].append(time.perf_counter() - start)
            models.add(model.fingerprint())
        if len(models) > 1:
            raise SystemExit(f"bundling changed the model of {name}")
        plain, bundled = map(statistics.median, seconds.values())
        print(
            f"| {name} | {X.shape[1]} | {plain:.2f} s | {bundled:.2f} s | {plain / bundled:.2f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run in (memory, bundles):
        command = commands.add_parser(run.__name__)
        command.set_defaults(run=run)
        command.add_argument("--device", default="cpu")
        command.add_argument("--rounds", type=int, default=100)
    commands.choices["memory"].add_argument("--skewed", action="store_true")
    commands.choices["bundles"].add_argument("folder", type=Path)
    commands.choices["bundles"].add_argument("--rows", type=int, default=581_000)
    commands.choices["bundles"].add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
