"""Training from Parquet under a memory limit, beside XGBoost: `python -m bench.out_of_core`.

Each fit is a process of its own. TMPDIR needs about 400 bytes for each row.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bench.libraries import Settings, our_params, xgboost_params
from bench.tables import Shape, generate
from bench.worker import ROOT, peak_bytes

PART_ROWS, WIDTH = 1_000_000, 28
LIMITED, WHOLE, PEER = (
    "gbdt_gpu, with the limit",
    "gbdt_gpu, bins in memory",
    "XGBoost, external memory",
)


def write_parts(folder: Path, n_rows: int) -> None:
    """One generated table again and again, each time with noise of its own."""
    X, y, _, _ = generate(Shape(min(n_rows, PART_ROWS), WIDTH))
    random = np.random.default_rng(1)
    for number, start in enumerate(range(0, n_rows, len(X))):
        count = min(len(X), n_rows - start)
        columns = X[:count].T + random.random((WIDTH, count), np.float32) / 4
        table = pa.table([*columns, y[:count]], [*(f"x{n}" for n in range(WIDTH)), "y"])
        pq.write_table(
            table, folder / f"{number:04}.parquet", use_dictionary=False, compression="none"
        )


def _ours(folder: Path, params: dict[str, Any], tick: Callable[..., None]) -> str:
    import gbdt_gpu as gg

    return gg.train(
        params | {"verbose": 0}, gg.read_dataset(folder, "y"), callbacks=tick
    ).fingerprint()


def _xgboost(folder: Path, settings: Settings, tick: Callable[..., None]) -> str:
    import xgboost

    class Parts(xgboost.DataIter):
        def reset(self) -> None:
            self.left = sorted(folder.iterdir())

        def next(self, give: Callable[..., None]) -> bool:
            if not self.left:
                return False
            frame = pq.read_table(self.left.pop(0)).to_pandas()
            give(label=frame.pop("y"), data=frame)
            return True

    class Tick(xgboost.callback.TrainingCallback):
        def after_iteration(self, *_: Any) -> None:
            tick()

    with tempfile.TemporaryDirectory() as cache:
        (parts := Parts(cache_prefix=f"{cache}/pages")).reset()
        data = xgboost.ExtMemQuantileDMatrix(parts, nthread=settings.threads)
        xgboost.train(xgboost_params(settings), data, settings.rounds, callbacks=[Tick()])
        del data
    return ""


def measure(way: str, folder: Path, settings: Settings, limit: str) -> dict[str, Any]:
    times = [time.perf_counter()]

    def tick(*_: Any) -> None:
        times.append(time.perf_counter())

    params = our_params(settings) | {"memory_limit": limit if way == LIMITED else None}
    fingerprint = _xgboost(folder, settings, tick) if way == PEER else _ours(folder, params, tick)
    first, *later = np.diff(times).tolist()
    return {"first": first, "tree": median(later), "peak": peak_bytes(), "model": fingerprint}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--limit", default="1GB")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--run", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    settings = Settings(max(2, options.rounds), device=options.device)
    if options.run:
        print(json.dumps(measure(options.run[0], Path(options.run[1]), settings, options.limit)))
        return

    def run(way: str, folder: str, *more: str) -> Any:
        command = [
            sys.executable,
            "-m",
            "bench.out_of_core",
            *sys.argv[1:],
            *more,
            "--run",
            way,
            folder,
        ]
        return json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])

    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as folder:
        write_parts(Path(small), 50_000)
        run(LIMITED, small, "--limit", "3MB")  # compiles
        write_parts(Path(folder), options.rows)
        results = {way: run(way, folder) for way in (LIMITED, WHOLE, PEER)[: 3 - options.no_peer]}
    print(
        "| | Until the first tree | A later tree | ÷ in memory | Peak memory |\n" + "|---" * 5 + "|"
    )
    for way, result in results.items():
        trees = f"{result['tree']:.2f} s | {result['tree'] / results[WHOLE]['tree']:.2f}"
        print(f"| {way} | {result['first']:.0f} s | {trees} | {result['peak'] / 1e9:.2f} GB |")
    if results[LIMITED]["model"] != results[WHOLE]["model"]:
        raise SystemExit("The models DIFFER.")
    print("\nThe two models are equal.")


if __name__ == "__main__":
    main()
