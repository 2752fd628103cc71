import json

import numpy as np
import pandas as pd
import pytest

from tests import tables


def test_each_table_that_it_covers_gets_three_ratios_near_one(tmp_path, monkeypatch, capsys):
    for peer in ("lightgbm", "xgboost"):
        pytest.importorskip(peer)
    from bench import quality

    X = tables.features(2000, 3)
    table = pd.DataFrame(X, columns=list("abc")).assign(
        word=np.where(X[:, 2] > 0, "up", "down"),
        target=tables.labels(X, "softmax"),
        split=np.resize(["train", "train", "valid", "test"], 2000),
    )
    table.to_parquet(tmp_path / "made.parquet")
    tasks = {"made": {"task": "multiclass"}, "other": {"task": "ranking"}}
    (tmp_path / "datasets.json").write_text(json.dumps(tasks))
    monkeypatch.setattr(quality, "ROUNDS", 5)
    monkeypatch.setattr("sys.argv", ["quality", str(tmp_path), "--seeds", "1"])
    quality.main()
    (line,) = capsys.readouterr().out.splitlines()[2:]
    ratios = [float(cell.split()[0]) for cell in line.strip("|").split("|")[1:]]
    assert ratios == pytest.approx([1, 1, 1], abs=0.05)
