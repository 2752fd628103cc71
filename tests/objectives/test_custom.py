"""The user's own objective."""

import pickle

import numpy as np
import pytest
from scipy.special import expit, softmax

import gbdt_gpu as gg
from tests import tables
from tests.backends.cuda.test_foreign import OnDevice
from tests.conftest import Place, require_gpu

CPU = Place("cpu")
X = tables.features(300, 4)
Y = tables.labels(X)
SMALL = {"n_estimators": 3, "max_depth": 3}


def on_host(array):
    return array if isinstance(array, np.ndarray) else array.get()


def squared(scores, labels):
    return on_host(scores) - on_host(labels), np.ones(scores.shape)


@pytest.mark.parametrize("y", [Y, np.stack([Y, Y**2], axis=1)], ids=["one", "two"])
def test_it_gives_the_trees_of_the_built_in_loss(place, spec, y):
    model = place.train(X, y, tables.weights(300), objective=squared, **SMALL)
    expected = spec.train(X, y, tables.weights(300), base_score=0, **SMALL)
    assert [t.tolist() for t in tables.trees(model)] == [t.tolist() for t in tables.trees(expected)]
    assert (pickle.loads(pickle.dumps(model)).predict(X) == expected.predict(X)).all()


def test_a_gpu_lends_its_own_arrays_and_takes_any_back(cuda, spec):
    def staying(scores, labels):
        assert hasattr(scores, "__cuda_array_interface__")
        assert hasattr(labels, "__cuda_array_interface__")
        gradients, hessians = map(np.ascontiguousarray, squared(scores, labels))
        return OnDevice(cuda, gradients), OnDevice(cuda, hessians.astype(np.float32))

    for y in (Y, np.stack([Y, -Y], axis=1)):
        expected = spec.train(X, y, objective=squared, **SMALL)
        tables.assert_same_model(cuda.train(X, y, objective=staying, **SMALL), expected)


@pytest.mark.gpu
def test_cupy_arithmetic_gives_numpys_model(spec):
    def plain(scores, labels):
        return scores - labels, scores * 0 + 1

    require_gpu()
    models = [place.train(X, Y, objective=plain, **SMALL) for place in (Place("cuda"), spec)]
    tables.assert_same_model(*models)


def test_a_function_may_write_over_what_it_is_given():
    def careless(scores, labels):
        scores -= labels
        labels[:] = 1
        return scores, labels

    models = [CPU.train(X, Y, objective=function, **SMALL) for function in (careless, squared)]
    tables.assert_same_model(*models)


@pytest.mark.parametrize(
    "function",
    [
        lambda y_true, y_pred: squared(y_pred, y_true),
        lambda target, f: squared(f, target),
        lambda t, pred: squared(pred, t),
        lambda y, p: squared(p, y),
        lambda y_pred, y: squared(y_pred, y),
        lambda a, b: squared(a, b),
    ],
)
def test_the_arguments_names_say_where_the_labels_go(function):
    tables.assert_same_model(*(CPU.train(X, Y, objective=f, **SMALL) for f in (function, squared)))


def test_names_that_could_mean_either_are_refused():
    with pytest.raises(ValueError, match=r"\(y, t\), either may be the labels"):
        CPU.train(X, Y, objective=lambda y, t: squared(y, t))


@pytest.mark.parametrize(
    ("function", "y"),
    [
        (lambda a, b: squared(b, a), Y),
        (lambda scores, labels: squared(labels, scores), Y * 1e9),
        (lambda a, b: (expit(on_host(b)) - on_host(a), np.ones(300)), Y > 0),
        (lambda a, b: (np.where(on_host(b) > on_host(a), 0.1, -0.9), np.ones(300)), Y + 100),
    ],
)
def test_swapped_arguments_are_noticed(place, function, y):
    with pytest.raises(ValueError, match=r"called with \(scores, labels\), and its gradients fall"):
        place.train(X, y, objective=function, **SMALL)


def test_losses_that_bend_or_overflow_are_not_taken_for_swapped():
    def cauchy(a, b):
        return (a - b) / (1 + (a - b) ** 2), 1 / (1 + (a - b) ** 2)

    def poisson(a, b):
        return np.exp(a) - b, np.exp(a) + b

    for function in (cauchy, poisson):
        assert CPU.train(X, 1000 + Y, objective=function, **SMALL).predict(X).min() > 0


def test_a_classifier_keeps_its_link():
    def binary(scores, labels):
        return expit(scores) - labels, expit(scores) * expit(-scores)

    def several(scores, labels):
        shares = softmax(scores, axis=1)
        return shares - (labels[:, None] == np.arange(3)), 2 * shares * (1 - shares)

    for function, y in ((binary, Y > 0), (several, tables.labels(X, "softmax"))):
        custom = gg.GBDTClassifier(objective=function, n_estimators=20, max_depth=3).fit(X, y)
        usual = gg.GBDTClassifier(n_estimators=20, max_depth=3).fit(X, y)
        assert np.abs(custom.predict_proba(X) - usual.predict_proba(X)).mean() < 0.05


def spoilt(value):
    return np.where(np.arange(300) == 17, value, 1.0)


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        ((spoilt(np.nan), spoilt(1)), ValueError, "gradients must be finite, but row 17 has nan"),
        ((spoilt(1), spoilt(np.inf)), ValueError, "hessians must be finite, but row 17 has inf"),
        ((np.ones(299), np.ones(300)), ValueError, r"gradients .* \(300,\), got \(299,\)"),
        ((np.ones(300), np.ones((300, 2))), ValueError, r"hessians .* got \(300, 2\)"),
        ((np.ones(300), 1.0), ValueError, r"hessians .* got \(\)"),
        (np.ones(300), TypeError, r"\(gradients, hessians\)"),
    ],
)
def test_bad_results_are_errors(place, result, error, message):
    with pytest.raises(error, match=message):
        place.train(X, Y, objective=lambda scores, labels: result)


def test_negative_and_zero_hessians_give_one_model_everywhere(place, spec):
    def bent(scores, labels):
        return squared(scores, labels)[0], np.arange(300) % 4 - 1.0

    models = [where.train(X, Y, objective=bent, **SMALL) for where in (place, spec)]
    tables.assert_same_model(*models)
    assert np.isfinite(models[0].predict(X)).all()


def test_validation_needs_a_metric():
    data = gg.Dataset(X, Y)
    with pytest.raises(ValueError, match="name one in eval_metric"):
        gg.train({"objective": squared}, data, data)
    model = gg.train({"objective": squared, "eval_metric": "rmse", **SMALL}, data, data)
    assert model.history["valid_0"]["rmse"][-1] == pytest.approx(
        np.sqrt(np.mean((model.predict(X) - Y) ** 2))
    )
