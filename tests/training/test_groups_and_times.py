"""Told each row's group or time, a fit holds out and encodes its rows as new ones will come."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_validate

import gbdt_gpu as gg
from gbdt_gpu.cli import run
from gbdt_gpu.data.encoding.encoder import fit_features
from gbdt_gpu.data.encoding.statistics import LABELS
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets import folds
from gbdt_gpu.params import Params
from tests import tables, workers
from tests.conftest import Place

CPU = Place("cpu")
STOPPING = {"n_estimators": 3, "max_depth": 2, "early_stopping_rounds": 2}


def visits(n_rows, seed=0):
    """Ten rows for each person, whose height names them, but says nothing of their label."""
    random = np.random.default_rng(seed)
    person = random.permutation(np.arange(n_rows) // 10)
    height, effect = random.normal(size=(2, n_rows // 10))[:, person]
    X = pd.DataFrame({"dose": random.normal(size=n_rows), "height": height})
    X["person"] = [f"p{number}" for number in person]
    X["shop"] = [f"s{number}" for number in random.integers(0, 40, n_rows)]
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 90, n_rows), "D")
    return X, X["dose"].to_numpy() + effect + random.normal(0, 0.1, n_rows)


X, Y = visits(400)
TOLD = {"groups": {"groups": "person"}, "time": {"time": "day"}}
TOLD["both"] = TOLD["groups"] | TOLD["time"]


def held_out(share=0.2, **told):
    targets = RawData.read(X, Y, **told).targets
    return folds.held_out(share, np.zeros(len(Y)), targets, seed=0)


def test_whole_groups_or_the_latest_rows_are_held_out():
    by_group, by_time, by_both = (held_out(**told) for told in TOLD.values())
    for is_held_out in (by_group, by_both):
        assert is_held_out.sum() == 80
        assert not set(X["person"][is_held_out]) & set(X["person"][~is_held_out])
    assert 74 <= by_time.sum() <= 86
    assert X["day"][by_time].min() > X["day"][~by_time].max()
    first_days = X.groupby("person")["day"].transform("min")
    assert first_days[by_both].min() >= first_days[~by_both].max()


@pytest.mark.parametrize(
    "time",
    [
        X["day"],
        X["day"].dt.tz_localize("Europe/Oslo"),
        X["day"].dt.strftime("%d/%m/%Y"),
        X["day"].dt.strftime("%d/%m/%Y").astype("category"),
        X["day"].dt.date.tolist(),
        X["day"].dt.day_of_year.astype("category"),
        X["day"].dt.to_period("D"),
    ],
    ids=["dates", "zoned", "text", "text categories", "objects", "numbers", "periods"],
)
def test_any_form_of_time_gives_its_order(time):
    expected = held_out(time="day")
    assert (held_out(time=time) == expected).all()
    named = RawData.read(X.assign(day=time), Y, time="day").targets
    assert (folds.held_out(0.2, np.zeros(len(Y)), named, seed=0) == expected).all()


def test_long_ids_stay_apart():
    ids = 2**60 + np.arange(len(Y)) // 10
    for data in (RawData.read(X, Y, groups=ids), RawData.read(X.assign(id=ids), Y, groups="id")):
        assert (data.targets.groups == ids).all()


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ({"groups": X["person"].mask(X.index == 7)}, "groups must not be missing.* row 7"),
        ({"time": X["day"].mask(X.index == 7)}, "time must not be missing.* row 7"),
        ({"groups": "holes"}, "groups must not be missing.* row 7"),
        ({"time": "holes"}, "time must not be missing.* row 7"),
        ({"time": "shop"}, "time must hold numbers or dates, but holds text such as 's0'"),
        ({"groups": "persn"}, "groups names the unknown column 'persn'.*'person'"),
        ({"time": Y[:-1]}, "400 rows, but time has 399"),
        ({"time": 4}, "time must be a column's name or an array"),
        ({"groups": "person", "qid": X["shop"]}, "must not divide a query"),
    ],
)
def test_faulty_groups_and_times_are_named(told, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gg.Dataset(X.assign(holes=X["dose"].mask(X.index == 7)), Y, **told)


@pytest.mark.parametrize("name", ["groups", "time"])
def test_too_few_to_hold_out(name):
    data = gg.Dataset(X, Y, **{name: np.ones(len(Y))})
    assert gg.train(CPU.params, data).n_rounds == 100
    with pytest.raises(ValueError, match="too few rows, queries, groups or times"):
        gg.train(STOPPING, data)


def shop_means(y, **told):
    """The training rows' target statistic of the column of shops."""
    data = RawData.read(X, y, **told)
    return fit_features(data.features, data.targets, Params(), LABELS)[1][3][:]


@pytest.mark.parametrize("name", ["groups", "time"])
def test_a_rows_statistic_knows_nothing_of_its_group_or_of_the_future(name):
    """Only the rows that it may see have labels other than 0, which is also the overall mean."""
    is_unseen = X["day"] >= X["day"].median()
    is_probed = X["day"] == X["day"][is_unseen].min()
    if name == "groups":
        is_unseen = is_probed = X["person"] == "p3"
    y = np.where(is_unseen, Y - Y[is_unseen].mean(), 0)
    told = shop_means(y, **TOLD[name])[is_probed]
    assert np.nanmax(np.abs(told)) < 1e-9
    if name == "time":
        assert np.nanmax(np.abs(shop_means(y)[is_probed])) > 1e-3
    else:
        data = RawData.read(X, Y, groups="person")
        made = fit_features(data.features, data.targets, Params(), LABELS)[1]
        assert np.isnan([made[2][:], made[5][:]]).all()  # a person's mean and rarity


