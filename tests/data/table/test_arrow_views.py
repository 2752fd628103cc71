"""Arrow's text views, which Polars writes, and which older versions of pyarrow support in part."""

import numpy as np
import pyarrow as pa

import gbdt_gpu as gg
from gbdt_gpu import cli

WORDS = pa.array(["a word too long to lie in its view", "short"] * 20, pa.string_view())
PARAMS = {"n_estimators": 1, "learning_rate": 1, "min_child_samples": 1, "device": "numpy"}


def test_as_class_labels():
    X = np.arange(40)[:, None] % 2
    assert gg.GBDTClassifier(**PARAMS).fit(X, WORDS).predict(X).tolist() == WORDS.to_pylist()


def test_in_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pa.table({"word": WORDS, "y": np.arange(40) % 2 * 2.5})
    with pa.ipc.new_file("rows.arrow", table.schema) as file:
        file.write_table(table)
    flags = "--objective squared_error --n-estimators 1 --learning-rate 1 --device numpy --quiet"
    assert cli.run(f"train rows.arrow --target y --model model.json {flags}".split()) == 0
    assert np.allclose(gg.load("model.json").predict(table, device="numpy"), table["y"], atol=0.2)
