"""Each metric beside scikit-learn's, a peer's, or a loop; and the same in every place."""

from functools import partial

import numpy as np
import pytest
from scipy import special
from sklearn import metrics

import gbdt_gpu as gg
from gbdt_gpu.metrics import METRICS
from tests.conftest import Place
from tests.tasks import DISTRIBUTIONS, TASKS, fit

CPU = Place("cpu")


def by_rows(function, **settings):
    return lambda given, found: function(
        given["y"], found, sample_weight=given.get("weight"), **settings
    )


def by_queries(function):
    def mean(given, found):
        queries = [given["qid"] == query for query in np.unique(given["qid"])]
        weights = [given["weight"][own].mean() for own in queries] if "weight" in given else None
        y = given["y"]
        values = [function(y[own], found[own]) if y[own].any() else 1 for own in queries]
        return np.average(values, weights=weights)

    return mean


def ndcg(k):
    return by_queries(lambda y, found: metrics.ndcg_score([2**y - 1], [found], k=k))


def error(y, found, sample_weight):
    chosen = found.argmax(axis=1) if found.ndim == 2 else found > 0.5
    return 1 - metrics.accuracy_score(y, chosen, sample_weight=sample_weight)


def mean_of(terms):
    return lambda given, found: np.average(terms(given["y"], found), weights=given.get("weight"))


def three_pinballs(given, found):
    pairs = zip(TASKS["quantiles"].params["quantile_alpha"], found.T, strict=True)
    return np.mean([by_rows(metrics.mean_pinball_loss, alpha=a)(given, own) for a, own in pairs])


def cox_nloglik(given, hazards):
    times, weights = given["y"], given.get("weight", np.ones(len(hazards)))
    at_risk = (times >= times[:, None]) @ (weights * hazards)
    return np.average(np.log(at_risk / hazards), weights=weights * given["event"])


def concordance(given, risks):
    times, seen, weights = given["y"], given["event"], given.get("weight", np.ones(len(risks)))
    outlasts = (times > times[:, None]) | (times == times[:, None]) & ~seen
    pairs = outlasts * (seen * weights)[:, None] * weights
    return np.average((1 + np.sign(risks[:, None] - risks)) / 2, weights=pairs)


def aft_nloglik(name):
    return mean_of(lambda y, found: TASKS[f"aft, {name}"].loss(np.log(found)[:, None], y)[:, 0])


CASES = [
    ("squared_error", "rmse", by_rows(metrics.root_mean_squared_error)),
    ("two targets", "mse", by_rows(metrics.mean_squared_error)),
    ("two targets", "mae", by_rows(metrics.mean_absolute_error)),
    ("l1", "pinball@0.3", by_rows(metrics.mean_pinball_loss, alpha=0.3)),
    ("quantiles", "pinball", three_pinballs),
    ("huber", "huber", mean_of(lambda y, found: special.huber(0.8, y - found))),
    ("poisson", "poisson_deviance", by_rows(metrics.mean_poisson_deviance)),
    ("gamma", "gamma_deviance", by_rows(metrics.mean_gamma_deviance)),
    ("tweedie", "tweedie_deviance", by_rows(metrics.mean_tweedie_deviance, power=1.3)),
    ("poisson", "tweedie_deviance@1.7", by_rows(metrics.mean_tweedie_deviance, power=1.7)),
    ("logistic", "logloss", by_rows(metrics.log_loss)),
    ("logistic", "error", by_rows(error)),
    ("logistic", "auc", by_rows(metrics.roc_auc_score)),
    ("logistic", "average_precision", by_rows(metrics.average_precision_score)),
    ("two labels", "auc", by_rows(metrics.roc_auc_score)),
    ("softmax", "mlogloss", by_rows(metrics.log_loss)),
    ("softmax", "merror", by_rows(error)),
    ("softmax", "auc", by_rows(metrics.roc_auc_score, multi_class="ovr")),
    ("lambdarank", "ndcg", ndcg(None)),
    ("lambdarank", "ndcg@5", ndcg(5)),
    ("pairwise", "map", by_queries(lambda y, found: metrics.average_precision_score(y > 0, found))),
    *((f"aft, {name}", "aft_nloglik", aft_nloglik(name)) for name in DISTRIBUTIONS),
    ("cox", "cox_nloglik", cox_nloglik),
    ("cox", "concordance", concordance),
]


def test_every_metric_has_a_case():
    assert {metric.split("@")[0] for _, metric, _ in CASES} == {each.name for each in METRICS}


@pytest.mark.parametrize(("name", "metric", "oracle"), CASES, ids=[f"{c[0]}-{c[1]}" for c in CASES])
def test_against_an_oracle_and_equal_to_numpy(fast, spec, name, metric, oracle):
    model = fit(spec, TASKS[name], TASKS[name].data(200))  # so small that many scores tie
    for weighted in (False, True):
        given = TASKS[name].arrays(530, weighted, seed=1)
        found = model.evaluate(gg.Dataset(**given), metric, **fast.params)
        assert found == model.evaluate(gg.Dataset(**given), metric, **spec.params)
        assert found[metric] == pytest.approx(oracle(given, model.predict(given["X"])), rel=1e-10)