def test_told_the_groups_the_defaults_do_better_on_new_ones():
    (X, y), (new, truth) = visits(1500), visits(1500, seed=1)
    people, X, new = X["person"], X[["dose", "height"]], new[["dose", "height"]]
    untold, told = (gg.GBDTRegressor(**CPU.params).fit(X, y, groups=g) for g in (None, people))
    errors = [np.mean((fitted.predict(new) - truth) ** 2) for fitted in (untold, told)]
    assert errors[1] < 0.95 * errors[0]
    assert "rows held out by group, in 3 turns" in told.model_.describe_trials()


@pytest.mark.parametrize("name", TOLD)
def test_every_device_gives_the_same_model(fast, spec, name):
    data = gg.Dataset(X, Y, **TOLD[name])
    model, expected = (gg.train(STOPPING | place.params, data) for place in (fast, spec))
    tables.assert_same_model(model, expected)
    assert model.fingerprint() != spec.train(X, Y, **STOPPING).fingerprint()


@pytest.mark.parametrize("name", TOLD)
def test_arrays_batches_workers_and_files_give_the_same_model(name, tmp_path):
    params, by_name = STOPPING | CPU.params, TOLD[name]
    expected = gg.train(params, gg.Dataset(X, Y, **by_name))
    arrays = {argument: X[column].astype(str) for argument, column in by_name.items()}
    whole = {"X": X, "y": Y} | arrays
    parts = [{key: values[at : at + 150] for key, values in whole.items()} for at in (0, 150, 300)]
    X.assign(y=Y).to_csv(path := tmp_path / "visits.csv", index=False)
    for data in (
        gg.Dataset(**whole),
        gg.dataset_from_batches(parts),
        gg.dataset_from_batches(part | by_name for part in parts),
        gg.read_dataset(path, "y", **by_name),
    ):
        tables.assert_same_model(gg.train(params, data), expected)
    tables.assert_same_model(
        workers.trained([CPU] * 3, params, whole, (9, 200), (1, 0, 1)), expected
    )
    flags = [f"--{key.removesuffix('s')}={column}" for key, column in by_name.items()]
    flags += [f"--{key.replace('_', '-')}={value}" for key, value in params.items()]
    assert run(["train", str(path), "--target=y", f"--model={tmp_path}/m.json", *flags]) == 0
    tables.assert_same_model(gg.load(tmp_path / "m.json"), expected)


def test_a_files_group_may_be_no_feature_and_a_gap_names_its_line(tmp_path):
    X.assign(y=Y).to_csv(path := tmp_path / "visits.csv", index=False)
    model = gg.train(STOPPING, gg.read_dataset(path, "y", groups="person", ignore="person"))
    expected = gg.train(STOPPING, gg.Dataset(X.drop(columns="person"), Y, groups=X["person"]))
    tables.assert_same_model(model, expected)
    X.assign(y=Y, day=X["day"].mask(X.index == 7)).to_csv(path, index=False)
    with pytest.raises(ValueError, match=r"'day'.* every row.* line 9"):
        gg.read_dataset(path, "y", time="day")


def test_batches_must_agree_on_the_form():
    with pytest.raises(ValueError, match="batch 1: time is None, but in batch 0 it is 'day'"):
        gg.dataset_from_batches([{"X": X, "y": Y, "time": "day"}, (X, Y)])


def test_cv_keeps_groups_whole_and_trains_only_on_the_past():
    params = {"n_estimators": 1} | CPU.params
    by_group = gg.cv(params, gg.Dataset(X, Y, groups="person"), 4)
    assert by_group.mean == gg.cv(params, gg.Dataset(X, Y), 4, groups=X["person"]).mean
    for training, scored in by_group.folds:
        assert not set(X["person"][training]) & set(X["person"][scored])
    by_time = gg.cv(params, gg.Dataset(X, Y, time="day"), 4).folds
    for count, (training, scored) in enumerate(by_time, 1):
        assert X["day"][training].max() < X["day"][scored].min()
        assert (len(training), len(scored)) == pytest.approx((80 * count, 80), abs=8)
    with pytest.raises(ValueError, match="got 4, and they fill 3"):
        gg.cv(params, gg.Dataset(X, Y, time=X["day"].dt.month), 4)


def test_a_checkpoint_knows_its_groups(tmp_path):
    gg.train(STOPPING, gg.Dataset(X, Y, groups="person"), checkpoint=tmp_path / "kept")
    with pytest.raises(ValueError, match="other training data"):
        gg.train(STOPPING, gg.Dataset(X, Y, groups="shop"), checkpoint=tmp_path / "kept")


def test_classifiers_and_rankers_take_them_too():
    day = X["day"].to_numpy()
    for estimator, more in ((gg.GBDTClassifier, {}), (gg.GBDTRanker, {"qid": day})):
        model = estimator(**STOPPING).fit(X, Y > 0, time="day", **more).model_
        data = gg.Dataset(X, Y > 0, time=day, **more)
        tables.assert_same_model(model, gg.train(STOPPING | {"objective": model.objective}, data))


def test_scikit_learn_may_route_groups_to_its_splitter_alone():
    with sklearn.config_context(enable_metadata_routing=True):
        regressor, routed = gg.GBDTRegressor(n_estimators=1), {"groups": X["person"]}
        scores = cross_validate(regressor, X, Y, cv=GroupKFold(2), params=routed)
    assert np.isfinite(scores["test_score"]).all()
