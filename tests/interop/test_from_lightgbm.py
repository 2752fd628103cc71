"""What is particular to LightGBM's models."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gbdt_gpu as gg
from gbdt_gpu.interop import from_lightgbm
from tests.interop.stored import cases

lightgbm = pytest.importorskip("lightgbm")
pytestmark = pytest.mark.filterwarnings("error")
FRAME = Path(cases.__file__).with_name("lightgbm-4.7.0-frame.txt")
X, Y = cases.table()
SMALL = {"num_leaves": 8, "num_threads": 1, "verbose": -1, "min_data_per_group": 5}


def fitted(name, **changes):
    kind, labels, params = cases.LIGHTGBM[name]
    return cases.fit_lightgbm(kind, labels, params | changes)


def trained(rows, y=Y, declared="auto", n_rounds=3, **params):
    data = lightgbm.Dataset(rows, y, categorical_feature=declared)
    return lightgbm.train(SMALL | params, data, n_rounds)


def scores_alike(booster, rows, **options):
    model = from_lightgbm(booster, **options)
    assert np.array_equal(model.predict(rows, raw=True), booster.predict(rows, raw_score=True))
    return model


@pytest.fixture
def edited(tmp_path):
    def write(pattern, replacement):
        text, count = re.subn(pattern, replacement, FRAME.read_text(), count=1)
        assert count
        (tmp_path / "edited.txt").write_text(text)
        return tmp_path / "edited.txt"

    return write


def test_windows_line_ends(tmp_path):
    (tmp_path / "crlf.txt").write_bytes(
        b"\xef\xbb\xbf" + FRAME.read_bytes().replace(b"\n", b"\r\n")
    )
    actual, wanted = from_lightgbm(tmp_path / "crlf.txt"), from_lightgbm(str(FRAME))
    assert (actual.fingerprint(), actual.feature_names) == (
        wanted.fingerprint(),
        ("x", *cases.CATEGORIES),
    )


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("quantile", {"quantile_alpha": [0.8]}),
        ("huber", {"huber_delta": 2.5}),
        ("logistic", {"scale_pos_weight": 3}),
        ("tweedie", {"tweedie_variance_power": 1.3}),
        ("ndcg", {"lambdarank_truncation_level": 7}),
        ("zeros", {"zero_as_missing": True}),
    ],
)
def test_the_objectives_settings_are_kept(name, settings):
    assert settings.items() <= from_lightgbm(fitted(name)).ensemble.params.items()


def test_another_sigmoid_comes_with_a_warning():
    with pytest.warns(UserWarning, match=r"0\.7 \(its sigmoid\) times"):
        from_lightgbm(fitted("sigmoid"))


def test_a_users_objective_gives_raw_scores_and_goes_on_with_its_function():
    booster = trained(X, objective=lambda scores, data: (scores - Y, np.ones(len(Y))))
    model = scores_alike(booster, X)
    params = {"objective": lambda s, y: (s - y, s * 0 + 1), "n_estimators": 1, "device": "cpu"}
    assert gg.train(params, gg.Dataset(X, Y), init_model=model).n_rounds == 4


def test_part_of_a_forest_is_its_mean():
    booster = fitted("forest")
    actual = from_lightgbm(booster).predict(X, iteration_range=(0, 2))
    np.testing.assert_allclose(actual, booster.predict(X, num_iteration=2), 1e-12)


def test_a_classifier_keeps_its_labels_and_its_best_round():
    y, stop = np.where(Y > 1, "yes", "no"), lightgbm.early_stopping(2, verbose=False)
    estimator = lightgbm.LGBMClassifier(learning_rate=1, n_jobs=1, verbose=-1)
    estimator.fit(X[:200], y[:200], eval_X=X[200:], eval_y=Y[200:] > 1, callbacks=[stop])
    model = from_lightgbm(estimator)
    assert (model.classes, model.n_rounds) == (("no", "yes"), estimator.best_iteration_)
    assert np.array_equal(model.importance("splits"), estimator.feature_importances_)
    ours = gg.GBDTClassifier(n_estimators=0).fit(X, y, init_model=model)
    assert np.array_equal(ours.predict(X), estimator.predict(X))


@pytest.mark.parametrize("name", ["squared", "zeros"])
def test_sparse_rows(name):
    scores_alike(fitted(name), scipy.sparse.csr_matrix(X))


def test_zeros_that_are_missing_only_in_some_trees_are_refused():
    data = lightgbm.Dataset(np.where(X == 0, np.nan, X), -Y * 9, free_raw_data=False)
    booster = lightgbm.train(SMALL, data, 5, init_model=fitted("zeros"))
    with pytest.raises(ValueError, match="zero_as_missing changed"):
        from_lightgbm(booster)


def test_names():
    assert from_lightgbm(trained(X)).feature_names is None
    rows = pd.DataFrame(X, columns=["a b", "я=1", "c\u2028d"])
    booster = trained(rows)
    assert from_lightgbm(booster).feature_names == ("a_b", "я=1", "c\u2028d")
    model = scores_alike(booster, rows, feature_names=rows.columns)
    assert np.array_equal(model.predict(rows.iloc[:, ::-1]), model.predict(rows))
    with pytest.raises(ValueError, match="in another order"):
        from_lightgbm(booster, feature_names=rows.columns[::-1])


@pytest.mark.parametrize(
    "categories",
    [
        ["я", "", "a b"],
        [True, False],
        [0.1, 2.0, np.inf],
        np.float32([0.1, 0.7, 3]),
        [2**60 + 1, 2**60],
    ],
)
def test_categories_of_any_type_match_by_value(categories):
    codes = np.arange(len(Y)) % len(categories)
    rows = pd.DataFrame({"x": X[:, 0], "c": pd.Categorical.from_codes(codes, categories)})
    model = scores_alike(trained(rows, Y + 9 * codes), rows)
    plain = rows.assign(c=np.asarray(categories)[codes])
    assert np.array_equal(model.predict(plain[1:]), model.predict(rows)[1:])


def test_an_unseen_category_goes_as_it_does_there():
    rows = cases.frame(cases.table("frame")[0], ordered=True)
    renamed = {"Oslo": "Pune", "L": "XS"}
    for name in ("city", "size"):
        rows[name] = rows[name].cat.rename_categories(renamed)
    scores_alike(fitted("frame"), rows)


def test_one_columns_categories_may_be_replaced_by_its_codes():
    rows = cases.frame(cases.table("frame")[0])
    coded = rows.assign(shop=rows["shop"].cat.codes)
    actual = from_lightgbm(FRAME, categories={"shop": range(3)}).predict(coded)
    assert np.array_equal(actual, from_lightgbm(FRAME).predict(rows))


def test_categories_find_their_columns_among_unused_and_declared_ones():
    codes, y = cases.table("frame")
    rows = cases.frame(codes, ordered=True)
    rows.insert(0, "constant", 1.0)
    rows.insert(1, "lone", pd.Categorical(["one"] * len(y)))
    rows.insert(2, "whole", np.arange(len(y)) % 9)
    scores_alike(trained(rows, y), rows)
    scores_alike(trained(rows, y, ["lone", "whole", "city", "shop"]), rows)


def test_categories_whose_column_is_in_doubt_must_be_given():
    codes = np.digitize(Y, [0, 1])
    rows = pd.DataFrame({"n": codes[::-1], "c": pd.Categorical.from_codes(codes, [7, 8, 9], True)})
    with pytest.raises(ValueError, match="pass categories="):
        from_lightgbm(booster := trained(rows))
    scores_alike(booster, rows, categories={"c": rows["c"].cat.categories})


@pytest.mark.parametrize("form", ["codes", "categories", "ordered"])
def test_hundreds_of_categories(form):
    random = np.random.default_rng(0)
    codes = random.integers(0, 700, 6000)
    column = codes * 3 if form == "codes" else pd.Categorical(-codes, ordered=form == "ordered")
    rows, y = pd.DataFrame({"id": column}), random.normal(size=700)[codes]
    params = {"max_bin": 1000, "cat_smooth": 1, "num_leaves": 99, "min_data_in_leaf": 2}
    booster = trained(rows, y, ["id"] if form == "codes" else "auto", 8, learning_rate=1, **params)
    model = scores_alike(booster, rows)
    assert len(model.ensemble.encoding.lookups) > 1
    wanted = booster.predict(rows[:50], pred_contrib=True)
    np.testing.assert_allclose(model.contributions(rows[:50]), wanted, atol=1e-9)


@pytest.mark.parametrize(
    ("params", "name"),
    [
        ({"linear_tree": True}, "linear_tree"),
        ({"reg_sqrt": True}, "reg_sqrt"),
        ({"objective": "multiclassova", "num_class": 2}, "multiclassova"),
        *(({"objective": name}, name) for name in ("fair", "mape", "cross_entropy_lambda")),
    ],
)
def test_what_has_no_equal_is_refused_by_name(params, name):
    with pytest.raises(ValueError, match=f"the Booster cannot be imported: .*{name}"):
        from_lightgbm(trained(X, Y > 0, **params))


def test_other_files_are_named(tmp_path):
    booster, path = fitted("squared"), tmp_path / "model.txt"
    others = {
        "pickle": pickle.dumps(booster),
        "dump_model": json.dumps(booster.dump_model()).encode(),
        "use from_xgboost": FRAME.with_name("xgboost-3.4.1-mixed.ubj").read_bytes(),
        "not a LightGBM model": b"a,b\n1,2\n",
    }
    for fault, content in others.items():
        path.write_bytes(content)
        with pytest.raises(ValueError, match=f"model.txt cannot be imported: .*{fault}"):
            from_lightgbm(path)


@pytest.mark.parametrize(
    ("pattern", "replacement", "fault"),
    [
        (r"left_child=\S+", "left_child=0", "do not form a tree"),
        (r"left_child=\S+", "left_child=-99", "'left_child' is out of range"),
        (r"split_feature=\S+", "split_feature=4", "feature is out of range"),
        (r"num_leaves=\S+", "num_leaves=2000000000", "'leaf_value' has the wrong length"),
        (r"leaf_value=\S+", "leaf_value=nan", "value is not finite"),
        (r"leaf_count=\S+", "leaf_count=-1", "rows is negative"),
        (r"decision_type=\S+", "decision_type=12", "'decision_type' is unknown"),
        (r"cat_boundaries=0", "cat_boundaries=-1", "does not divide"),
        (r"max_feature_idx=3", "max_feature_idx=99999999", "wrong length"),
        (r"(?s)Tree=2.*(?=end of trees)", "", "'tree_sizes' has the wrong length"),
        (r"version=v4", "version=v5", "version 'v5' is unknown"),
        (r'"Lima"', '"Oslo"', "'city' repeats a category"),
        (r'"Lima"', "3", "not all text or all numbers"),
    ],
)
def test_damage_is_named(edited, pattern, replacement, fault):
    with pytest.raises(ValueError, match=f"edited.txt cannot be imported: .*{fault}"):
        from_lightgbm(edited(pattern, replacement))


def chain(n_splits, categories):
    """One tree as deep as it is large, on an ordered category if there are any `categories`."""
    splits, ones = np.arange(n_splits), np.ones(n_splits, int)
    arrays = {
        "split_feature": ones * 0,
        "threshold": splits + 0.5,
        "left_child": ~splits,
        "right_child": [*splits[1:], ~n_splits],
        "leaf_value": range(n_splits + 1),
        "leaf_count": [1, *ones],
    } | dict.fromkeys(["split_gain", "internal_count", "decision_type"], ones * 2)
    lines = [
        "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nmax_feature_idx=0",
        f"feature_names=a\nfeature_infos=[0:1]\nTree=0\nnum_leaves={n_splits + 1}\nnum_cat=0",
        *(f"{name}={' '.join(map(str, values))}" for name, values in arrays.items()),
        f"end of trees\npandas_categorical:{json.dumps(categories)}",
    ]
    return "\n".join(lines)


def test_a_deep_tree_needs_no_recursion_and_no_table_outgrows_the_file(tmp_path):
    (path := tmp_path / "chain.txt").write_text(chain(10_000, None))
    assert from_lightgbm(path).predict([[3], [1e9]], n_jobs=1).tolist() == [3, 10_000]
    path.write_text(chain(10_000, [list(range(10_000))]))
    with pytest.raises(ValueError, match="far larger than the file"):
        from_lightgbm(path)
