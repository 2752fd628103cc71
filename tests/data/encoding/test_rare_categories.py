"""Values of few rows: what a model keeps of them, and how it scores them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.classic import AdaBoostClassifier, C45Classifier, CARTClassifier
from tests import tables, workers
from tests.conftest import Place

CPU = Place("cpu")
ROWS = np.arange(600)
# The first 200 rows have a customer each, and the others share 40.
CUSTOMER = np.where(ROWS < 200, 7_700_000 + ROWS, ROWS % 40)
LABELS = np.where(ROWS < 200, ROWS % 5 == 0, ROWS % 2) * 1
ROUTES = {
    "statistics": {},
    "sets": {"max_cat_to_sets": 1000},
    "pairs": {"max_cat_pairs": 3},
    "symmetric": {"grow_policy": "symmetric", "max_cat_to_sets": 1000},
}


def customers(dtype=str):
    columns = {"customer": CUSTOMER.astype(dtype), "till": ROWS // 7 % 3, "age": ROWS % 13 * 1.0}
    return pd.DataFrame(columns).astype({"till": "category"})


def stored(model, tmp_path):
    model.save(tmp_path / "model.json")
    return json.loads((tmp_path / "model.json").read_text())


@pytest.mark.parametrize("dtype", [str, int])
@pytest.mark.parametrize("route", ROUTES)
def test_a_value_of_one_row_is_never_stored_and_counts_as_unseen(route, dtype, tmp_path):
    X, params = customers(dtype), ROUTES[route] | {"categorical_features": ["customer"]}
    params |= {"n_estimators": 5} | CPU.params
    model = gg.train(params, gg.Dataset(X, LABELS), checkpoint=tmp_path / "checkpoint")
    gg.save_dataset(gg.Dataset(X, LABELS), tmp_path / "bins", params)
    for content in (pickle.dumps(model), *(file.read_bytes() for file in tmp_path.iterdir())):
        assert not any(str(customer).encode() in content for customer in CUSTOMER[:200])
    assert len(stored(model, tmp_path)["categories"][0]["levels"]) == 40
    unseen = X[:200].assign(customer=dtype(99))
    assert (model.predict(X[:200]) == model.predict(unseen)).all()


@pytest.mark.parametrize("learner", [AdaBoostClassifier, C45Classifier, CARTClassifier])
def test_a_classic_learner_keeps_no_singleton_and_no_unused_column(learner, tmp_path):
    X = customers().assign(country="Norway")
    customer, _, country = stored(learner().fit(X, LABELS).model_, tmp_path)["categories"]
    assert sorted(map(int, customer["levels"])) == list(range(40))
    assert country["levels"] == []


def test_a_pair_keeps_no_combination_of_one_row(tmp_path):
    X, y = tables.visits(400)
    document = stored(CPU.train(X, y, max_cat_pairs=1, n_estimators=10), tmp_path)
    sizes = X.groupby(["shop", "item"]).size()
    assert len(document["pairs"][0]["cells"]) == (sizes > 1).sum() < len(sizes)


def test_what_no_split_uses_is_not_stored(place, tmp_path):
    X, params = customers().assign(signal=LABELS), {"max_cat_pairs": 1, "max_depth": 1}
    model = place.train(X, LABELS, n_estimators=2, **params)
    document = stored(model, tmp_path)
    assert [column["levels"] for column in document["categories"]] == [[], []]
    assert "pairs" not in document
    assert len(model.partial_dependence(X, "till", **place.params).values) == 3


def test_unused_columns_are_still_exported_as_text_or_numbers(tmp_path):
    served = pytest.importorskip("tests.interop.served", exc_type=ImportError)
    X = customers().assign(signal=LABELS)
    model = CPU.train(X, LABELS, n_estimators=2, max_depth=1)
    assert served.Onnx(model, tmp_path).predict(X) == pytest.approx(model.predict(X))
    matrix = np.column_stack([CUSTOMER, LABELS])
    model = CPU.train(matrix, LABELS, n_estimators=2, categorical_features=[0])
    assert served.Onnx(model, tmp_path).predict(matrix * 1.0) == pytest.approx(
        model.predict(matrix)
    )


@pytest.mark.parametrize("route", ["sets", "pairs"])
def test_rows_are_counted_over_all_batches_and_workers(route):
    X, params = customers(), ROUTES[route] | {"n_estimators": 4}
    expected = CPU.train(X, LABELS, **params)
    batches = gg.dataset_from_batches((X[at : at + 30], LABELS[at : at + 30]) for at in ROWS[::30])
    tables.assert_same_model(gg.train(params | CPU.params, batches), expected)
    shared = workers.trained([CPU] * 3, params, {"X": X, "y": LABELS}, (220, 250), (2, 0, 2))
    tables.assert_same_model(shared, expected)


def shops(times):
    """6,000 rows of shops that occur so many times, and then 4,000 of 20 busy ones."""
    shop = np.append(100 + np.arange(6000) // times, np.arange(4000) % 20)
    return pd.DataFrame({"shop": shop.astype(str)}), shop


@pytest.mark.parametrize("times", [1, 2, 3, 5])
def test_rare_and_unseen_categories_are_not_scored_as_busy_ones(times):
    X, shop = shops(times)
    new = pd.concat([X[:6000], pd.DataFrame({"shop": ["unseen"]})])
    y = np.where((shop < 20) & (shop % 2 == 0), 5.0, 0.0)
    assert CPU.train(X, y, n_estimators=30).predict(new) == pytest.approx(0, abs=0.05)
    chances = np.where(shop < 20, 0.1 + 0.8 * (shop % 2), 0.5)
    y = np.random.default_rng(0).random(len(X)) < chances
    predicted = CPU.train(X, y, objective="logistic", n_estimators=30).predict(new)
    assert np.abs(predicted - 0.5).mean() < 0.05


def test_each_number_of_rows_keeps_its_own_label():
    times = np.tile([1, 2, 3, 4, 5], 100)
    shop = np.arange(500).repeat(times)
    X, y = pd.DataFrame({"shop": shop.astype(str)}), np.array([0, 3, 9, 1, 7, 2])[times[shop]]
    assert CPU.train(X, y, n_estimators=30).predict(X) == pytest.approx(y, abs=0.05)


@pytest.mark.parametrize("times", [2, 3])
def test_the_effects_of_rare_categories_and_combinations_are_not_overshot(times):
    cell = np.arange(900).repeat(times)
    y = np.random.default_rng(0).normal(size=900)[cell]
    alone = pd.DataFrame({"cell": cell}, dtype="category")
    paired = pd.DataFrame({"shop": cell // 30, "item": cell % 30}, dtype="category")
    for X in (alone, paired):
        predicted = CPU.train(X, y, n_estimators=20, max_depth=4, max_cat_pairs=1).predict(X)
        assert np.polyfit(y, predicted, 1)[0] == pytest.approx(1, abs=0.06)
