"""Typical scripts for each peer run here, or stop with one line that gives our spelling.

In scripts/, `##` begins a script. `#> theirs => ours ~ words` is a change that it needs: without
it, the script must stop with an error that has those words. Each script sets a `score`, which must
be near the one that it gets from the real library.
"""

import re
import warnings
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn import calibration, compose, ensemble, inspection, metrics, model_selection, pipeline
from sklearn import preprocessing as scaling
from threadpoolctl import threadpool_limits

import gbdt_gpu as gg

SCRIPTS = {
    f"{file.stem}: {title}": code
    for file in sorted(Path(__file__).with_name("scripts").glob("*.txt"))
    for title, code in re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", file.read_text(), re.MULTILINE)
}
CLASS_NAMES = {
    r"\b(?:XGB|LGBM)(?=Classifier|Regressor|Ranker)": "GBDT",
    r"\bHistGradientBoosting": "gg.GBDT",
    r"\b(?:Quantile)?DMatrix": "Dataset",
}


def variables():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(1600, 4)), columns=list("abcd"))
    frame = X.assign(town=pd.Categorical(random.choice(["Bath", "Lyon", "Oslo"], 1600)))
    y = (2 * X.a + X.b + np.sin(X.c) + random.normal(size=1600) / 2).to_numpy()
    tables = {
        "X": X,
        "frame": frame,
        "y": y,
        "label": (y > 0) * 1,
        "grade": np.digitize(y, [-1, 1]),
    }
    modules = (
        calibration,
        compose,
        ensemble,
        inspection,
        metrics,
        model_selection,
        pipeline,
        scaling,
    )
    names = {name: value for module in modules for name, value in vars(module).items()}
    for name, table in tables.items():
        names |= {f"{name}_train": table[:1000], f"{name}_test": table[1000:]}
    return names | {"np": np, "gg": gg}


def score_of(code, xgb, lgb):
    names = variables() | {"xgb": xgb, "lgb": lgb}
    exec(code, names)
    return names["score"]


@pytest.mark.parametrize("title", SCRIPTS)
def test_a_script_runs_or_is_told_our_spelling(title, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code = SCRIPTS[title]
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        theirs = score_of(code.replace("n_jobs=-1", "n_jobs=1"), xgboost, lightgbm)
    for pattern, ours in CLASS_NAMES.items():
        code = re.sub(pattern, ours, code)
    warnings.filterwarnings("ignore", ".* means nothing here")
    for old, new, spelling in re.findall(r"^#> (.*) => (.*) ~ (.*)", code, re.MULTILINE):
        with pytest.raises((TypeError, ValueError, AttributeError)) as stop:
            score_of(code, gg, gg)
        assert spelling in str(stop.value)
        assert re.fullmatch(".{1,200}", str(stop.value))
        code = code.replace(old, new)
    assert score_of(code, gg, gg) == pytest.approx(theirs, abs=0.05)
