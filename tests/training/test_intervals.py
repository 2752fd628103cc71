"""Prediction intervals."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.params import parse_params
from gbdt_gpu.training.conformal import calibrated
from tests import workers
from tests.conftest import Place

CPU = Place("cpu")


def rows(count, seed):
    """The noise depends on a column that says nothing of the mean."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"x": random.normal(size=count), "kind": random.choice(["calm", "wild"], count)}
    )
    return X, 3 * X.x.to_numpy() + np.where(X.kind == "wild", 4, 1) * random.normal(size=count)


NEW_X, NEW_Y = rows(20_000, seed=9)


@cache
def with_trials():
    return CPU.train(*rows(6000, seed=0))


def with_rounds():
    return CPU.train(*rows(1000, seed=0), n_estimators=20, max_depth=3)


def covered(ends, y=NEW_Y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.mark.parametrize("coverage", [0.8, 0.9, 0.95])
@pytest.mark.parametrize("source", ["trials", "calibrate"])
def test_they_cover_their_share_of_calm_rows_and_of_wild_ones(source, coverage):
    model = with_trials() if source == "trials" else with_rounds().calibrate(*rows(3000, seed=1))
    ends, is_wild = model.predict_interval(NEW_X, coverage), NEW_X.kind == "wild"
    assert covered(ends).mean() == pytest.approx(coverage, abs=0.02)
    assert covered(ends)[is_wild].mean() == pytest.approx(coverage, abs=0.04)
    widths = np.diff(ends)[:, 0]
    assert 3 < widths[is_wild].mean() / widths[~is_wild].mean() < 4.5


def test_few_rows_give_the_conformal_rank_or_an_error():
    model, X = with_rounds(), NEW_X[:19]
    errors = np.arange(1, 20) * (-1) ** np.arange(19)
    model.calibrate(X, model.predict(X) + errors)
    for coverage, error in ((0.95, 19), (0.9, 18), (0.51, 11)):
        np.testing.assert_allclose(np.diff(model.predict_interval(X, coverage)), 2 * error)
    with pytest.raises(ValueError, match=r"on 19 rows, and reach a coverage of 0\.95 at most"):
        model.predict_interval(X, 0.96)


def test_every_device_and_workers_calibrate_alike(fast):
    X, y = rows(150, seed=1)
    expected = with_rounds().calibrate(X, y, device="numpy").predict_interval(X, device="numpy")
    found = with_rounds().calibrate(X, y, **fast.params).predict_interval(X, **fast.params)
    assert np.array_equal(found, expected)
    model = with_rounds()

    def on_worker(collective):
        data = workers.dealt({"X": X, "y": y}, (40,), (1, 0), collective)
        return gg.Model(calibrated(CPU.backend, model.ensemble, data, parse_params(CPU.params)))

    for on_one in workers.together(2, on_worker):
        assert np.array_equal(on_one.predict_interval(X), expected)


def test_batches_workers_and_a_resumed_fit_have_the_trials_intervals(tmp_path):
    (X, y), path = rows(300, seed=0), tmp_path / "checkpoint.json"
    data, crash = gg.Dataset(X, y), [lambda state: 1 / (state.round - 4)]
    with pytest.raises(ZeroDivisionError):
        gg.train(CPU.params, data, callbacks=crash, checkpoint=path, checkpoint_every=3)
    expected = CPU.train(X, y).predict_interval(X)
    for found in (
        gg.train(CPU.params, data, checkpoint=path),
        gg.train(CPU.params, gg.dataset_from_batches([(X[:70], y[:70]), (X[70:], y[70:])])),
        workers.trained([CPU] * 2, {}, {"X": X, "y": y}, (100,), (1, 0)),
    ):
        assert np.array_equal(found.predict_interval(X), expected)


def test_the_file_has_a_summary_that_is_checked(tmp_path):
    model, path = with_trials(), tmp_path / "model.json"
    model.save(path)
    for loaded in (gg.load(path), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(loaded.predict_interval(NEW_X), model.predict_interval(NEW_X))
    document = json.loads(path.read_text())
    stored = document["intervals"]
    assert len(stored["quantiles"]) == 201 < stored["n_rows"] / 10
    assert min(min(tree["rows"]) for tree in stored["spread"]["trees"]) >= 50
    stored["spread"] = {key: value for key, value in document.items() if key != "intervals"}
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="'spread' does not suit the model"):
        gg.load(path)


def test_counts_with_offsets_and_sparse_rows_are_never_negative():
    random = np.random.default_rng(0)
    X, exposure = csr_array(random.integers(0, 3, (4000, 2))), random.uniform(0.5, 9, 4000)
    y, offsets = random.poisson(exposure * (0.3 + X.toarray()[:, 0])), np.log(exposure)
    regressor = gg.GBDTRegressor(objective="poisson", n_estimators=30, max_depth=2)
    regressor.fit(X[:1000], y[:1000], base_margin=offsets[:1000])
    regressor.calibrate(X[1000:2500], y[1000:2500], base_margin=offsets[1000:2500])
    ends = regressor.predict_interval(X[2500:], 0.9, base_margin=offsets[2500:])
    assert ends.min() == 0
    assert covered(ends, y[2500:]).mean() == pytest.approx(0.9, abs=0.025)


def test_labels_that_are_mostly_zero_are_covered():
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 3))
    y = np.where(random.random(5000) < 0.93, 0, np.exp(X[:, 0] + random.normal(size=5000)))
    model = CPU.train(X[:2000], y[:2000], objective="l1")
    assert covered(model.predict_interval(X[2000:], 0.9), y[2000:]).mean() > 0.88


