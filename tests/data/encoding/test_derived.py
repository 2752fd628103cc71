"""Calendar parts of dates, and statistics of pairs of categorical columns."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.data.encoding import calendar
from gbdt_gpu.data.table.inputs import as_input
from tests import tables, workers
from tests.conftest import Place

CPU = Place("cpu")
BOTH = {"calendar_parts": True, "max_cat_pairs": 3, "n_estimators": 4, "max_depth": 3}


@pytest.fixture(scope="module")
def model():
    return CPU.train(*tables.visits(900), **BOTH)


def test_the_parts_are_those_of_pandas():
    seconds = np.random.default_rng(0).integers(-9e9, 9e9, 2000)
    when = pd.Series(pd.to_datetime(seconds, unit="s")).mask(seconds % 17 == 0)
    found = [part[:] for part in calendar.parts_of(as_input(when.to_frame("when")), 0)]
    of_day = (when - when.dt.normalize()).dt.total_seconds()
    np.testing.assert_equal(
        found, np.array([of_day, when.dt.day_of_week + 1, when.dt.day, when.dt.day_of_year])
    )


@pytest.mark.parametrize("name", ["calendar_parts", "max_cat_pairs"])
def test_each_finds_what_is_hidden_without_it(name):
    (X, y), (new, truth) = tables.visits(6000), tables.visits(2000, seed=1)
    both, other = (
        np.mean((CPU.train(X, y, **BOTH | {"n_estimators": 15} | own).predict(new) - truth) ** 2)
        for own in ({}, {name: type(BOTH[name])(0)})
    )
    assert both < 0.6 * other


def test_every_device_gives_the_same_model_and_scores(fast, spec):
    X, y = tables.visits(300)
    found, expected = fast.train(X, y, **BOTH), spec.train(X, y, **BOTH)
    tables.assert_same_model(found, expected)
    assert np.array_equal(found.predict(X, **fast.params), expected.predict(X, **spec.params))


def test_pages_batches_workers_and_a_saved_dataset_give_the_same_model(model, tmp_path):
    X, y = tables.visits(900)
    batches = gg.dataset_from_batches(
        (X[at : at + 250], y[at : at + 250]) for at in range(0, 900, 250)
    )
    gg.save_dataset(gg.Dataset(X, y), tmp_path / "bins", BOTH)
    for found in (
        gg.train(BOTH | CPU.params | {"memory_limit": "20kB"}, batches),
        gg.train(BOTH | CPU.params, gg.load_dataset(tmp_path / "bins")),
        workers.trained([CPU] * 3, BOTH, {"X": X, "y": y}, (10, 400), (2, 0, 2)),
    ):
        tables.assert_same_model(found, model)


def test_pairs_do_not_leak_the_labels():
    X, _ = tables.visits(3000)
    noise = np.random.default_rng(5).normal(size=(2, len(X)))
    model = CPU.train(X, noise[0], **BOTH | {"n_estimators": 10})
    assert np.mean((model.predict(tables.visits(3000, seed=1)[0]) - noise[1]) ** 2) < 1.1


def test_a_row_scores_alike_alone_stored_and_with_an_unseen_combination(model):
    new = tables.visits(40, seed=1)[0].assign(shop=lambda X: X["shop"].mask(X.index < 3, "new"))
    expected = model.predict(new)
    assert [model.predict(new[at : at + 1])[0] for at in range(40)] == expected.tolist()
    assert np.array_equal(pickle.loads(pickle.dumps(model)).predict(new), expected)
    assert np.array_equal(model.predict(new.replace("new", None)), expected)


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file.update(calendars=[0]),
        lambda file: file.pop("pairs"),
        lambda file: file["pairs"][0]["cells"].reverse(),
        lambda file: file["pairs"][0].update(columns=[0, 3]),
    ],
)
def test_a_damaged_file_is_refused(model, tmp_path, damage):
    model.save(path := tmp_path / "model.json")
    damage(file := json.loads(path.read_text()))
    path.write_text(json.dumps(file))
    with pytest.raises(ValueError, match="damaged"):
        gg.load(path)


def test_training_on_keeps_them(model):
    X, y = tables.visits(900)
    given = {"n_estimators": 2, "max_depth": 3} | CPU.params
    longer = gg.train(given, gg.Dataset(X, y), init_model=model)
    tables.assert_same_model(longer, CPU.train(X, y, **BOTH | {"n_estimators": 6}))


def test_explanations_speak_of_the_users_columns(model):
    X = tables.visits(50, seed=1)[0]
    values = model.contributions(X)
    assert values.shape == (50, 5)
    np.testing.assert_allclose(values.sum(axis=1), model.predict(X), atol=1e-12)
    assert np.abs(values[:, :3]).mean(axis=0).min() > 0.05
    assert "day of the week of when" in model.trees_table()["derived"].to_pylist()


def test_onnx_holds_them_and_the_other_formats_say_that_they_cannot(model, tmp_path):
    served = pytest.importorskip("tests.interop.served", exc_type=ImportError)
    X = tables.visits(300, seed=1)[0]
    seconds = X.assign(when=(X["when"] - pd.Timestamp(0)).dt.total_seconds())
    np.testing.assert_allclose(
        served.Onnx(model, tmp_path).predict(seconds), model.predict(X), atol=1e-14
    )
    for write in (gg.interop.to_lightgbm, gg.interop.to_xgboost):
        with pytest.raises(ValueError, match=r"calendar_parts|max_cat_pairs"):
            write(model, tmp_path / "model.json")


@pytest.mark.parametrize(
    "constraint", [{"monotone_constraints": {"when": 1}}, {"interaction_constraints": [[0], [1]]}]
)
def test_constraints_that_they_would_break_are_refused(constraint):
    with pytest.raises(ValueError, match=next(iter(constraint))):
        CPU.train(*tables.visits(50), **BOTH, **constraint)
