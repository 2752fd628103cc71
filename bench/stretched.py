"""The defaults beside XGBoost on generated tables of unusual size: `python -m bench.stretched`."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import make_classification

import gbdt_gpu as gg
from bench import report
from bench.tables import log_loss

# X, y and whether y has classes. The last third of the rows is scored.
Table = tuple[Any, np.ndarray, bool]
_THREADS = 2


def _sparse() -> Table:
    rng = np.random.default_rng(0)
    X = sparse.random(3000, 2000, density=0.01, format="csr", random_state=rng)
    slopes = rng.normal(size=2000) * (rng.random(2000) < 0.1)
    return X, X @ slopes + 0.1 * rng.normal(size=3000), False


def _targets(count: int) -> Table:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(7500, 20))
    y = np.sin(X @ rng.normal(size=(20, count)) / 3) + 0.2 * rng.normal(size=(len(X), count))
    return X, y * np.logspace(-3, 5, count), False


def _classes(n_rows: int, n_columns: int, n_classes: int) -> Table:
    shape = {"n_clusters_per_class": 8} if n_classes == 2 else {"n_clusters_per_class": 1}
    X, y = make_classification(
        n_rows * 3 // 2,
        n_columns,
        n_informative=16,
        n_redundant=0,
        n_classes=n_classes,
        random_state=0,
        **shape,
    )
    return X, y, True


TABLES: dict[str, Callable[[], Table]] = {
    "Sparse, 2,000 x 2,000": _sparse,
    "5,000 x 20, 24 targets of unequal scale": partial(_targets, 24),
    "5,000 x 20, 240 such targets": partial(_targets, 240),
    "16,000 x 16, 260 classes": partial(_classes, 16_000, 16, 260),
    "20,000 x 500": partial(_classes, 20_000, 500, 2),
    "2,600,000 x 20": partial(_classes, 2_600_000, 20, 2),
}


def measure(estimator: Any, table: Table) -> tuple[float, float]:
    """Seconds, and the log loss or the mean share of each target's variance that is left."""
    X, y, has_classes = table
    n_known, start = len(y) * 2 // 3, time.perf_counter()
    estimator.fit(X[:n_known], y[:n_known])
    seconds, new, truth = time.perf_counter() - start, X[n_known:], y[n_known:]
    if has_classes:
        return seconds, log_loss(truth, estimator.predict_proba(new).clip(1e-15))
    return seconds, float(np.mean((estimator.predict(new) - truth) ** 2 / truth.var(axis=0)))


def main() -> None:
    import xgboost

    argparse.ArgumentParser(description=__doc__).parse_args()
    options: dict[str, Any] = {"n_jobs": _THREADS, "device": "cpu"}
    print(report.machine("cpu"), f"Threads: {_THREADS}.", end="\n\n")
    print("| Table | Our seconds | XGBoost's | Time ÷ XGBoost's | Loss ÷ XGBoost's |")
    print("|---" * 5 + "|")
    for name, make in TABLES.items():
        X, y, has_classes = table = make()
        our_type = gg.GBDTClassifier if has_classes else gg.GBDTRegressor
        their_type = xgboost.XGBClassifier if has_classes else xgboost.XGBRegressor
        our_type(n_estimators=2, **options).fit(X[:3000], y[:3000])  # to compile
        ours, our_loss = measure(our_type(verbose=0, **options), table)
        theirs, their_loss = measure(their_type(**options), table)
        ratios = f"{ours / theirs:.1f} | {our_loss / their_loss:.2f}"
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
