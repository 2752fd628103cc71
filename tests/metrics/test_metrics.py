"""Each metric beside scikit-learn's, a peer's, or a loop; and the same in every place."""

from functools import partial

import numpy as np
import pytest
from scipy import integrate, special
from sklearn import metrics

import gbdt_gpu as gg
from gbdt_gpu.metrics import METRICS
from tests.conftest import Place
from tests.tasks import DISTRIBUTIONS, TASKS, fit

CPU = Place("cpu")


def by_rows(function, **settings):
    return lambda arrays, predicted: function(
        arrays["y"], predicted, sample_weight=arrays.get("weight"), **settings
    )


def by_queries(function):
    def mean(arrays, predicted):
        queries = [arrays["qid"] == query for query in np.unique(arrays["qid"])]
        weights = (
            [arrays["weight"][rows].mean() for rows in queries] if "weight" in arrays else None
        )
        y = arrays["y"]
        values = [function(y[rows], predicted[rows]) if y[rows].any() else 1 for rows in queries]
        return np.average(values, weights=weights)

    return mean


def ndcg(k):
    return by_queries(lambda y, predicted: metrics.ndcg_score([2**y - 1], [predicted], k=k))


def error(y, predicted, sample_weight):
    chosen = predicted.argmax(axis=1) if predicted.ndim == 2 else predicted > 0.5
    return 1 - metrics.accuracy_score(y, chosen, sample_weight=sample_weight)


def mean_of(terms):
    return lambda arrays, predicted: np.average(
        terms(arrays["y"], predicted), weights=arrays.get("weight")
    )


def three_pinballs(arrays, predicted):
    pairs = zip(TASKS["quantiles"].params["quantile_alpha"], predicted.T, strict=True)
    return np.mean(
        [by_rows(metrics.mean_pinball_loss, alpha=a)(arrays, column) for a, column in pairs]
    )


def cox_nloglik(arrays, hazards):
    times, weights = arrays["y"], arrays.get("weight", np.ones(len(hazards)))
    at_risk = (times >= times[:, None]) @ (weights * hazards)
    return np.average(np.log(at_risk / hazards), weights=weights * arrays["event"])


def concordance(arrays, risks):
    times, seen, weights = arrays["y"], arrays["event"], arrays.get("weight", np.ones(len(risks)))
    outlasts = (times > times[:, None]) | (times == times[:, None]) & ~seen
    pairs = outlasts * (seen * weights)[:, None] * weights
    return np.average((1 + np.sign(risks[:, None] - risks)) / 2, weights=pairs)


def aft_nloglik(name):
    return mean_of(
        lambda y, predicted: TASKS[f"aft, {name}"].loss(np.log(predicted)[:, None], y)[:, 0]
    )


