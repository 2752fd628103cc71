import json
from pathlib import Path

import pandas as pd
import pytest

import gbdt_gpu as gg
from tests.cli.samples import TABLE, X, command, refusal

CONFIG = """
target = "y"
missing = [-999]
device = "cpu"
eta = 0.3
max-depth = 5
n_estimators = 9

[train]
model = "m.json"
ignore = ["id"]
num_boost_round = 2
monotone_constraints = { price = -1 }
categorical_features = ["count"]
quiet = true

[predict]
keep = "id"

[evaluate]
metric = ["mae", "rmse"]
json = true
"""


def test_one_file_serves_every_command_and_flags_win(capsys):
    TABLE.assign(id=range(90)).to_csv("data.csv", index=False, na_rep="-999")
    Path("c.toml").write_text(CONFIG, "utf-8-sig")
    assert command("train data.csv --learning-rate 0.5 --config c.toml") == 0
    params = {"learning_rate": 0.5, "max_depth": 5, "n_estimators": 2, "device": "cpu"}
    params |= {"monotone_constraints": {"price": -1}, "categorical_features": ["count"]}
    expected = gg.train(params, data := gg.Dataset(X, TABLE["y"]))
    assert gg.load("m.json").fingerprint() == expected.fingerprint()

    assert command("evaluate m.json data.csv --config c.toml") == 0
    assert json.loads(capsys.readouterr().out) == expected.evaluate(data, ["mae", "rmse"])
    for flags, kept in (("", "id"), ("--keep ok", "ok")):
        assert command(f"predict m.json data.csv --config c.toml --output o.parquet {flags}") == 0
        assert list(out := pd.read_parquet("o.parquet")) == [kept, "prediction"]
        assert (out["prediction"] == expected.predict(X)).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("max_depth = ", "c.toml: Invalid value"),
        ("max_dept = 3", "did you mean 'max_depth'"),
        ("[train]\nkeep = 'id'", "'keep' is no flag or parameter of train"),
        ("max_depth = 2.5", "c.toml: max_depth must be an integer"),
        ("eta = 0.1\nlearning_rate = 0.2", "same parameter"),
        ("weight = ['a', 'b']", "weight must be one value"),
        ("header_line = 1.5", "--header-line"),
        ("x = " + "[" * 5000, "c.toml"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_are_named(content, message, capsys):
    Path("c.toml").write_text(content)
    assert message in refusal("train data.csv --target y --model m.json --config c.toml", capsys)


def test_a_file_that_is_not_utf_8_is_refused_by_line(capsys):
    Path("c.toml").write_bytes('target = "y"\nignore = ["città"]\n'.encode("cp1252"))
    message = refusal("train data.csv --model m.json --config c.toml", capsys)
    assert "c.toml: line 2 is not text in UTF-8" in message
