"""What is particular to XGBoost's models."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from gbdt_gpu.interop import from_xgboost
from gbdt_gpu.interop.readers.drafts import inclusive
from tests.interop.stored import cases

xgboost = pytest.importorskip("xgboost")
pytestmark = pytest.mark.filterwarnings("error")
STORED = Path(cases.__file__).parent
X, Y = cases.table()
SMALL = {"n_estimators": 3, "max_depth": 3, "n_jobs": 1}


def same(actual, wanted):
    np.testing.assert_allclose(actual, wanted, 1e-5, 1e-5)


def fitted(name, **changes):
    kind, labels, params = cases.XGBOOST[name]
    return cases.fit_xgboost(kind, labels, params | changes)


def trees(document):
    return document["learner"]["gradient_booster"]["model"]["trees"]


@pytest.fixture
def edited(tmp_path):
    def write(change, name="xgboost-3.2.0-frame.json"):
        document = json.loads((STORED / name).read_text())
        change(document)
        (tmp_path / "edited.json").write_text(json.dumps(document))
        return tmp_path / "edited.json"

    return write


@np.errstate(over="ignore", invalid="ignore")
def test_a_threshold_is_the_last_double_that_goes_left():
    info, bits = np.finfo(np.float32), np.random.default_rng(0).integers(0, 2**32, 20_000)
    ends = [0, -0.0, 1, info.max, info.min, np.inf, info.tiny, info.smallest_subnormal]
    bounds = np.append(bits.astype(np.uint32).view(np.float32), np.float32(ends))
    actual = inclusive(bounds := bounds[bounds > -np.inf])
    assert (actual.astype(np.float32) < bounds).all()
    assert (np.nextafter(actual, np.inf).astype(np.float32) >= bounds).all()


def test_nothing_is_below_minus_infinity(edited):
    def change(document):
        for tree in trees(document):
            tree["split_conditions"][0] = -np.inf

    path, rows = edited(change, "xgboost-1.7.6-poisson.json"), np.r_[X, np.full((1, 3), -np.inf)]
    booster = xgboost.Booster(model_file=path)
    same(from_xgboost(path).predict(rows), booster.inplace_predict(rows))


def test_both_formats_and_live_models_are_one_model(tmp_path):
    booster = fitted("mixed")
    (tmp_path / "json.model").write_bytes(booster.save_raw("json"))
    (tmp_path / "binary.json").write_bytes(booster.save_raw("ubj"))
    (tmp_path / "snapshot").write_bytes(booster.__getstate__()["handle"])
    actual = {from_xgboost(source).fingerprint() for source in (booster, *tmp_path.iterdir())}
    assert len(actual) == 1


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("quantile", {"quantile_alpha": [0.8]}),
        ("logistic", {"scale_pos_weight": 3}),
        ("tweedie", {"tweedie_variance_power": 1.3}),
        ("aft", {"aft_loss_distribution": "extreme", "aft_loss_distribution_scale": 1}),
        ("ndcg", {"lambdarank_truncation_level": 32}),
        ("classes", {"num_class": 3}),
        ("codes", {"categorical_features": [1, 2, 3]}),
    ],
)
def test_the_objectives_settings_are_kept(name, settings):
    assert settings.items() <= from_xgboost(fitted(name)).ensemble.params.items()


def test_predictions_of_another_kind_come_with_a_warning(edited):
    with pytest.warns(UserWarning, match="logitraw becomes logistic") as caught:
        from_xgboost(fitted("logitraw"))
    assert caught[0].filename == __file__

    def change(document):
        quantiles = {"quantile_alpha": "[0.2, 0.7]"}
        document["learner"]["objective"] = {
            "name": "reg:quantileerror",
            "quantile_loss_param": quantiles,
        }

    with pytest.warns(UserWarning, match="quantiles that cross"):
        assert from_xgboost(edited(change, "xgboost-2.1.4-vectors.json")).n_outputs == 2


def test_pruned_nodes_are_dropped_and_importance_is_theirs():
    booster = fitted("pruned")
    sizes = [tree["tree_param"] for tree in trees(json.loads(booster.save_raw("json")))]
    stored, deleted = (
        sum(int(size[key]) for size in sizes) for key in ("num_nodes", "num_deleted")
    )
    model = from_xgboost(booster)
    assert deleted
    assert len(model.trees_table()) == stored - deleted
    for ours, theirs in {"gain": "total_gain", "cover": "total_cover", "splits": "weight"}.items():
        same(model.importance(ours), list(booster.get_score(importance_type=theirs).values()))


def test_early_stopping_is_followed_as_its_own_predict_does(tmp_path):
    params = {"n_estimators": 30, "early_stopping_rounds": 2, "num_parallel_tree": 2, "n_jobs": 1}
    estimator = xgboost.XGBClassifier(**params, learning_rate=1, subsample=0.7)
    y = cases.LABELS["grades"](Y)
    estimator.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    estimator.save_model(tmp_path / "model.json")
    booster, best = estimator.get_booster(), 2 * estimator.best_iteration + 2
    cut = from_xgboost(booster, best_iteration=True)
    for model in (from_xgboost(estimator), from_xgboost(tmp_path / "model.json"), cut):
        assert model.best_round == model.n_rounds == best
        same(model.predict(X), estimator.predict_proba(X))
    with pytest.warns(UserWarning, match=f"all {best + 4} rounds are kept"):
        whole = from_xgboost(booster)
    same(whole.predict(X), booster.inplace_predict(X))
    assert from_xgboost(estimator, best_iteration=False).fingerprint() == whole.fingerprint()


@pytest.mark.parametrize("missing", [0, -999, 0.1])
def test_an_estimators_missing_value(missing):
    rows = np.where(X == 0, missing, X)
    estimator = xgboost.XGBRegressor(**SMALL, missing=missing).fit(rows, Y)
    same(from_xgboost(estimator).predict(rows), estimator.predict(rows))


def test_a_column_of_codes_takes_only_whole_numbers():
    model, rows = from_xgboost(fitted("codes")), cases.table("codes")[0]
    rows[3, 2] = 1.5
    with pytest.raises(ValueError, match=r"column 2 must hold whole codes of categories, got 1\.5"):
        model.predict(rows)


def test_an_unseen_code_is_not_missing_and_the_fingerprint_says_so(tmp_path):
    model = from_xgboost(STORED / "xgboost-2.1.4-codes.ubj")
    unseen, absent = model.predict([[0, 77, 77, 77], [0, np.nan, np.nan, np.nan]])
    assert unseen != absent
    model.save(path := tmp_path / "ours.json")
    path.write_text(path.read_text().replace('"codes":true', '"codes":false'))
    with pytest.raises(ValueError, match="fingerprint"):
        gg.load(path)


def test_a_frames_categories_that_were_not_stored():
    with pytest.raises(ValueError, match="does not store the categories of column 'city'"):
        from_xgboost(path := STORED / "xgboost-2.1.4-mixed.json")
    model = from_xgboost(path, categories={})
    codes = cases.table("frame")[0]
    wanted = from_xgboost(path, categories=cases.CATEGORIES).predict(cases.frame(codes))
    assert np.array_equal(model.predict(codes), wanted)
    with pytest.raises(TypeError, match="'city' held numbers in training, but holds text"):
        model.predict(cases.frame(codes))
    with pytest.raises(ValueError, match="'city' is split on more categories than its 2"):
        from_xgboost(path, categories={"city": ["Oslo", "Lima"]})


def test_categories_that_are_not_ascii(edited):
    def written_by(version):
        def change(document):
            column = document["learner"]["gradient_booster"]["model"]["cats"]["enc"][1]
            column["values"][:2] = np.frombuffer("Ø".encode(), np.int8).tolist()
            document["version"] = version

        return edited(change)

    assert from_xgboost(written_by([3, 4, 0])).ensemble.encoding.categories[1][-1] == "Ølo"
    with pytest.raises(ValueError, match=r"garbles categories .* column 'city'; pass categories="):
        from_xgboost(written_by([3, 3, 0]))
    mended = from_xgboost(written_by([3, 3, 0]), categories={"city": cases.CATEGORIES["city"]})
    assert mended.fingerprint() == from_xgboost(STORED / "xgboost-3.2.0-frame.json").fingerprint()


def test_thousands_of_categories():
    random = np.random.default_rng(0)
    codes = random.integers(0, 1500, 4000)
    rows = pd.DataFrame({"id": pd.Categorical(codes * 7), "x": random.normal(size=4000)})
    y = random.normal(size=1500)[codes] + rows["x"]
    params = {**SMALL, "n_estimators": 6, "max_cat_threshold": 500, "enable_categorical": True}
    estimator = xgboost.XGBRegressor(**params).fit(rows, y)
    model = from_xgboost(estimator)
    assert len(model.ensemble.encoding.lookups) > 1
    data = xgboost.DMatrix(rows, enable_categorical=True)
    same(model.contributions(rows), estimator.get_booster().predict(data, pred_contribs=True))
    longer = gg.train({"n_estimators": 2}, data := gg.Dataset(rows, y), init_model=model)
    assert longer.evaluate(data)["rmse"] < model.evaluate(data)["rmse"]


@pytest.mark.parametrize(
    "params",
    [
        {"booster": "gblinear"},
        *({"objective": name} for name in ("reg:pseudohubererror", "binary:hinge", "rank:map")),
    ],
)
def test_what_has_no_equal_is_refused_by_name(params):
    with warnings.catch_warnings(action="ignore"):
        booster = cases.fit_xgboost("numbers", "binary", params)
    with pytest.raises(
        ValueError, match=f"the Booster cannot be imported: .*{min(params.values())}"
    ):
        from_xgboost(booster)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        (pickle.dumps({"a": 1}), "pickle"),
        (pickle.dumps({"a": 1}, 2), "pickle"),
        (b"binf" + bytes(200), "old binary format"),
        (bytes(136) + b"\x0f" + bytes(7) + b"binary:logistic", "old binary format"),
        (b'[\n  { "nodeid": 0}]', "dump_model"),
        (b"tree\nversion=v4\n", "use from_lightgbm"),
        (b'{"format":"gbdt_gpu"}', "use gbdt_gpu.load"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"", "cut short"),
        (b"[" * 100_000, "not valid"),
        (b"{i\x01a" * 100_000, "nested too deeply"),
        (b"{i\x01a[$Z#L\x7f" + bytes(7), "no valid array"),
        (b"{i\x01a[$d#L\x7f" + bytes(7), "cut short"),
        (b"{i\x01a[#L\x7f" + bytes(7) + b"ZZ", "cut short"),
        (b"{i\xff", "no valid length"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(content, fault, tmp_path):
    (tmp_path / "model.bin").write_bytes(content)
    with pytest.raises(ValueError, match=f"model.bin cannot be imported: .*{fault}"):
        from_xgboost(tmp_path / "model.bin")


@pytest.mark.parametrize(
    ("key", "at", "value", "fault"),
    [
        ("left_children", 1, 0, "do not form a tree"),
        ("right_children", 0, 1, "do not form a tree"),
        ("left_children", 0, 99, "do not form a tree"),
        ("right_children", 0, -1, "do not form a tree"),
        ("split_indices", 0, 4, "feature is out of range"),
        ("split_indices", 0, 2**32, "feature is out of range"),
        ("split_conditions", -1, 1e39, "value is not finite"),
        ("split_conditions", 0, "1", "Expected `float`, got `str`"),
        ("categories", 0, 6, "more categories than its"),
        ("categories", 0, 2**31, r"<= 16777215 .*categories\[0\]"),
        ("categories_sizes", 0, 2**62, "divided wrongly"),
        ("categories_nodes", 0, 6, "has no set"),
    ],
)
def test_a_damaged_tree_is_named(edited, key, at, value, fault):
    with pytest.raises(ValueError, match=f"edited.json cannot be imported: .*{fault}"):
        from_xgboost(edited(lambda document: trees(document)[0][key].__setitem__(at, value)))


def test_what_a_later_version_adds_is_not_passed_over(edited):
    with pytest.raises(ValueError, match="from XGBoost 4"):
        from_xgboost(edited(lambda root: root.update(version=[4, 0, 0])))
    with pytest.raises(ValueError, match="unknown field `scales`"):
        from_xgboost(edited(lambda root: root["learner"]["gradient_booster"].update(scales=[2])))


def test_wrong_arguments():
    with pytest.raises(TypeError, match=r"fitted estimator of XGBoost, got dict"):
        from_xgboost({})
    with pytest.raises(TypeError, match="best_iteration must be True or False"):
        from_xgboost(fitted("squared"), best_iteration=2)
