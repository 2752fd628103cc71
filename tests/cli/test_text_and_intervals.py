"""Free text and intervals, from a file to the predictions and the report."""

from pathlib import Path

import numpy as np
import pytest

import gbdt_gpu as gg
from tests.cli.samples import command, predicted, refusal, trained
from tests.data.encoding.test_words import NEW_X, NEW_Y, X, Y


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(y=Y).to_csv("t.csv", index=False)
    NEW_X.assign(y=NEW_Y).to_csv("new.csv", index=False)


def test_the_command_gives_the_librarys_intervals_and_reports_them(capsys):
    assert command("train t.csv --target y --model m.json --device cpu") == 0
    assert "Free text:    'remark'" in capsys.readouterr().out
    expected = gg.train({"device": "cpu"}, gg.Dataset(X, Y))
    found = predicted("new.csv", "--interval 0.8")
    assert np.array_equal(found["prediction"], expected.predict(NEW_X))
    assert np.array_equal(found[["lower", "upper"]], expected.predict_interval(NEW_X, 0.8))
    assert command("inspect m.json --data new.csv --html r.html") == 0
    page = Path("r.html").read_text("utf-8")
    for text in ("<h2>Words of remark", "superb", "<h2>Intervals", "<h2>Interactions"):
        assert text in page
    assert not any(remark[:16] in page for remark in NEW_X.remark)


def test_what_has_no_intervals_is_refused_before_anything_is_written(capsys):
    assert not trained("t.csv", "--text-features []").ensemble.encoding.texts
    line = "predict m.json new.csv --output out.csv --interval 0.9"
    assert "not calibrated" in refusal(line, capsys)
    assert "cannot go with --raw" in refusal(line + " --raw", capsys)
    assert not Path("out.csv").exists()
