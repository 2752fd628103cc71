"""One table with every kind of column, and short ways to run the command on it."""

import shlex

import numpy as np
import pandas as pd

import gbdt_gpu as gg
from gbdt_gpu.cli import run

PARAMS = {"n_estimators": 3, "max_depth": 4, "device": "cpu"}
FLAGS = "--n-estimators 3 --max-depth 4 --device cpu"


def _table(n_rows=90):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "price": random.normal(0, 3000, n_rows).round(2),
            "count": random.integers(0, 9, n_rows),
            "città": random.choice(["Zürich", "São Paulo", "a, b", "007"], n_rows),
            "ok": random.random(n_rows) < 0.5,
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(random.integers(0, 300, n_rows), "D"),
        }
    )
    for step, name in ((7, "price"), (11, "città"), (13, "day")):
        table.loc[3::step, name] = None
    parts = [column.rank(pct=True).fillna(2) for _, column in table.items()]
    return table.assign(y=sum(parts).round(2))


TABLE = _table()
X = TABLE.drop(columns="y")


def library_model(table=TABLE):
    return gg.train(PARAMS, gg.Dataset(table.drop(columns="y"), table["y"]))


def command(line):
    return run(shlex.split(line))


def trained(data, flags=""):
    assert command(f"train {data} --target y --model m.json {FLAGS} {flags}") == 0
    return gg.load("m.json")


def predicted(data, flags=""):
    assert command(f"predict m.json {data} --output out.parquet --device cpu {flags}") == 0
    return pd.read_parquet("out.parquet")


def refusal(line, capsys):
    """The one line with which the command fails."""
    capsys.readouterr()
    assert command(line) != 0
    (printed,) = capsys.readouterr().err.splitlines()
    return printed
