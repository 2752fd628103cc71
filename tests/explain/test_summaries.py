"""Importance, partial dependence and the table of nodes."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence

import gbdt_gpu as gg
from tests import tables
from tests.explain.frames import frame, labels

DATA = frame()


@cache
def fitted():
    return gg.GBDTRegressor(n_estimators=4, max_depth=4, device="numpy").fit(DATA, labels(DATA))


def test_importance_adds_up_the_tables_splits():
    model = fitted().model_
    splits = model.trees_table().to_pandas().groupby("column")
    for kind, totals in {
        "gain": splits.gain.sum(),
        "cover": splits.rows.sum(),
        "splits": splits.size(),
    }.items():
        assert model.importance(kind) == pytest.approx(totals[DATA.columns].to_numpy())
    gains = model.importance()
    assert fitted().feature_importances_ == pytest.approx(gains / gains.sum())
    with pytest.raises(ValueError, match="gain, cover, splits"):
        model.importance("weight")
    with pytest.raises(NotFittedError):
        _ = gg.GBDTRegressor().feature_importances_


def test_gain_and_splits_are_xgboosts():
    xgboost = pytest.importorskip("xgboost")
    X = tables.features(500, 4, missing=0, levels=9)
    params = {"n_estimators": 3, "max_depth": 3, "learning_rate": 0.3}
    ours = gg.GBDTRegressor(**params).fit(X, tables.labels(X)).model_
    theirs = xgboost.XGBRegressor(**params, n_jobs=1).fit(X, tables.labels(X)).get_booster()
    for kind, name in {"gain": "total_gain", "cover": "total_cover", "splits": "weight"}.items():
        scores = theirs.get_score(importance_type=name)
        assert ours.importance(kind) == pytest.approx(
            [scores.get(f"f{n}", 0) for n in range(4)], 1e-4
        )


def test_a_multiway_split_counts_once():
    model = gg.classic.C45Classifier(max_depth=1).fit(DATA[["city"]], DATA.city).model_
    assert [model.importance(kind)[0] for kind in ("splits", "cover")] == [1, len(DATA)]


def test_a_model_without_trees():
    empty = gg.GBDTRegressor(n_estimators=0).fit(DATA, labels(DATA))
    assert (
        empty.feature_importances_.tolist() == empty.model_.importance("cover").tolist() == [0] * 4
    )
    assert empty.model_.trees_table().schema == fitted().model_.trees_table().schema


def test_the_table_is_enough_to_predict():
    model = fitted().model_
    nodes = {(record["tree"], record["node"]): record for record in model.trees_table().to_pylist()}
    rows = DATA[:40].assign(day=(DATA.day - pd.Timestamp(0)).dt.total_seconds())
    for (_, row), leaves in zip(rows.iterrows(), model.predict_leaves(DATA[:40]), strict=True):
        for tree, leaf in enumerate(leaves):
            node, depth = nodes[tree, 0], 0
            while node["column"]:
                value = row[node["column"]]
                if pd.isna(value):
                    left = node["missing_left"]
                else:
                    left = (
                        value in node["left_levels"]
                        if node["threshold"] is None
                        else value <= node["threshold"]
                    )
                node, depth = nodes[tree, node["left" if left else "right"]], depth + 1
            assert (node["node"], node["depth"]) == (leaf, depth)


@pytest.mark.parametrize("column", DATA.columns)
def test_dependence_is_the_mean_with_a_column_replaced(place, column):
    model, rows = fitted().model_, DATA[:60]
    values, means = model.partial_dependence(rows, column, 3, **place.params)
    assert len(values) == 3
    assert set(pd.Series(values)) <= set(rows[column])
    replaced = [model.predict(rows.assign(**{column: value}), device="numpy") for value in values]
    assert means == pytest.approx(np.mean(replaced, axis=1))
    assert (model.partial_dependence(rows, column, values, device="numpy").means == means).all()


def test_dependence_of_classes_on_a_sparse_column_is_scikit_learns():
    X = tables.features(200, 3, missing=0)
    classifier = gg.GBDTClassifier(n_estimators=3).fit(X, tables.labels(X, "softmax"))
    theirs = partial_dependence(classifier, X, [1])
    ours = classifier.model_.partial_dependence(csr_array(X), 1)
    assert (ours.values == theirs.grid_values[0]).all()
    assert ours.means == pytest.approx(theirs.average.T)


def test_dependence_on_missing_values():
    model = fitted().model_
    for column in DATA.columns:
        means = model.partial_dependence(DATA, column, [None]).means
        assert means == pytest.approx([model.predict(DATA.assign(**{column: None})).mean()])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((DATA, "citty"), "did you mean 'city'"),
        ((DATA, 4), "has 4 features"),
        ((DATA, "city", ["Oslo", "Bern"]), "no category 'Bern'"),
        ((DATA, "size", ["big"]), "'size' held numbers"),
        ((DATA, "day", [3]), "'day' held dates"),
        ((DATA, "size", []), "list some"),
        ((DATA, "size", 0), "at least 1"),
        ((DATA[:0], "size"), "no rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_dependence_names_what_is_wrong(arguments, message):
    with pytest.raises((ValueError, TypeError), match=f"(?i){message}"):
        fitted().model_.partial_dependence(*arguments)


def test_dependence_takes_back_the_zoned_dates_that_it_gave():
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=40, freq="h", tz="Asia/Tokyo")})
    model = gg.train({"n_estimators": 2, "device": "numpy"}, gg.Dataset(X, np.arange(40)))
    first = model.partial_dependence(X, "day", 5)
    np.testing.assert_array_equal(
        model.partial_dependence(X, "day", first.values).means, first.means
    )
