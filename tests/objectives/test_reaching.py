"""Every objective reaches the right value of a group that one column sets apart."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.special import expit

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place

CPU = Place("cpu")
GROUP_ROWS = 100
OF_AMOUNTS = {
    "squared_error": {},
    "l1": {"objective": "l1"},
    "huber": {"objective": "huber"},
    "quantile": {"objective": "quantile", "quantile_alpha": 0.8},
    "poisson": {"objective": "poisson"},
    "gamma": {"objective": "gamma"},
    "tweedie": {"objective": "tweedie"},
    **{
        f"aft, {name}": {"objective": "aft", "aft_loss_distribution": name}
        for name in ("normal", "logistic", "extreme")
    },
}


def in_groups(n_groups, n_rows=GROUP_ROWS):
    """The first column names the group, and the second is noise."""
    group = np.arange(n_groups * n_rows) % n_groups
    return group, np.c_[group, np.random.default_rng(0).random(len(group))]


def group_medians(predictions, group):
    return [np.median(predictions[group == number], axis=0) for number in np.unique(group)]


@pytest.mark.parametrize("name", OF_AMOUNTS)
@settings(max_examples=3)
@given(decades=st.lists(st.integers(0, 6), min_size=2, max_size=5), unit=st.integers(-30, 30))
@example(decades=[0, 2, 6], unit=0)
@example(decades=[0, 0, 0, 3, 5, 6], unit=-9)
@example(decades=[6, 6, 6, 0], unit=9)
def test_amounts_at_any_scale(name, decades, unit):
    amounts, (group, X) = 10.0 ** (np.array(decades) + unit), in_groups(len(decades))
    y = amounts[group] * np.random.default_rng(1).uniform(0.99, 1.01, len(group))
    # Trees also fit the largest group's noise, and a twentieth of that may rub off on the others.
    for n_columns, rubbed_off in ((1, 0), (2, amounts.max() * 0.006 / 20)):
        model = CPU.train(X[:, :n_columns], y, n_estimators=100, max_depth=4, **OF_AMOUNTS[name])
        medians = group_medians(model.predict(X[:, :n_columns]), group)
        assert medians == pytest.approx(amounts.tolist(), rel=0.05, abs=rubbed_off)


@pytest.mark.parametrize(
    ("name", "rounds"), [("l1", 100), ("quantile", 100), ("huber", 100), ("huber", None)]
)
def test_groups_far_beyond_the_noise_on_one_side(name, rounds):
    means, (group, X) = np.array([0, 0, 0, 0, 0, 1e3, 5e4, 1e7]), in_groups(8, 100)
    y = means[group] + np.random.default_rng(1).normal(size=len(group))
    model = CPU.train(X[:, :1], y, n_estimators=rounds, **OF_AMOUNTS[name])
    assert model.predict(X[:8, :1]) == pytest.approx(means, rel=0.01, abs=1.5)


@pytest.mark.parametrize("booster", ["gbtree", "rf"])
@pytest.mark.parametrize("others", [0.0005, 0.02, 0.999])
def test_a_probability_far_from_the_others(booster, others):
    is_in = np.arange(60_000) % 100 == 0
    y = np.random.default_rng(0).random(len(is_in)) < np.where(is_in, 0.28, others)
    model = CPU.train(
        is_in[:, None] * 1.0, y, objective="logistic", n_estimators=30, booster=booster
    )
    assert model.predict([[1.0]]) == pytest.approx(y[is_in].mean(), abs=0.015)


def own_logistic(scores, labels):
    return expit(scores) - labels, expit(scores) * expit(-scores)


class TestForest:
    SHARES = np.array([[0.97, 0.02, 0.01]] * 9 + [[0.1, 0.2, 0.7]])

    @pytest.mark.parametrize("algorithm", ["newton", "friedman"])
    @pytest.mark.parametrize("offsets", [False, True])
    def test_the_shares_of_many_classes(self, algorithm, offsets):
        group, X = in_groups(10, 1000)
        draws = np.random.default_rng(1).random((len(group), 1))
        y = (draws > self.SHARES.cumsum(axis=1)[group]).sum(axis=1)
        data = gg.Dataset(X[:, :1], y, base_margin=np.zeros(len(y)) if offsets else None)
        params = {"objective": "softmax", "booster": "rf", "n_estimators": 10}
        model = gg.train(params | {"algorithm": algorithm} | CPU.params, data)
        wanted = np.bincount(y[group == 9]) / 1000
        assert model.predict([[9]], base_margin=0)[0] == pytest.approx(wanted, abs=0.02)

    @pytest.mark.parametrize("name", OF_AMOUNTS)
    def test_amounts(self, name):
        amounts, (group, X) = np.array([2, 100, 1e5]), in_groups(3, 1000)
        params = OF_AMOUNTS[name] | {"booster": "rf", "n_estimators": 5}
        model = CPU.train(X[:, :1], amounts[group], **params)
        assert model.predict(X[:3, :1]) == pytest.approx(amounts, rel=0.05)

    def test_a_hazard_ratio(self):
        is_in = np.arange(4000) % 20 == 0
        times = np.random.default_rng(0).exponential(np.where(is_in, 1 / 5, 1))
        data = gg.Dataset(is_in[:, None] * 1.0, np.minimum(times, 0.1), event=times < 0.1)
        forest, boosted = (
            gg.train({"objective": "cox", "n_estimators": 40, "booster": booster}, data)
            for booster in ("rf", "gbtree")
        )
        ratios = [np.divide(*model.predict([[1.0], [0.0]])) for model in (forest, boosted)]
        assert ratios[0] == pytest.approx(ratios[1], rel=0.1)

    def test_an_objective_of_ones_own(self):
        is_in = np.arange(4000) % 4 == 0
        y = np.random.default_rng(0).random(4000) < np.where(is_in, 0.28, 0.02)
        model = gg.GBDTClassifier(
            objective=own_logistic, booster="rf", n_estimators=5, device="cpu"
        )
        shares = model.fit(is_in[:, None] * 1.0, y).predict_proba([[0.0], [1.0]])[:, 1]
        assert shares == pytest.approx([y[~is_in].mean(), y[is_in].mean()], abs=0.01)

    @pytest.mark.parametrize("objective", ["logistic", "softmax", "gamma", "aft"])
    def test_it_is_the_same_everywhere(self, fast, spec, objective):
        X = tables.features(300, 4)
        y = (
            tables.labels(X, objective)
            if objective in tables.OBJECTIVES
            else np.exp(tables.labels(X))
        )
        params = {"objective": objective, "booster": "rf", "n_estimators": 2, "max_depth": 3}
        tables.assert_same_model(fast.train(X, y, **params), spec.train(X, y, **params))
