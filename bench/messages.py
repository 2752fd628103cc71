"""What a tree costs in messages among 2, 8 and 64 workers: `python -m bench.messages`.

The workers are threads of this process, which run real fits and count what they send. A tree's
messages depend on its nodes and bins, and not on the number of rows.
"""

import argparse
from collections import Counter
from typing import Any

import numpy as np

import gbdt_gpu as gg
from bench.libraries import Settings, our_params
from bench.tables import Shape, generate
from gbdt_gpu.training.fit import fit
from tests import workers

_KINDS = "messages", "steps", "bytes"


def counts_of_tree(n_workers: int, params: dict[str, Any], X: Any, y: Any) -> dict[str, int]:
    """The most that any worker sends, or waits through, in the last round of a fit."""
    cuts = np.arange(1, n_workers) * len(X) // n_workers

    def job(collective: Any) -> tuple[Any, Counter[str]]:
        data = workers.dealt({"X": X, "y": y}, cuts, range(n_workers), collective)
        totals = []  # after each round
        model = fit(params, data, callbacks=lambda _: totals.append(collective.counts.copy()))
        return model.ensemble, totals[-1] - totals[-2]

    ensembles, counts = zip(*workers.together(n_workers, job), strict=True)
    alone = gg.train(params, gg.Dataset(X, y)).fingerprint()
    if any(gg.Model(ensemble).fingerprint() != alone for ensemble in ensembles):
        raise SystemExit(f"The model of {n_workers} workers DIFFERS from one process's.")
    return {kind: max(of_worker[kind] for of_worker in counts) for kind in _KINDS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--depth", type=int, default=8)
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 8, 64])
    options = parser.parse_args()
    X, y, _, _ = generate(Shape(options.rows, 28))
    params = our_params(Settings(rounds=2, threads=1, depth=options.depth)) | {"verbose": 0}
    print(f"A tree of depth {options.depth} on {options.rows:,} x 28, for each worker:\n")
    print("| Workers | Messages sent | Steps waited | MB sent |\n|---|---|---|---|")
    for n_workers in options.workers:
        messages, steps, n_bytes = counts_of_tree(n_workers, params, X, y).values()
        print(f"| {n_workers} | {messages} | {steps} | {n_bytes / 1e6:.1f} |", flush=True)
    print("\nEach model equals one process's.")


if __name__ == "__main__":
    main()