@pytest.mark.parametrize(
    ("name", "metric", "settings"),
    [
        ("pairwise", "map@5", {"objective": "rank:pairwise"}),
        ("pairwise", "ndcg@5", {"objective": "rank:pairwise"}),
        ("cox", "cox-nloglik", {"objective": "survival:cox"}),
        (
            "aft, logistic",
            "aft-nloglik",
            TASKS["aft, logistic"].params | {"objective": "survival:aft"},
        ),
    ],
)
def test_against_xgboost_on_given_scores(name, metric, settings):
    xgboost = pytest.importorskip("xgboost", minversion="3.1")
    given, scores = TASKS[name].arrays(400), np.random.default_rng(0).normal(size=400)
    if "qid" in given:
        given |= {"qid": np.sort(given["qid"]), "y": np.minimum(given["y"], 1)}
    y = np.where(given["event"], given["y"], -given["y"]) if name == "cox" else given["y"]
    labels = (
        {"label": y}
        if y.ndim == 1
        else {"label_lower_bound": y[:, 0], "label_upper_bound": y[:, 1]}
    )
    data = xgboost.DMatrix(given["X"], **labels, qid=given.get("qid"), base_margin=scores)
    report = xgboost.Booster({**settings, "eval_metric": metric}, [data]).eval(data)
    start = {"base_score": 0 if "qid" in given else 1, "n_estimators": 0}
    own = gg.Dataset(**given, base_margin=scores)
    found = fit(CPU, TASKS[name], own, **start).evaluate(own, metric)[metric]
    assert found == pytest.approx(float(report.split(":")[-1]), rel=1e-5)


def test_concordance_takes_a_longer_predicted_time_for_a_lower_risk():
    given = TASKS["cox"].arrays(300, weighted=True)
    model = fit(CPU, TASKS["aft, normal"], gg.Dataset(**given))
    found = model.evaluate(gg.Dataset(**given), "concordance")["concordance"]
    assert 0.7 < found == pytest.approx(concordance(given, -model.predict(given["X"])))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_weight_does_not_matter(unit):
    given, names = TASKS["logistic"].arrays(300, weighted=True), "logloss,auc,average_precision"
    model = fit(CPU, TASKS["logistic"], gg.Dataset(**given))
    found = model.evaluate(gg.Dataset(**given | {"weight": given["weight"] * unit}), names)
    assert found == pytest.approx(model.evaluate(gg.Dataset(**given), names), rel=1e-10)


def test_ndcg_takes_fractional_grades():
    given = TASKS["pairwise"].arrays(300)
    given["y"] *= 0.23
    model = fit(CPU, TASKS["lambdarank"], gg.Dataset(**given))
    found = model.evaluate(gg.Dataset(**given))["ndcg"]
    assert found == pytest.approx(ndcg(None)(given, model.predict(given["X"])), rel=1e-10)


def test_a_functions_direction_is_not_guessed_and_its_arguments_go_by_name():
    def bias(preds, labels):
        return np.mean(preds) - np.mean(labels)

    task, data = TASKS["squared_error"], gg.Dataset([[0], [1]], [5, 5])
    model = fit(CPU, task, data, n_estimators=0, base_score=7)
    assert model.evaluate(data, bias) == {"bias": 2}
    with pytest.raises(ValueError, match="which way metric 'bias' is better"):
        fit(CPU, task, data, data, eval_metric=bias, early_stopping_rounds=2)


def test_a_classifiers_model_is_scored_by_its_own_labels():
    X, y = TASKS["softmax"].arrays(200).values()
    classifier, some = gg.GBDTClassifier(n_estimators=3).fit(X, y + 1), y < 2
    found = classifier.model_.evaluate(gg.Dataset(X[some], y[some] + 1), "merror")["merror"]
    assert found == pytest.approx(1 - classifier.score(X[some], y[some] + 1))


def test_a_users_own_metric(place):
    def mean_gap(labels, predictions, sample_weight):
        assert isinstance(labels, np.ndarray) != place.device.startswith("cuda")
        host = (a if isinstance(a, np.ndarray) else a.get() for a in (labels, predictions))
        return np.abs(np.subtract(*host)).mean()

    task, given = TASKS["logistic"], TASKS["logistic"].arrays(200, weighted=True)
    own = [metrics.roc_auc_score, gg.Metric(mean_gap, "gap", on_device=True), "auc"]
    directions = []
    model = fit(
        place,
        task,
        task.data(200),
        gg.Dataset(**given),
        eval_metric=own,
        callbacks=[lambda state: directions.append(state.higher_is_better)],
    )
    history = model.history["valid_0"]
    assert history["roc_auc_score"] == pytest.approx(history["auc"])
    assert history["gap"][-1] == np.abs(given["y"] - model.predict(given["X"])).mean()
    assert directions[0] == {"roc_auc_score": True, "gap": None, "auc": True}


@pytest.mark.parametrize(
    ("name", "metric", "y", "message"),
    [
        ("logistic", "aucc", [0, 1], "did you mean 'auc'"),
        ("logistic", "auc", [1, 1], "both positive and negative"),
        ("logistic", "logloss", [0, 2], "'logloss' .* row 1 has 2"),
        ("logistic", "auc@3", [0, 1], "takes nothing after"),
        ("logistic", "ndcg@0.5", [0, 1], "whole number"),
        ("logistic", "ndcg", [0, 1], "pass qid"),
        ("logistic", ["auc", "auc"], [0, 1], "two metrics"),
        ("logistic", partial(np.subtract), [0, 1], "must return one number"),
        ("squared_error", "logloss", [0, 1], "does not suit objective 'squared_error'"),
        ("squared_error", "gamma_deviance", [1, 0], "'gamma_deviance' .* row 1 has 0"),
        ("softmax", "mlogloss", [0, 3], "0 to 2, but row 1 has 3"),
        ("two targets", "rmse", [0, 1], "1 column.* 2 output"),
    ],
)
def test_what_cannot_be_scored_is_refused(name, metric, y, message):
    model = fit(CPU, TASKS[name], TASKS[name].data(50))
    with pytest.raises((ValueError, TypeError), match=message):
        model.evaluate(gg.Dataset(np.zeros((2, 4)), y), metric)
