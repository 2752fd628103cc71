import json

import numpy as np
import pandas as pd
import pytest

from gbdt_gpu.boosting import defaults
from tests import tables


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    pytest.importorskip("lightgbm")
    from bench import defaults as command

    X = tables.features(600, 3)
    pd.DataFrame(X, columns=list("abc")).assign(
        word=np.where(X[:, 2] > 0, "up", "down"),
        day=pd.date_range("2020-01-01", periods=600),
        target=tables.labels(X),
        split=np.resize(["train", "train", "valid", "test"], 600),
    ).to_parquet(tmp_path / "made.parquet")
    tasks = {"made": {"task": "regression"}, "other": {"task": "ranking"}}
    (tmp_path / "datasets.json").write_text(json.dumps(tasks))
    monkeypatch.setattr(defaults, "_TRIAL_ROUNDS", 3)
    monkeypatch.setattr(defaults, "_MOST_ROUNDS", 4)

    def rows(*flags):
        monkeypatch.setattr("sys.argv", ["defaults", str(tmp_path), "--peers", "LightGBM", *flags])
        command.main()
        lines = capsys.readouterr().out.splitlines()[4:]
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]

    return rows


@pytest.mark.parametrize(("split", "n_rows"), [("test", "450"), ("valid", "300")])
def test_a_table_gets_each_loss_and_their_ratio(run, split, n_rows):
    (*about, ours, theirs, ratio), means, _, _ = run("--split", split)
    assert about == ["made", n_rows, "regression"]
    assert float(ratio) == pytest.approx(float(ours.split()[0]) / float(theirs.split()[0]), 1e-3)
    assert means[3:5] == [ratio, "1.000"]


def test_a_table_of_another_task_is_refused(run, capsys):
    with pytest.raises(SystemExit):
        run("--tables", "other")
    assert "['made']" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "key", "n_rows"), [("time", "day", "449"), ("groups", "a", "450")]
)
def test_a_split_scores_later_rows_or_other_groups(run, monkeypatch, tmp_path, kind, key, n_rows):
    from bench import splits

    table = pd.read_parquet(tmp_path / "made.parquet").assign(a=np.arange(600) // 5)
    table.to_parquet(tmp_path / "made.parquet")
    split = splits.Split("made", "regression", "target", "- split", kind, key, splits.REPORTED)
    monkeypatch.setattr(splits, "SPLITS", {"made": split})
    parts = splits.read_split(split, tmp_path)
    assert not set(parts.X[key]) & set(parts.new_X[key])
    assert run("--splits")[0][:3] == ["made", n_rows, f"regression, by {kind}"]
