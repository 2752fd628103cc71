import numpy as np
import pytest

from gbdt_gpu.data.targets.exact_sums import scale_exponent
from gbdt_gpu.objectives import find_objective
from tests import tables
from tests.backends.workspaces import leaf, read_gradients, read_rows, routes, workspace


def gradients(backend, objective, n_rows, weighted):
    X = tables.features(n_rows, 1)
    n_outputs = 3 if objective == "softmax" else 1
    weights = tables.weights(n_rows) if weighted else None
    loss, base = find_objective(objective).loss, np.linspace(-0.3, 0.4, n_outputs)
    space, _ = workspace(backend, X, tables.labels(X, objective), weights, loss, base)
    # Spread the scores, from ordinary to saturated.
    random = np.random.default_rng(0)
    for size in (1, 1, 3, 40, 900):
        stumps = [
            (k, n_outputs + 2 * k, 0, random.permutation(256)[:128]) for k in range(n_outputs)
        ]
        table = routes(*stumps, *map(leaf, range(n_outputs, 3 * n_outputs)))
        values = random.standard_normal(len(table)) * size
        values[1::2] *= size < 10
        space.update_scores(table, values)
    bounds = space.measure_gradients()
    space.quantise_gradients(np.ldexp(1.0, scale_exponent(bounds["largest"], 30)))
    roots = [sorted(read_rows(space, k)) for k in range(n_outputs)]
    return bounds.tolist(), read_gradients(space).tolist(), roots


@pytest.mark.parametrize("objective", tables.OBJECTIVES)
@pytest.mark.parametrize("n_rows", [1, 33, 256, 513, 6200])
@pytest.mark.parametrize("weighted", [False, True])
def test_equal_to_numpy(fast, spec, objective, n_rows, weighted):
    case = objective, n_rows, weighted
    assert gradients(fast.backend, *case) == gradients(spec.backend, *case)


def test_rounding_is_half_to_even_and_a_hessian_is_at_least_one(place):
    values = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 2.4999, 2.0**30 - 0.5, -(2.0**30)])
    space, _ = workspace(place.backend, np.zeros((8, 1)), -values)
    assert space.measure_gradients().tolist() == [[(2.0**30, 8 * 1023 + 59, 8), (1.0, 8 * 1023, 8)]]
    space.quantise_gradients(np.array([[1.0, 0.25]]))
    quanta, ones = read_gradients(space)
    assert quanta[:, 0].tolist() == [0, 2, 2, 0, -2, 2, 2**30, -(2**30)]
    assert (quanta[:, 1] == 1).all()
    assert (ones == 1).all()


@pytest.mark.parametrize("label", [np.nan, np.inf])
def test_one_non_finite_gradient_shows_in_the_bound(place, label):
    y = np.ones(700)
    y[333] = label
    space, _ = workspace(place.backend, np.zeros((700, 1)), y)
    assert np.array_equal(space.measure_gradients()["largest"], [[label, 1.0]], equal_nan=True)
