import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.calibration import calibration_curve

import gbdt_gpu as gg
from gbdt_gpu.plot.agreement import draw_agreement, draw_residual_sizes
from tests import tables

X = tables.features(400, 3)
Y = tables.labels(X)


def drawn(objective, y, params=None, **others):
    data, ax = gg.Dataset(X, y, **others), Figure().add_subplot()
    model = gg.train({"objective": objective, "n_estimators": 8, **(params or {})}, data)
    title = draw_agreement(ax, model, model.predict(X), data.training_data.targets)
    return title, ax, model.predict(X)


def test_calibration_is_scikit_learns():
    title, ax, said = drawn("logistic", Y > 0)
    seen, means = calibration_curve(Y > 0, said, n_bins=10, strategy="quantile")
    assert title == "Calibration"
    assert ax.lines[-1].get_xydata() == pytest.approx(np.stack([means, seen], axis=1))


@pytest.mark.parametrize("objective", ["logistic", "softmax", "squared_error"])
def test_a_weight_counts_as_so_many_rows(objective):
    y, counts = tables.labels(X, objective), np.arange(400) % 7 * (1 + 3 * (X[:, 0] > 0)) + 1
    model = gg.train({"objective": objective, "n_estimators": 8}, gg.Dataset(X, y))
    curves, bars = [], []
    for rows, weight in (np.arange(400), counts), (np.repeat(np.arange(400), counts), None):
        targets = gg.Dataset(X[rows], y[rows], weight).training_data.targets
        draw_agreement(ax := Figure().add_subplot(), model, model.predict(X[rows]), targets)
        curves.append(ax.lines[-1].get_xydata())
        if objective == "squared_error":
            draw_residual_sizes(ax, model.predict(X[rows]), targets)
            bars.append(ax.patches[0].get_data().values)
            assert bars[-1].sum() == pytest.approx(1)
            assert bars[-1] == pytest.approx(bars[0])
    assert curves[0] == pytest.approx(curves[1])


def test_residuals_of_several_targets():
    title, ax, said = drawn("squared_error", labels := np.stack([Y, -2 * Y], axis=1))
    assert title == "Residuals"
    assert sorted(ax.collections[0].get_offsets()[:, 1]) == sorted((labels - said).ravel())


@pytest.mark.parametrize("quantiles", [None, [0.2, 0.9]])
def test_coverage_of_quantiles_is_weighted(quantiles):
    weight = tables.weights(400)
    _, ax, said = drawn("quantile", Y, {"quantile_alpha": quantiles}, weight=weight)
    x, y = ax.lines[-1].get_data()
    assert x.tolist() == (quantiles or [0.5])
    assert y == pytest.approx(weight @ (Y[:, None] <= said.reshape(400, -1)) / weight.sum())


@pytest.mark.parametrize(
    ("objective", "y", "others", "sign"),
    [
        ("softmax", tables.labels(X, "softmax"), {}, 1),
        ("lambdarank", np.digitize(Y, [0, 1]), {"qid": np.arange(400) % 20}, 1),
        ("cox", np.exp(Y), {"event": np.arange(400) % 4 > 0}, 1),
        ("aft", np.exp(Y), {"event": np.arange(400) % 4 > 0}, -1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_outcomes_follow_the_predictions(objective, y, others, sign):
    outcomes = drawn(objective, y, **others)[1].lines[-1].get_ydata()
    assert sign * (outcomes[-1] - outcomes[0]) > 0.3
