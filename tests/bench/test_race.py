"""The benchmark's machinery. No time is asserted."""

import gzip
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from bench import report
from bench.cases import Case, cases
from bench.libraries import OURS, Settings
from bench.race import Result, race
from bench.sources import load_tables
from bench.tables import Shape


def test_the_libraries_reach_the_same_loss_and_a_slow_peer_is_stopped():
    pytest.importorskip("xgboost")
    pytest.importorskip("lightgbm")
    settings, libraries = Settings(5, 7, 3, threads=1), (OURS, "XGBoost", "LightGBM")
    case = Case("tiny", Shape(2000, 14, 3, 4), settings, 1, libraries=libraries)
    result = race(case, 1, 1000)
    losses = [result.median(library, "loss") for library in libraries]
    assert max(losses) < 1.01 * min(losses) < np.log(3)
    assert len(list(report.details([result]))) == 2 + 3
    stopped = race(replace(case, libraries=libraries[:2]), 1, 0.01)
    assert "XGBoost stopped at" in report.verdict(stopped, "seconds", 1)


def result_of(**figures):
    case = Case("case", Shape(9, 9), Settings(), 1.5, ("XGBoost", "LightGBM"))
    runs = {
        name: [{"seconds": s, "loss": loss} for s in times]
        for name, (times, loss) in figures.items()
    }
    return Result(case, "generated", runs)


def test_a_verdict_takes_medians_the_faster_rival_and_only_a_fair_loss():
    peers = {"XGBoost": ([8, 9, 99], 1.0), "LightGBM": ([4], 2.0)}
    for ours, verdict in [
        (([1, 2, 50], 1.009), "**2.00** beside LightGBM, met"),
        (([3], 1.0), "**1.33** beside LightGBM, missed"),
        (([1], 1.011), "does not count: our loss is over 1% worse"),
    ]:
        assert report.verdict(result_of(gbdt_gpu=ours, **peers), "seconds", 1.5) == verdict


def test_a_target_is_met_beside_a_stopped_rival_but_not_beside_an_absent_one():
    result = result_of(gbdt_gpu=([1], 1), XGBoost=([2], 1))
    assert report.verdict(result, "seconds", 1.5).endswith("but LightGBM was not run")
    result.faults["LightGBM"] = "stopped at 300 s"
    assert report.verdict(result, "seconds", 1.5) == "**2.00** beside XGBoost, met"


def test_the_plot_shows_the_ratios(tmp_path):
    pytest.importorskip("matplotlib")
    report.plot([result_of(gbdt_gpu=([2], 1), XGBoost=([7], 1))], tmp_path / "plot.svg")
    assert (
        "3.50\N{MULTIPLICATION SIGN} XGBoost"
        in ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()
    )


@pytest.mark.parametrize("source", ["higgs", "epsilon", "covtype"])
def test_real_files_are_read_where_they_are_given(source, tmp_path):
    shape, rows = Shape(40, 12, source=source), [(i % 2, [i + 1] * 12) for i in range(100)]
    assert load_tables(shape, tmp_path)[1] == "generated"
    name, line = {
        "higgs": ("HIGGS.csv.gz", lambda y, x: ",".join(map(str, [y, *x]))),
        "covtype": ("covtype.data.gz", lambda y, x: ",".join(map(str, [*x, y + 1]))),
        "epsilon": (
            "epsilon_normalized.gz",
            lambda y, x: f"{2 * y - 1} " + " ".join(f"{i}:{v}" for i, v in enumerate(x, 1)),
        ),
    }[source]
    (tmp_path / name).write_bytes(gzip.compress("\n".join(line(*r) for r in rows).encode()))
    (X, y, held_out, truth), told = load_tables(shape, tmp_path)
    spare = 16 if source == "epsilon" else 20  # a fifth of the lines read, which are 80 or all 100
    assert (told, X.shape, held_out.shape) == (name, (40, 12), (spare, 12))
    assert (np.append(y, truth) == (np.append(X[:, 0], held_out[:, 0]) - 1) % 2).all()
    assert not set(X[:, 0]) & set(held_out[:, 0])


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_quick_cases_are_the_full_ones_made_smaller(device):
    for quick, full in zip(cases(device, 2, False), cases(device, 2, True), strict=True):
        assert (quick.name, quick.settings.device) == (full.name, device)
        assert 0 < quick.settings.rounds <= full.settings.rounds
        assert quick.shape.rows <= full.shape.rows
