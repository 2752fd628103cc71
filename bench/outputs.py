"""Vector leaves beside a tree for each class, XGBoost and CatBoost: `python -m bench.outputs`.

All grow the same rounds of depth 6 at a rate of 0.3, on generated tables of 30,000 x 40.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from sklearn.datasets import make_classification

import gbdt_gpu as gg
from bench import report
from bench.tables import log_loss
from gbdt_gpu.growth.search import Capacity

_ROWS, _NEW_ROWS, _COLUMNS, _THREADS = 30_000, 7_500, 40, 2
Table = tuple[np.ndarray, np.ndarray]
Predict = Callable[[np.ndarray], np.ndarray]


def _clusters(n_classes: int, n_informative: int, separation: float) -> Table:
    options = {"n_informative": n_informative, "n_clusters_per_class": 1, "class_sep": separation}
    table: Table = make_classification(
        _ROWS + _NEW_ROWS, _COLUMNS, n_classes=n_classes, random_state=0, **options
    )
    return table


def _linear(n_classes: int) -> Table:
    random = np.random.default_rng(0)
    X = random.normal(size=(_ROWS + _NEW_ROWS, _COLUMNS))
    scores = X[:, :20] @ random.normal(size=(20, n_classes))
    return X, (scores + random.gumbel(size=scores.shape)).argmax(axis=1)


TABLES: dict[str, Callable[[int], Table]] = {
    "linear": _linear,
    "clusters": partial(_clusters, n_informative=24, separation=2),
    "overlapping": partial(_clusters, n_informative=16, separation=1),
}


class Job(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    n_classes: int
    n_rounds: int
    device: str


def _ours(job: Job, multi_strategy: str) -> Predict:
    params = {"objective": "softmax", "num_class": job.n_classes, "multi_strategy": multi_strategy}
    params |= {"n_estimators": job.n_rounds, "learning_rate": 0.3, "verbose": 0}
    placement: dict[str, Any] = {"device": job.device, "n_jobs": _THREADS}
    return partial(gg.train(params | placement, gg.Dataset(job.X, job.y)).predict, **placement)


def _xgboost(job: Job) -> Predict:
    import xgboost

    params = {"objective": "multi:softprob", "num_class": job.n_classes, "nthread": _THREADS}
    params |= {"multi_strategy": "multi_output_tree", "device": job.device}
    booster = xgboost.train(params, xgboost.QuantileDMatrix(job.X, job.y), job.n_rounds)
    return lambda X: booster.predict(xgboost.DMatrix(X))


def _catboost(job: Job) -> Predict:
    import catboost

    options: dict[str, Any] = {"thread_count": _THREADS, "verbose": 0, "allow_writing_files": False}
    options |= {"iterations": job.n_rounds, "learning_rate": 0.3, "classes_count": job.n_classes}
    predict: Predict = catboost.CatBoostClassifier(**options).fit(job.X, job.y).predict_proba
    return predict


WAYS: dict[str, Callable[[Job], Predict]] = {
    "vectors": partial(_ours, multi_strategy="multi_output_tree"),
    "trees": partial(_ours, multi_strategy="one_output_per_tree"),
    "XGBoost": _xgboost,
    "CatBoost": _catboost,
}


def measure(way: str, job: Job, new: Table) -> tuple[float, float, int]:
    """The seconds of the fit, its loss, and for ours the bytes of its pool of histograms."""
    WAYS[way](job._replace(X=job.X[:3000], y=job.y[:3000], n_rounds=1))  # to compile
    pools, plan = [0], Capacity.plan

    def noting_size(n_outputs: int, demand: Any, layout: Any, *others: Any) -> Capacity:
        capacity = plan(n_outputs, demand, layout, *others)
        pools.append(capacity.n_slots * layout.histogram_bytes)
        return capacity

    with mock.patch.object(Capacity, "plan", noting_size):
        start = time.perf_counter()
        predict = WAYS[way](job)
        seconds = time.perf_counter() - start
    return seconds, log_loss(new[1], predict(new[0]).clip(1e-15)), max(pools)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--classes", type=int, nargs="+", default=[100])
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--peers", nargs="*", choices=list(WAYS)[1:], default=list(WAYS)[1:])
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    print(report.machine(options.device), f"Threads: {_THREADS}.", end="\n\n")
    print("| Table | Classes | Way | Seconds | ÷ vectors' | Log loss | Histograms, MB |")
    print("|---" * 7 + "|")
    for name in options.tables:
        for n_classes in options.classes:
            X, y = TABLES[name](n_classes)
            job, first = Job(X[:_ROWS], y[:_ROWS], n_classes, options.rounds, options.device), 0.0
            for way in ["vectors", *options.peers]:
                seconds, loss, pool = measure(way, job, (X[_ROWS:], y[_ROWS:]))
                first, size = first or seconds, f"{pool / 1e6:,.0f}" * bool(pool)
                figures = f"{seconds:.2f} | {seconds / first:.1f} | {loss:.4f} | {size}"
                print(f"| {name} | {n_classes:,} | {way} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
