"""Training on Dask's one-thread workers, beside xgboost.dask: `python -m bench.cluster`."""

import argparse
import logging
import time
from dataclasses import replace
from statistics import median
from typing import Any

import gbdt_gpu as gg
from bench.libraries import Settings, our_params, xgboost_params
from bench.tables import Shape, generate, log_loss
from gbdt_gpu.dask import training
from gbdt_gpu.dask.partitions import blocks_of
from gbdt_gpu.dask.worker import Order


def dealt(client: Any, array: Any) -> Any:
    """A Dask array with an equal partition on each worker."""
    import dask.array as da
    import numpy as np

    workers = sorted(client.nthreads())
    parts = zip(np.array_split(array, len(workers)), workers, strict=True)
    placed = ((client.scatter(block, [worker], hash=False), block) for block, worker in parts)
    return da.concatenate(
        [da.from_delayed(future, block.shape, block.dtype) for future, block in placed]
    )


def _ours(client: Any, X: Any, y: Any, settings: Settings) -> training.Result:
    blocks = blocks_of(client, {"X": X, "y": y}, persist=True)
    order = Order(our_params(settings) | {"verbose": 0}, {None: len(blocks)})
    return training.run(client, order, {None: blocks}, None)


def _xgboost(client: Any, X: Any, y: Any, settings: Settings) -> Any:
    from xgboost import collective, dask

    data, tracker = (
        dask.DaskQuantileDMatrix(client, X, y),
        collective.Config(tracker_host_ip="127.0.0.1"),
    )
    trained = dask.train(client, xgboost_params(settings), data, settings.rounds, coll_cfg=tracker)
    return trained["booster"]


def race(client: Any, n_rows: int, settings: Settings, repeats: int) -> None:
    X, y, new, truth = generate(Shape(n_rows, 28))
    small: Any
    whole: Any
    small, whole = (
        [dealt(client, times[:count]) for times in (X, y)] for count in (20_000, n_rows)
    )
    seconds: dict[Any, list[float]] = {_ours: [], _xgboost: []}
    results: dict[Any, Any] = {}
    for fit in [*seconds] * repeats:
        if fit not in results:
            fit(client, *small, replace(settings, rounds=1))  # imports and compiles
        start = time.perf_counter()
        results[fit] = fit(client, *whole, settings)
        seconds[fit].append(time.perf_counter() - start)
    (model, _, sent), (ours, theirs) = results[_ours], map(median, seconds.values())
    losses = (
        log_loss(truth, model.predict(new)),
        log_loss(truth, results[_xgboost].inplace_predict(new)),
    )
    print("| | Fit | Held-out log loss |\n|---|---|---|")
    for name, times, loss in zip(
        ("gg.dask", "xgboost.dask"), seconds.values(), losses, strict=True
    ):
        print(
            f"| `{name}` | {median(times):.1f} s ({min(times):.1f} to {max(times):.1f}) "
            f"| {loss:.4f} |"
        )
    setup = max(_ours(client, whole[0], whole[1], replace(settings, rounds=0)).bytes_sent)
    print(
        f"\nSpeed: {theirs / ours:.2f} times XGBoost's. Each worker sends {setup / 1e6:.1f} MB",
        end="",
    )
    print(
        f" before the first tree, and {(max(sent) - setup) / settings.rounds / 1e6:.1f} MB a tree."
    )
    alone = gg.train(our_params(settings) | {"verbose": 0, "nthread": 0}, gg.Dataset(X, y))
    if alone.fingerprint() != model.fingerprint():
        raise SystemExit("The model DIFFERS from one process's.")
    print("The model equals one process's.")


def main() -> None:
    from distributed import Client, LocalCluster

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    local = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    size = {"n_workers": options.workers, "threads_per_worker": 1, "silence_logs": logging.ERROR}
    with (
        LocalCluster(**local, **size, dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        race(client, options.rows, Settings(options.rounds, threads=1), options.repeats)


if __name__ == "__main__":
    main()
