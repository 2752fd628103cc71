"""Small jobs which between them call the code that the images hold ready.

Numba compiles for each combination of argument types, and the surest way to learn which of them a
job uses is to run one.
"""

import io
import tempfile
from collections.abc import Iterator
from contextlib import chdir, redirect_stderr, redirect_stdout
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from sklearn.datasets import dump_svmlight_file

from gbdt_gpu.cli import run

_ROWS = 600
_NOT_FEATURES = "amount", "late", "grade", "weight", "query"
_OF_AMOUNTS = "rmse,mse,mae,pinball,huber,poisson_deviance,gamma_deviance,tweedie_deviance"
# Each is run with and without weights.
_LOSSES = (
    f"--target amount --eval-metric {_OF_AMOUNTS}",
    "--target late --eval-metric logloss,error,auc,average_precision",
    "--target late --scale-pos-weight 2",
    "--target late --algorithm friedman",
    "--target grade --objective softmax --eval-metric mlogloss,merror,auc",
    "--target grade --qid query --eval-metric ndcg,map",
    "--target grade --qid query --objective pairwise",
    "--target amount --event late --eval-metric aft_nloglik,concordance",
    "--target amount --event late --aft-loss-distribution logistic",
    "--target amount --event late --aft-loss-distribution extreme",
    "--target amount --event late --objective cox",
    *(
        f"--target amount --objective {name}"
        for name in ("l1", "huber", "quantile", "poisson", "gamma", "tweedie")
    ),
)
# Each is run on every kind of file.
_GROWTH = (
    "",
    "--grow-policy leafwise --early-stopping-rounds 2",
    "--grow-policy symmetric",
    "--subsample 0.7 --colsample-bytree 0.5 --colsample-bynode 0.7",
    "--sampling goss --learning-rate 1",
    "--booster dart --skip-drop 0 --rate-drop 1",
    "--booster rf",
    "--min-child-samples 20 --reg-alpha 1",
    "--checkpoint {file}.checkpoint",
    # In pages, as on a cluster too.
    "--memory-limit 30kB --sampling goss --min-child-samples 20",
)
_OTHERS = (
    "--target amount --monotone-constraints {'x0':1}",
    "--target amount --monotone-constraints {'x0':1} --objective l1",
    "--target amount --max-bin 1000",
    "--target late --learner adaboost",
    "--target late --learner c45",
    "--target late --learner cart",
    "--target amount --learner cart",
)
_FILES = "mixed.csv", "double.parquet", "single.parquet", "sparse.libsvm"


def _write_files() -> None:
    random = np.random.default_rng(0)
    X = random.normal(size=(_ROWS, 40))
    signal = X[:, 0] + X[:, 1] * X[:, 2]
    roles = {
        "amount": np.exp(signal / 3),
        "late": (signal > 0).astype(int),
        "grade": np.digitize(signal, [-0.5, 0.5]),
        "weight": random.uniform(0.5, 2, _ROWS),
        "query": np.arange(_ROWS) // 20,
    }
    for name, dtype in ("double", np.float64), ("single", np.float32):
        features = {f"x{k}": X[:, k].astype(dtype) for k in range(40)}
        pyarrow.parquet.write_table(table := pa.table(features | roles), f"{name}.parquet")
        pyarrow.parquet.write_table(pa.concat_tables([table] * 50), f"long-{name}.parquet")
    features = {f"x{k}": np.where(X[:, 9] > 1, np.nan, X[:, k]) for k in range(3)}
    features |= {f"is{k}": roles["query"] % 6 == k for k in range(6)}
    features |= {
        f"of{n}": np.char.mod("category %d", random.integers(n, size=_ROWS)) for n in (3, 12, 50)
    }
    pyarrow.csv.write_csv(table := pa.table(features | roles), "mixed.csv")
    pyarrow.csv.write_csv(pa.concat_tables([table] * 50), "long.csv")
    thin = np.hstack([X[:, :2], *[X] * 5]) * (random.random((_ROWS, 202)) < [1, 1, *[0.02] * 200])
    dump_svmlight_file(thin, roles["late"], "sparse.libsvm")
    dump_svmlight_file(np.tile(thin, (50, 1)), np.tile(roles["late"], 50), "long.libsvm")


def _job(file: str, flags: str) -> Iterator[str]:
    if file.endswith(".libsvm"):
        flags = flags.removeprefix("--target late")
    else:
        flags += "".join(f" --ignore {n}" for n in _NOT_FEATURES if n not in flags.split())
    flags += "" if "--learner c" in flags else " --n-estimators 3"
    yield f"train {file} --model model.json --valid {file} {flags}"
    yield f"predict model.json {file} --output out.csv"


def _commands() -> Iterator[str]:
    for loss, weight in product(_LOSSES, ("", " --weight weight")):
        if not (weight and "--qid" in loss):
            yield from _job("mixed.csv", loss + weight)
    for file in _FILES:
        for growth in _GROWTH:
            yield from _job(file, f"--target late {growth.format(file=file)}")
        yield f"predict model.json {file} --output out.csv --leaves"
        yield f"predict model.json {file} --output out.csv --raw"
        yield f"evaluate model.json {file}" + " --target late" * (not file.endswith(".libsvm"))
    for flags in _OTHERS:
        yield from _job("mixed.csv", flags)
    # Without --n-estimators, the data chooses the rounds and the other defaults.
    for file, target in product(("mixed.csv", "double.parquet"), ("amount", "late")):
        yield f"train {file} --model model.json --target {target}"
    # Threads share a node only if it has many rows.
    for file in "long.csv", "long.libsvm":
        yield from _job(file, "--target late --n-jobs 2")
    # Many rows through many trees are predicted in another way.
    for file in "double.parquet", "single.parquet":
        yield f"train {file} --model model.json --target amount --n-estimators 100"
        yield f"predict model.json long-{file} --output out.csv"


def run_jobs(device: str) -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        _write_files()
        for command in _commands():
            with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as said:
                if run([*command.split(), "--device", device]):
                    raise RuntimeError(f"gbdt-gpu {command} failed:\n{said.getvalue()}")