@pytest.mark.parametrize("kind", ["zero", "three values"])
def test_common_labels_that_the_model_nearly_hits_are_covered(kind):
    random = np.random.default_rng(1)
    X, noise = random.normal(size=(9000, 4)), random.normal(size=9000)
    signal = X[:, 0] + X[:, 1] * X[:, 2] / 2 + noise / 10
    y = {
        "zero": np.where(signal > 1, np.exp(X[:, 3] / 2), 0),
        "three values": np.round(np.clip(2 * signal, -1, 1)),
    }[kind]
    model = CPU.train(X[:2000], y[:2000])
    for coverage in (0.5, 0.8, 0.9, 0.95):
        ends = model.predict_interval(X[2000:], coverage)
        assert coverage - 0.01 < covered(ends, y[2000:]).mean() < max(coverage, 0.88) + 0.04


def test_an_objective_of_ones_own_can_be_calibrated():
    def squares(scores, labels):
        return scores - labels, np.ones_like(scores)

    model = CPU.train(*rows(300, seed=0), objective=squares, n_estimators=9)
    ends = model.calibrate(*rows(2000, seed=1)).predict_interval(NEW_X)
    assert covered(ends).mean() == pytest.approx(0.9, abs=0.02)


def test_heavy_rows_count_for_more():
    model, X = with_rounds(), NEW_X[:40]
    y = model.predict(X) + np.repeat([1, 9], 20)
    for weights, error in (([19, 1], 1), ([1, 1], 9)):
        model.calibrate(X, y, np.repeat(weights, 20))
        np.testing.assert_allclose(np.diff(model.predict_interval(X, 0.8)), 2 * error)


def test_other_trees_have_no_intervals_until_they_are_calibrated():
    X, y = rows(300, seed=1)
    longer = gg.train({"n_estimators": 2}, gg.Dataset(X, y), init_model=with_trials())
    for model in (with_rounds(), longer, with_trials().refit(X, y)):
        with pytest.raises(ValueError, match=r"not calibrated.*call calibrate\(X, y\)"):
            model.predict_interval(X)


@pytest.mark.parametrize("coverage", [0, 1, 90, np.nan])
def test_a_coverage_is_a_share(coverage):
    with pytest.raises(ValueError, match="coverage must be"):
        with_trials().predict_interval(NEW_X, coverage)


def test_only_one_quantity_has_intervals():
    X, y = rows(100, seed=1)
    for labels, objective, what in (
        (y > 0, "logistic", "'logistic'"),
        (np.c_[y, y], None, "2 tar"),
    ):
        model = CPU.train(X, labels, objective=objective, n_estimators=1)
        with pytest.raises(ValueError, match=f"regression of one target.*{what}"):
            model.calibrate(X, labels)
