import re

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import gbdt_gpu as gg
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.plot import separation
from gbdt_gpu.plot.evidence import Evidence

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 1))
Y = X[:, 0] + RANDOM.normal(size=300)
WEIGHTS = RANDOM.exponential(size=300)
THIRDS = np.digitize(Y, [-0.5, 0.5])


def drawn(draw, separations):
    draw(ax := Figure().add_subplot(), separations)
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def headings(report):
    return re.findall("<h2>(.*?)<", report.html)


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("y", "positives"),
    [
        (THIRDS == 2, {"True": THIRDS == 2}),
        (THIRDS, {str(k): np.equal(THIRDS, k) for k in range(3)}),
        (np.c_[Y > 0, Y < -1] * 1, {"0": Y > 0, "1": Y < -1}),
    ],
    ids=["two classes", "three classes", "two labels"],
)
def test_the_curves_are_scikit_learns(y, positives, weights):
    """So few leaves give many ties."""
    model = gg.GBDTClassifier(n_estimators=2, max_depth=3).fit(X, y).model_
    predictions = model.predict(X)
    found = separation.separations_of(model, predictions, Targets.read(300, y, weights))
    roc, precision_recall = (
        drawn(draw, found) for draw in (separation.draw_roc, separation.draw_precision_recall)
    )
    assert list(found) == list(positives)
    for output, (name, truth) in enumerate(positives.items()):
        rows = {"y_true": truth, "y_score": predictions.reshape(300, -1)[:, output]}
        rows["sample_weight"] = weights
        *rates, _ = metrics.roc_curve(**rows, drop_intermediate=False)
        assert pytest.approx(np.array(rates)) == roc.lines[output].get_xydata().T
        precision, recall, _ = metrics.precision_recall_curve(**rows)
        curve = precision_recall.lines[output].get_xydata()[::-1]
        assert curve == pytest.approx(np.c_[recall, precision])
        assert legend(roc)[output] == f"{name}: {metrics.roc_auc_score(**rows):.3f}"
        average = metrics.average_precision_score(**rows)
        assert legend(precision_recall)[output] == f"{name}: {average:.3f}"


def test_lift_is_the_rate_in_the_top_rows_over_that_in_all():
    scores, labels = np.array([0.9, 0.5, 0.5, 0.1]), np.array([1, 1, 0, 0])
    curves = {"yes": separation.Separation.of(scores, labels, np.array([10, 10, 30, 50]))}
    ax = drawn(separation.draw_lift, curves)
    lift = dict(ax.lines[0].get_xydata())
    # The top 30 are the first row, and half of each of the two that tie: 15 positives.
    assert [lift[0.1], lift[0.3], lift[0.5], lift[1]] == pytest.approx([5, 2.5, 2, 1])
    assert legend(ax) == ["yes: 5.000"]


def test_only_the_commonest_classes_that_the_rows_have_are_drawn():
    y = np.arange(300) % 12
    model = gg.GBDTClassifier(n_estimators=1, max_depth=1).fit(X, y).model_
    for labels, expected in (
        (np.r_[0, 1, y[y > 1]], range(2, 12)),
        (y[y < 2], range(2)),
        (y[y == 5], ()),
    ):
        targets, chances = Targets.read(len(labels), labels), model.predict(X[: len(labels)])
        assert list(separation.separations_of(model, chances, targets)) == list(map(str, expected))


def test_a_report_of_classes_has_their_metrics_and_curves(tmp_path):
    y = np.where(Y > 0, "так", "no")
    classifier = gg.GBDTClassifier(n_estimators=2).fit(X, y)
    report = gg.plot.report(classifier, X, y, WEIGHTS, title="<i>")
    auc = metrics.roc_auc_score(y, classifier.predict_proba(X)[:, 1], sample_weight=WEIGHTS)
    assert report.metrics["auc"] == pytest.approx(auc)
    assert headings(report)[:5] == ["Metrics", "ROC", "Precision-recall", "Lift", "Calibration"]
    assert "<i>" not in report.html + report._repr_html_()
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == report.html


def test_a_datasets_labels_become_the_models_classes():
    y = np.where(Y > 0, 7, 2)
    model = gg.GBDTClassifier(n_estimators=1).fit(X, y).model_
    evidence = Evidence.labelled(model, gg.Dataset(X, y).training_data)
    assert np.array_equal(evidence.targets.labels[0], y == 7)


def test_a_report_of_numbers_has_residuals_with_the_offsets():
    model = gg.train({"n_estimators": 1}, data := gg.Dataset(X, Y, base_margin=WEIGHTS))
    report = gg.plot.report(model, data)
    errors = Y - model.predict(X, base_margin=WEIGHTS)
    assert report.metrics["mae"] == pytest.approx(np.abs(errors).mean())
    assert headings(report)[:2] == ["Metrics", "Residuals"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y > 0}, "both the rows X and their labels y"),
        ({"X": X, "weight": WEIGHTS}, "both the rows X and their labels y"),
        ({"X": gg.Dataset(X, Y > 0), "y": Y > 0}, "has its own y"),
        ({"X": X, "y": THIRDS}, "the classes in training are"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_their_cause(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gg.plot.report(gg.GBDTClassifier(n_estimators=1).fit(X, Y > 0), **arguments)
