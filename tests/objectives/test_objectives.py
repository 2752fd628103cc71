import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.records import Problem
from gbdt_gpu.backends.reference.gradients import derivatives
from gbdt_gpu.objectives import OBJECTIVES
from tests import tables


@pytest.mark.parametrize("objective", OBJECTIVES, ids=lambda each: each.name)
@pytest.mark.parametrize("weights", [None, tables.weights(500)], ids=["plain", "weighted"])
def test_the_gradient_vanishes_at_the_base_score(objective, weights):
    y = tables.labels(tables.features(500, 2), objective.name)
    base = objective.base_scores(y, weights, None)
    problem = Problem(objective.loss, y, weights, base, 0, 0, False)
    gradients = derivatives(problem, base[:, None].repeat(500, axis=1))[..., 0]
    assert np.abs(gradients.sum(axis=1)).max() < 1e-10


def test_a_class_without_rows_is_all_but_impossible(place):
    X = tables.features(30, 2)
    model = place.train(X, np.arange(30) % 2 * 2, objective="softmax", num_class=4, n_estimators=2)
    assert model.predict(X)[:, [1, 3]].max() < 1e-12
    assert (
        place.train(X, np.ones(30), objective="logistic", n_estimators=2).predict(X).min() > 0.999
    )


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"objective": "logistic"}, [0, 1, 2], "'logistic' .* row 2 has 2"),
        ({"objective": "binary"}, [1, -1, 1], "'logistic' .* row 1 has -1"),
        ({"objective": "softmax"}, [0, 1, 1.5], "'softmax' .* row 2 has 1.5"),
        ({"objective": "softmax"}, [0, 1, 1e9], "'softmax' .* row 2"),
        ({"objective": "softmax", "num_class": 2}, [0, 1, 2], "0 to 1, but row 2"),
        ({"num_class": 3}, [0, 1, 2], "num_class is only for"),
        ({"objective": "logistc"}, [0, 1, 1], "did you mean 'logistic'"),
    ],
)
def test_labels_outside_the_domain(params, y, message):
    with pytest.raises(ValueError, match=message):
        gg.train(params, gg.Dataset(np.zeros((3, 1)), y, [0, 1, 1]))