def aucpr(y, predicted, sample_weight):
    """The precision, integrated along the straight lines between the points of the ROC curve."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    is_above = predicted >= np.unique(predicted)[::-1, None]
    hits, rows = (np.append(0, is_above @ part) for part in (weights * y, weights))
    means = [
        integrate.quad(
            lambda t, i=i: np.interp(t, [0, 1], hits[i:][:2]) / np.interp(t, [0, 1], rows[i:][:2]),
            0,
            1,
        )[0]
        for i in range(len(is_above))
    ]
    return np.average(means, weights=np.diff(hits))


CASES = [
    ("squared_error", "rmse", by_rows(metrics.root_mean_squared_error)),
    ("two targets", "mse", by_rows(metrics.mean_squared_error)),
    ("two targets", "mae", by_rows(metrics.mean_absolute_error)),
    ("l1", "pinball@0.3", by_rows(metrics.mean_pinball_loss, alpha=0.3)),
    ("quantiles", "pinball", three_pinballs),
    ("huber", "huber", mean_of(lambda y, predicted: special.huber(0.8, y - predicted))),
    ("poisson", "poisson_deviance", by_rows(metrics.mean_poisson_deviance)),
    ("gamma", "gamma_deviance", by_rows(metrics.mean_gamma_deviance)),
    ("gamma", "mape", by_rows(metrics.mean_absolute_percentage_error)),
    ("poisson", "rmsle", by_rows(metrics.root_mean_squared_log_error)),
    ("tweedie", "tweedie_deviance", by_rows(metrics.mean_tweedie_deviance, power=1.3)),
    ("poisson", "tweedie_deviance@1.7", by_rows(metrics.mean_tweedie_deviance, power=1.7)),
    ("logistic", "logloss", by_rows(metrics.log_loss)),
    ("logistic", "error", by_rows(error)),
    ("logistic", "auc", by_rows(metrics.roc_auc_score)),
    ("logistic", "average_precision", by_rows(metrics.average_precision_score)),
    ("logistic", "aucpr", by_rows(aucpr)),
    ("two labels", "auc", by_rows(metrics.roc_auc_score)),
    ("softmax", "mlogloss", by_rows(metrics.log_loss)),
    ("softmax", "merror", by_rows(error)),
    ("softmax", "auc", by_rows(metrics.roc_auc_score, multi_class="ovr")),
    ("lambdarank", "ndcg", ndcg(None)),
    ("lambdarank", "ndcg@5", ndcg(5)),
    (
        "pairwise",
        "map",
        by_queries(lambda y, predicted: metrics.average_precision_score(y > 0, predicted)),
    ),
    *((f"aft, {name}", "aft_nloglik", aft_nloglik(name)) for name in DISTRIBUTIONS),
    ("cox", "cox_nloglik", cox_nloglik),
    ("cox", "concordance", concordance),
]


def test_every_metric_has_a_case():
    assert {metric.split("@")[0] for _, metric, _ in CASES} == {measure.name for measure in METRICS}


@pytest.mark.parametrize(("name", "metric", "oracle"), CASES, ids=[f"{c[0]}-{c[1]}" for c in CASES])
def test_against_an_oracle_and_equal_to_numpy(fast, spec, name, metric, oracle):
    model = fit(spec, TASKS[name], TASKS[name].data(200))  # so small that many scores tie
    for weighted in (False, True):
        arrays = TASKS[name].arrays(530, weighted, seed=1)
        actual = model.evaluate(gg.Dataset(**arrays), metric, **fast.params)
        assert actual == model.evaluate(gg.Dataset(**arrays), metric, **spec.params)
        assert actual[metric] == pytest.approx(
            oracle(arrays, model.predict(arrays["X"])), rel=1e-10
        )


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
    arrays, scores = TASKS[name].arrays(400), np.random.default_rng(0).normal(size=400)
    if "qid" in arrays:
        arrays |= {"qid": np.sort(arrays["qid"]), "y": np.minimum(arrays["y"], 1)}
    y = np.where(arrays["event"], arrays["y"], -arrays["y"]) if name == "cox" else arrays["y"]
    labels = (
        {"label": y}
        if y.ndim == 1
        else {"label_lower_bound": y[:, 0], "label_upper_bound": y[:, 1]}
    )
    data = xgboost.DMatrix(arrays["X"], **labels, qid=arrays.get("qid"), base_margin=scores)
    report = xgboost.Booster({**settings, "eval_metric": metric}, [data]).eval(data)
    start = {"base_score": 0 if "qid" in arrays else 1, "n_estimators": 0}
    with_scores = gg.Dataset(**arrays, base_margin=scores)
    actual = fit(CPU, TASKS[name], with_scores, **start).evaluate(with_scores, metric)[metric]
    assert actual == pytest.approx(float(report.split(":")[-1]), rel=1e-5)


def test_concordance_takes_a_longer_predicted_time_for_a_lower_risk():
    arrays = TASKS["cox"].arrays(300, weighted=True)
    model = fit(CPU, TASKS["aft, normal"], gg.Dataset(**arrays))
    actual = model.evaluate(gg.Dataset(**arrays), "concordance")["concordance"]
    assert 0.7 < actual == pytest.approx(concordance(arrays, -model.predict(arrays["X"])))


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_weight_does_not_matter(unit):
    arrays, names = TASKS["logistic"].arrays(300, weighted=True), "logloss,auc,average_precision"
    model = fit(CPU, TASKS["logistic"], gg.Dataset(**arrays))
    actual = model.evaluate(gg.Dataset(**arrays | {"weight": arrays["weight"] * unit}), names)
    assert actual == pytest.approx(model.evaluate(gg.Dataset(**arrays), names), rel=1e-10)


def test_ndcg_takes_fractional_grades():
    arrays = TASKS["pairwise"].arrays(300)
    arrays["y"] *= 0.23
    model = fit(CPU, TASKS["lambdarank"], gg.Dataset(**arrays))
    actual = model.evaluate(gg.Dataset(**arrays))["ndcg"]
    assert actual == pytest.approx(ndcg(None)(arrays, model.predict(arrays["X"])), rel=1e-10)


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
    actual = classifier.model_.evaluate(gg.Dataset(X[some], y[some] + 1), "merror")["merror"]
    assert actual == pytest.approx(1 - classifier.score(X[some], y[some] + 1))


def test_a_users_own_metric(place):
    def mean_gap(labels, predictions, sample_weight):
        assert isinstance(labels, np.ndarray) != place.device.startswith("cuda")
        host = (a if isinstance(a, np.ndarray) else a.get() for a in (labels, predictions))
        return np.abs(np.subtract(*host)).mean()

    task, arrays = TASKS["logistic"], TASKS["logistic"].arrays(200, weighted=True)
    chosen_metrics = [metrics.roc_auc_score, gg.Metric(mean_gap, "gap", on_device=True), "auc"]
    directions = []
    model = fit(
        place,
        task,
        task.data(200),
        gg.Dataset(**arrays),
        eval_metric=chosen_metrics,
        callbacks=[lambda state: directions.append(state.higher_is_better)],
    )
    history = model.history["valid_0"]
    assert history["roc_auc_score"] == pytest.approx(history["auc"])
    assert history["gap"][-1] == np.abs(arrays["y"] - model.predict(arrays["X"])).mean()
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
