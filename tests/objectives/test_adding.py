"""The code of a new objective is one file in gbdt_gpu/objectives/, and one line to register it."""

import sys
from unittest import mock

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu import objectives
from gbdt_gpu.backends.cpu.runtime.compiling import variant_of
from gbdt_gpu.formulas.losses import Loss, as_given, identity
from tests import tables

FILE = '''
"""Squared error on the scale of square roots."""

from gbdt_gpu.data.targets import domains
from gbdt_gpu.formulas.losses import Loss, as_given
from gbdt_gpu.formulas.primitives import formula
from gbdt_gpu.metrics import Kind, Measure, mean_of
from gbdt_gpu.objectives.base import Objective


@formula
def square(score):
    return score * score


@formula
def derivatives(score, label):
    return square(score) - label, 2.0 + label


@formula
def scaled_error(prediction, label, weight):
    return square(prediction - label) / (1.0 + label) * weight


class Root(Objective):
    name, aliases, metric = "root", ("square_root",), "scaled_error"
    loss = Loss("root", as_given, square)
    domain = staticmethod(domains.not_negative)
    measures = (Measure(metric, mean_of(scaled_error), (Kind.VALUES,), domain),)
    guess_is_best = True

    def derivatives(self, rows, scores):
        return self.apply_by_output(rows, derivatives, scores)
'''

X = tables.features(200, 3)
Y = np.abs(tables.labels(X))
PARAMS = {"objective": "square_root", "n_estimators": 3, "max_depth": 2, "min_child_weight": 0}


@pytest.fixture(scope="module", autouse=True)
def _added(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objectives")
    (folder / "root.py").write_text(FILE)
    with (
        mock.patch.object(objectives, "__path__", [*objectives.__path__, str(folder)]),
        mock.patch.object(objectives, "OBJECTIVES", [*objectives.OBJECTIVES]),
        mock.patch.dict(objectives.STORED),
        mock.patch.dict(objectives.BY_ALIAS),
    ):
        objectives.register("root:Root")
        yield
    del sys.modules[objectives.root.__name__], objectives.root


def trained(place, y=Y, **more):
    data = gg.Dataset(X, y)
    return gg.train(PARAMS | place.params | more, data, {"train": data})


def test_it_trains_scores_and_predicts_alike_everywhere(fast, spec):
    model, expected = trained(fast), trained(spec)
    tables.assert_same_model(model, expected)
    assert model.history == expected.history
    assert (model.predict(X, **fast.params) == expected.predict(X, **spec.params)).all()


def test_it_has_its_name_link_and_metric_after_a_file(spec, tmp_path):
    trained(spec).save(tmp_path / "model.json")
    model = gg.load(tmp_path / "model.json")
    predictions, curve = model.predict(X, **spec.params), model.history["train"]["scaled_error"]
    assert model.objective == "root"
    assert (predictions == model.predict(X, raw=True, **spec.params) ** 2).all()
    assert curve[0] > curve[-1] == pytest.approx(np.mean((predictions - Y) ** 2 / (1 + Y)))
    assert model.evaluate(gg.Dataset(X, Y), **spec.params) == {"scaled_error": curve[-1]}


def test_an_estimator_takes_it(spec):
    fitted = gg.GBDTRegressor(**PARAMS, **spec.params).fit(X, Y)
    tables.assert_same_model(fitted.model_, trained(spec))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"y": -Y}, "objective 'root' needs labels of 0 or more"),
        ({"objective": "roott"}, "cox, root; did you mean 'root'"),
        ({"base_score": 4}, "objective 'root' cannot start from base_score"),
        ({"objective": "l1", "eval_metric": "scaled_error"}, "unknown metric"),
    ],
)
def test_mistakes_are_named(spec, mistake, message):
    with pytest.raises(ValueError, match=message):
        trained(spec, **mistake)


@pytest.mark.parametrize("write", ["to_xgboost", "to_lightgbm", "to_onnx"])
def test_exports_refuse_a_link_that_they_lack(spec, tmp_path, write):
    with pytest.raises(ValueError, match="does not have the link of objective 'root'"):
        getattr(gg.interop, write)(trained(spec), tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_with_a_usual_link_it_is_exported(spec, tmp_path, monkeypatch):
    lightgbm = pytest.importorskip("lightgbm")
    monkeypatch.setattr(objectives.root.Root, "loss", Loss("root", as_given, identity))
    model = trained(spec)
    gg.interop.to_lightgbm(model, tmp_path / "model.txt")
    theirs = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(X)
    assert theirs == pytest.approx(model.predict(X, **spec.params))


def test_a_name_is_given_once():
    with pytest.raises(ValueError, match="'root' of another objective"):
        objectives.register("root:Root")


def test_compiled_code_is_not_reused_after_an_edit_to_a_callee(monkeypatch):
    before = variant_of(objectives.root.derivatives)
    monkeypatch.setattr(objectives.root, "square", lambda score: 2.0 * score)
    assert variant_of(objectives.root.derivatives) != before
