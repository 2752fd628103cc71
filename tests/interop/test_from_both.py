"""Imported models score and explain as they did in their own libraries, and go on training."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.interop import from_lightgbm, from_xgboost
from tests.cli.samples import command
from tests.interop.stored import cases

STORED = Path(cases.__file__).parent
FOLDER = Path(os.environ.get("GBDT_GPU_PEER_MODELS", STORED))
CASES = {"xgboost": cases.XGBOOST, "lightgbm": cases.LIGHTGBM}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def read(path):
    library, version, _ = path.name.split("-")
    if library == "lightgbm":
        return from_lightgbm(path)
    lacks_categories = version < "3.1" and CASES[library][path.stem.split("-")[2]][0] == "frame"
    return from_xgboost(path, categories=cases.CATEGORIES if lacks_categories else None)


def check(path, expected, tmp_path):
    library, _, name = path.stem.split("-")
    model, X = read(path), np.array(expected["X"])
    X = cases.frame(X) if CASES[library][name][0] == "frame" else X
    # LightGBM's raw scores are a forest's sum, and lie outside its sigmoid's factor.
    factor = {"forest": 1 / 3, "sigmoid": 0.7}.get(name, 1) if library == "lightgbm" else 1
    tolerance = 1e-12 if library == "lightgbm" else 1e-5
    actual = {
        "raw": model.predict(X, raw=True, n_jobs=1) / factor,
        "prediction": model.predict(X, raw=name == "logitraw", n_jobs=1),
        "contributions": model.contributions(X, n_jobs=1) / factor,
    }
    for key in expected.keys() - {"X"}:
        wanted = np.reshape(expected[key], actual[key].shape)
        np.testing.assert_allclose(actual[key], wanted, tolerance, tolerance, err_msg=key)
    model.save(tmp_path / "ours.json")
    for again in (gg.load(tmp_path / "ours.json"), pickle.loads(pickle.dumps(model))):
        assert again.fingerprint() == model.fingerprint()
        assert np.array_equal(again.predict(X, raw=True, device="numpy") / factor, actual["raw"])
    return model


@pytest.mark.parametrize(("library", "name"), [(lib, name) for lib in CASES for name in CASES[lib]])
def test_the_installed_versions(library, name, tmp_path):
    version = pytest.importorskip(library).__version__
    path = tmp_path / f"{library}-{version}-{name}.{'ubj' if library == 'xgboost' else 'txt'}"
    model = check(path, getattr(cases, f"record_{library}")(name, path, 1000), tmp_path)

    kind, labels, _ = CASES[library][name]
    X, signal = cases.table(kind)
    qid = np.arange(len(X)) // 20 if name in ("ndcg", "pairwise") else None
    data = gg.Dataset(
        cases.frame(X) if kind == "frame" else X, cases.LABELS[labels](signal), qid=qid
    )
    params = {"n_estimators": 4, "n_jobs": 1, "verbose": 0}
    params |= {"booster": "rf"} if (library, name) == ("lightgbm", "forest") else {}
    longer = gg.train(params, data, init_model=model)
    assert longer.n_rounds == model.n_rounds + 4
    (metric, before), (_, after) = (fit.evaluate(data).popitem() for fit in (model, longer))
    if labels not in ("zeros", "constant"):
        assert after > before if metric == "ndcg" else after < before


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.expected")), ids=lambda path: path.stem)
def test_other_versions(path, tmp_path):
    check(path.with_suffix(""), json.loads(path.read_text()), tmp_path)


MIXED = [STORED / "xgboost-3.4.1-mixed.ubj", STORED / "lightgbm-3.3.5-mixed.txt"]


@pytest.fixture(scope="module")
def rows():
    X, signal = cases.table("frame", seed=2, n_rows=120)
    return cases.frame(X), cases.LABELS["grades"](signal)


@pytest.mark.parametrize(("path", "booster"), [(MIXED[0], "gbtree"), (MIXED[1], "dart")])
def test_training_on_is_the_same_everywhere(path, booster, rows, fast, spec):
    params = {"n_estimators": 2, "max_depth": 2, "booster": booster, "verbose": 0}
    actual, wanted = (
        gg.train(params | place.params, gg.Dataset(*rows), init_model=read(path))
        for place in (fast, spec)
    )
    assert actual.fingerprint() == wanted.fingerprint()


@pytest.mark.parametrize("path", MIXED, ids=lambda path: path.name)
def test_estimators_and_the_command_train_on(path, rows, tmp_path):
    (X, y), model = rows, read(path)
    wanted = gg.train({"n_estimators": 2}, gg.Dataset(X, y), init_model=model)
    assert np.array_equal(wanted.predict(X, iteration_range=(0, 3)), model.predict(X))
    fitted = gg.GBDTClassifier(n_estimators=2).fit(X, y, init_model=model)
    assert fitted.model_.fingerprint() == wanted.fingerprint()

    start, end, data = (tmp_path / name for name in ("start.json", "end.json", "rows.csv"))
    model.save(start)
    X.assign(y=y).to_csv(data, index=False)
    assert not command(
        f"train {data} --target y --model {end} --init-model {start} --n-estimators 2"
    )
    assert gg.load(end).fingerprint() == wanted.fingerprint()


def test_neither_library_is_imported():
    code = (
        "import sys; from gbdt_gpu.interop import from_lightgbm, from_xgboost;"
        "from_xgboost(sys.argv[1]); from_lightgbm(sys.argv[2]);"
        "print({'xgboost', 'lightgbm'} & set(sys.modules))"
    )
    root = Path(gg.__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", code, *MIXED], cwd=root) == b"set()\n"


@pytest.mark.parametrize(
    "name", ["lightgbm-3.3.5-mixed.txt", "xgboost-3.4.1-mixed.ubj", "xgboost-2.1.4-mixed.json"]
)
def test_load_names_the_reader_for_their_files(name):
    with pytest.raises(ValueError, match=f"gg.interop.from_{name.split('-')[0]}"):
        gg.load(Path(__file__).with_name("stored") / name)
