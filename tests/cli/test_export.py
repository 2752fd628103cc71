"""`gbdt-gpu export`."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.cli import run
from gbdt_gpu.interop import to_lightgbm, to_onnx, to_xgboost

X = np.random.default_rng(0).integers(-2, 3, (200, 2))
PARAMS = {"n_estimators": 2, "device": "numpy"}
EXPORT = ["export", "model.json", "--output"]


@pytest.fixture(autouse=True)
def model(_in_scratch_folder):
    trained = gg.train(PARAMS, gg.Dataset(csr_array(X), X.prod(axis=1)))
    trained.save("model.json")
    return trained


@pytest.mark.parametrize(
    ("arguments", "write"),
    [
        ("out.txt", to_lightgbm),
        ("out.ONNX", to_onnx),
        ("out.json", partial(to_xgboost, sparse=True)),
        ("out.json --dense", partial(to_xgboost, sparse=False)),
        ("out.ubj --sparse", partial(to_xgboost, sparse=True)),
        ("out.json --format LightGBM", to_lightgbm),
    ],
)
def test_it_writes_what_the_function_does(model, arguments, write, capsys):
    name, *flags = arguments.split()
    assert run([*EXPORT, name, *flags]) == 0
    write(model, f"own_{name}")
    assert Path(name).read_bytes() == Path(f"own_{name}").read_bytes()
    assert capsys.readouterr().err == ""


def test_a_warning_takes_one_line(capsys):
    gg.train(PARAMS, gg.Dataset(X, X[:, 0], base_margin=X[:, 1])).save("model.json")
    assert run([*EXPORT, "out.json"]) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("warning: the model was trained with a base_margin")
    assert run([*EXPORT, "out.txt"]) != 0
    assert run([*EXPORT, "out.txt", "--base-margin", "0"]) == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("model.json", "it is also an input"),
        ("out.bin", "pass --format"),
        ("out.txt --format catboost", "'catboost' is not one of"),
        ("out.txt --sparse", "only for xgboost"),
        ("out.txt --missing 0", "only for xgboost"),
        ("out.json --base-margin 0", "only for lightgbm"),
        ("nowhere/out.txt", "its folder does not exist"),
        ("out.onnx", "gbdt-gpu[onnx]; run:"),
        ("out.txt", "train a model for each quantile_alpha"),
    ],
)
def test_an_error_takes_one_line_and_writes_nothing(arguments, words, capsys, monkeypatch):
    bands = PARAMS | {"objective": "quantile", "quantile_alpha": [0.1, 0.9]}
    gg.train(bands, gg.Dataset(X, X[:, 0])).save("model.json")
    before = Path("model.json").read_bytes()
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert run([*EXPORT, *arguments.split()]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert [path.read_bytes() for path in Path().iterdir()] == [before]
