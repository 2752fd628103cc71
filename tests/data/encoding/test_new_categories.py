"""Training on from a model, with categories that it lacks."""

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.training.fit import fit
from tests import tables, workers
from tests.conftest import Place

CPU = Place("cpu")
EFFECTS = np.random.default_rng(0).normal(0, 3, 120)
QUICK = {"learning_rate": 0.5, "max_depth": 5}


def towns(count, spell="town {}".format):
    codes = np.arange(1200) % count
    return pd.DataFrame({"town": list(map(spell, codes.tolist()))}), EFFECTS[codes]


def train_on(first, X, y, place=CPU, checkpoint=None, callbacks=None, **params):
    options = {"init_model": first, "checkpoint": checkpoint, "callbacks": callbacks}
    every = checkpoint and 1
    return gg.train(params | place.params, gg.Dataset(X, y), checkpoint_every=every, **options)


@pytest.mark.parametrize("spell", ["town {}".format, int], ids=["text", "numbers"])
@pytest.mark.parametrize(("before", "after"), [(1, 4), (2, 4), (10, 20), (10, 60), (60, 120)])
def test_new_categories_are_learned_and_the_old_trees_score_as_before(before, after, spell):
    first = CPU.train(*towns(before, spell), categorical_features=[0], n_estimators=9, **QUICK)
    X, y = towns(after, spell)
    second = train_on(first, X, y, n_estimators=40)
    assert second.predict(X) == pytest.approx(y, abs=0.2)
    for method in (gg.Model.predict, gg.Model.contributions):
        assert (method(second, X, iteration_range=(0, 9)) == method(first, X)).all()


def test_another_case_is_no_new_category():
    first = CPU.train(*towns(6), n_estimators=2)
    (X, y), (shouted, _) = towns(6), towns(6, " TOWN {}".format)
    expected = train_on(first, X, y, n_estimators=2)
    tables.assert_same_model(train_on(first, shouted, y, n_estimators=2), expected)


def test_a_word_cannot_join_numbers():
    first = CPU.train(*towns(2, int), categorical_features=[0], n_estimators=1)
    with pytest.raises(TypeError, match="'town' are numbers in init_model, so 'A7'"):
        train_on(first, *towns(3, ["0", "1", "A7"].__getitem__), n_estimators=1)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_an_imported_column_of_codes_gains_codes(library, tmp_path):
    pytest.importorskip(library)
    X, y = towns(12, int)
    X, old = X.to_numpy(), (X["town"] < 6).to_numpy()
    trained = CPU.train(X[old], y[old], categorical_features=[0], n_estimators=9, **QUICK)
    getattr(gg.interop, f"to_{library}")(trained, tmp_path / "file.json")
    first = getattr(gg.interop, f"from_{library}")(tmp_path / "file.json")
    second = train_on(first, X, y, n_estimators=30, **QUICK)
    assert second.predict(X) == pytest.approx(y, abs=0.05)
    codes = np.append(np.arange(20), np.nan)[:, None]
    assert (second.predict(codes, iteration_range=(0, 9)) == first.predict(codes)).all()


BOTH = {"calendar_parts": True, "max_cat_pairs": 1, "colsample_bynode": 0.3, "max_depth": 2}
OLD, NEW = tables.visits(500, shops=(35, 5)), tables.visits(700, seed=1, shops=(45, 8))


@pytest.fixture(scope="module")
def first():
    return CPU.train(*OLD, n_estimators=6, **BOTH)


@pytest.fixture(scope="module")
def second(first):
    return train_on(first, *NEW, n_estimators=6)


def test_every_place_adds_the_same_trees_in_two_steps(place, first, second, tmp_path):
    train_on(first, *NEW, n_estimators=1).save(tmp_path / "part")
    tables.assert_same_model(train_on(tmp_path / "part", *NEW, place, n_estimators=5), second)


def test_workers_add_the_same_trees(first, second):
    def job(collective):
        data = workers.dealt({"X": NEW[0], "y": NEW[1]}, (10, 400), (1, 0, 1), collective)
        return gg.Model(
            fit({"n_estimators": 6} | CPU.params, data, init_model=first.ensemble).ensemble
        )

    for model in workers.together(2, job):
        tables.assert_same_model(model, second)


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_checkpoint_without_the_unused_features_resumes(goes_on, first, second, tmp_path):
    def stop(state):
        if state.round % 6 == 2:
            raise KeyError

    initial, rows, expected = (first, NEW, second) if goes_on else (None, OLD, first)
    options = {"checkpoint": tmp_path / "checkpoint", "n_estimators": 6} | BOTH
    with pytest.raises(KeyError):
        train_on(initial, *rows, callbacks=[stop], **options)
    reached = gg.load(tmp_path / "checkpoint").ensemble.encoding
    assert reached.width(4) < expected.ensemble.encoding.width(4)
    tables.assert_same_model(train_on(initial, *rows, **options), expected)


def test_explanations_and_exports_follow_both_fits(first, second, tmp_path):
    X = NEW[0]
    assert (second.predict(X, iteration_range=(0, 6)) == first.predict(X)).all()
    assert second.contributions(X).sum(axis=1) == pytest.approx(second.predict(X))
    nodes = first.trees_table().select(["column", "derived", "threshold", "gain"])
    assert second.trees_table().select(nodes.column_names).slice(0, len(nodes)) == nodes
    served = pytest.importorskip("tests.interop.served", exc_type=ImportError)
    seconds = X.assign(when=(X["when"] - pd.Timestamp(0)).dt.total_seconds())
    assert served.Onnx(second, tmp_path).predict(seconds) == pytest.approx(second.predict(X))


def test_rows_of_the_first_fit_do_not_teach_their_own_labels():
    X = pd.DataFrame({"shop": (np.arange(4000) // 2).astype(str)})
    y, truth = np.random.default_rng(0).normal(size=(2, 4000))
    params = {"learning_rate": 0.1, "max_depth": 2}
    first = CPU.train(X[:3900], y[:3900], n_estimators=3, **params)
    second = train_on(first, X, y, n_estimators=40)
    assert np.mean((second.predict(X) - truth) ** 2) < 1.05 * truth.var()
