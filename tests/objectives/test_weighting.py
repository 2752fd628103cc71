"""Offsets, and weights by class."""

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place
from tests.tasks import TASKS, fit

CPU = Place("cpu")
X = tables.features(300, 4)
ROUNDED = np.round(X, 1)  # so that weights cannot move the bins


def test_exposure_gives_rates():
    random = np.random.default_rng(0)
    group, exposure = random.integers(0, 2, 20_000), random.uniform(0.1, 1, 20_000)
    exposure *= 1 + 4 * group
    claims = random.poisson(np.where(group, 0.2, 0.6) * exposure)
    data = gg.Dataset(group[:, None], claims, base_margin=np.log(exposure))
    model = fit(CPU, TASKS["poisson"], data, n_estimators=100)
    rates = np.bincount(group, claims) / np.bincount(group, exposure)
    assert model.predict([[0], [1]], base_margin=0) == pytest.approx(rates, rel=1e-4)
    assert model.predict([[0]], base_margin=np.log([3])) == pytest.approx(3 * rates[0], rel=1e-4)
    for without in (
        model.predict,
        model.contributions,
        lambda X: model.evaluate(gg.Dataset(X, [1])),
    ):
        with pytest.raises(ValueError, match=r"trained with a base_margin.*base_margin=0"):
            without([[0]])
    with pytest.raises(ValueError, match=r"'valid_0'.* need one too"):
        fit(CPU, TASKS["poisson"], data, gg.Dataset([[0]], [1]))


@pytest.mark.parametrize(
    ("objective", "class_weight"), [("logistic", {1: 4}), ("softmax", {0: 2, 2: 0})]
)
def test_class_weight_multiplies_the_weights(place, spec, objective, class_weight):
    y, weights = tables.labels(X, objective), tables.weights(300)
    params = {"objective": objective, "n_estimators": 2, "max_depth": 3}
    factors = np.array([class_weight.get(label, 1) for label in y])
    expected = spec.train(X, y, weights * factors, **params)
    tables.assert_same_model(
        place.train(X, y, weights, class_weight=class_weight, **params), expected
    )


def test_balanced_is_as_in_scikit_learn_and_labels_name_the_classes():
    y = np.array(["low", "mid", "high"])[tables.labels(X, "softmax").astype(int)]
    for class_weight in ("balanced", {"low": 1, "mid": 5, "high": 0.5}):
        weighted = gg.GBDTClassifier(n_estimators=3, class_weight=class_weight).fit(X, y)
        plain = gg.GBDTClassifier(n_estimators=3).fit(X, y, compute_sample_weight(class_weight, y))
        assert weighted.predict_proba(X) == pytest.approx(plain.predict_proba(X), abs=1e-7)
    with pytest.raises(ValueError, match="did you mean 'high'"):
        gg.GBDTClassifier(class_weight={"hihg": 2}).fit(X, y)


def test_scale_pos_weight_weighs_the_positive_rows():
    y, params = tables.labels(X, "logistic"), {"objective": "logistic", "n_estimators": 3}
    scaled = CPU.train(ROUNDED, y, scale_pos_weight=3, **params).predict(X)
    assert scaled == pytest.approx(CPU.train(ROUNDED, y, 1 + 2 * y, **params).predict(X))


def test_a_soft_label_is_a_positive_and_a_negative_row():
    shares = np.random.default_rng(0).random(300)
    params = {"objective": "logistic", "n_estimators": 3, "reg_lambda": 1, "min_child_weight": 1}
    both = np.vstack([ROUNDED, ROUNDED]), np.repeat([1, 0], 300), np.append(shares, 1 - shares)
    expected = CPU.train(*both, **params).predict(X)
    assert CPU.train(ROUNDED, shares, **params).predict(X) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["two targets", "l1, two targets", "two labels"])
def test_each_of_several_targets_gets_the_model_that_it_would_alone(name):
    arrays = TASKS[name].arrays(300, weighted=True)
    together = fit(CPU, TASKS[name], gg.Dataset(**arrays)).predict(X)
    for column, predicted in zip(arrays["y"].T, together.T, strict=True):
        alone = fit(CPU, TASKS[name], gg.Dataset(**arrays | {"y": column}))
        assert (alone.predict(X) == predicted).all()


@pytest.mark.parametrize(
    ("objective", "weighting", "factors"),
    [
        ("logistic", {"scale_pos_weight": 7}, [1, 7]),
        ("logistic", {"class_weight": {0: 2}, "scale_pos_weight": 7}, [2, 7]),
        ("softmax", {"class_weight": {0: 5, 2: 0.5}}, [5, 1, 0.5]),
    ],
)
def test_validation_takes_the_loss_that_is_fitted(place, objective, weighting, factors):
    y, weights = tables.labels(X, objective), tables.weights(300)
    data, valid = gg.Dataset(X[:200], y[:200]), gg.Dataset(X[200:], y[200:], weights[200:])
    params = {"objective": objective, "n_estimators": 2, "eval_metric": ["error", "logloss"]}
    model = gg.train(params | weighting | place.params, data, valid)
    as_fitted = weights[200:] * np.array(factors)[y[200:].astype(int)]
    wanted = log_loss(y[200:], model.predict(X[200:]), sample_weight=as_fitted)
    assert model.history["valid_0"]["logloss"][-1] == pytest.approx(wanted)
    assert model.history["valid_0"]["error"][-1] == model.evaluate(valid, "error")["error"]


@pytest.mark.parametrize("weighting", [{"class_weight": "balanced"}, {"scale_pos_weight": 25}])
def test_early_stopping_serves_a_rare_class(weighting):
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 3))
    y = random.random(20_000) < 1 / (1 + np.exp(4.5 - 1.5 * X[:, 0]))
    params = {
        "n_estimators": 200,
        "learning_rate": 0.3,
        "early_stopping_rounds": 10,
        "max_depth": 3,
    }
    model = gg.GBDTClassifier(**params, **weighting).fit(X[:10_000], y[:10_000])
    assert model.predict(X[10_000:])[y[10_000:]].mean() > 0.65


@pytest.mark.parametrize("kind", [gg.GBDTRegressor, gg.GBDTClassifier, gg.GBDTRanker])
def test_an_estimators_score_takes_the_offsets(kind):
    y = np.arange(300) % 2
    queries = {"qid": np.arange(300) // 10} if kind is gg.GBDTRanker else {}
    offsets = y * 1.0 if kind is gg.GBDTRegressor else 20.0 * y - 10
    estimator = kind(n_estimators=1).fit(X, y, base_margin=offsets, **queries)
    assert estimator.score(X, y, base_margin=offsets, **queries) == pytest.approx(1)
    with pytest.raises(ValueError, match="trained with a base_margin"):
        estimator.score(X, y, **queries)
