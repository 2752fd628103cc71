"""What both translations promise."""

import copy
import subprocess
import sys

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.interop import params_from_lightgbm, params_from_xgboost
from gbdt_gpu.params.peers import lightgbm as lightgbm_names
from gbdt_gpu.params.peers import xgboost as xgboost_names


@pytest.fixture(params=[params_from_xgboost, params_from_lightgbm])
def translate(request):
    return request.param


def test_all_losses_come_in_one_warning_from_the_callers_line(translate):
    theirs = {"max_dept": 3, "max_cat_threshold": 7, "learning_rate": 0.2}
    with pytest.warns(UserWarning, match="did you mean 'max_depth'") as caught:
        assert translate(theirs)["learning_rate"] == 0.2
    assert [item.filename for item in caught] == [__file__]
    assert "max_cat_threshold=7: a split's set" in str(caught[0].message)
    with pytest.raises(ValueError, match="cannot be carried over") as error:
        translate(theirs, strict=True)
    assert str(error.value) == str(caught[0].message)


def test_the_input_is_neither_changed_nor_shared(translate):
    theirs = {"interaction_constraints": [[0, 1]], "monotone_constraints": [1, 0], "seed": None}
    before = copy.deepcopy(theirs)
    actual = translate(theirs, strict=True)
    actual["interaction_constraints"][0].clear()
    actual["monotone_constraints"].clear()
    assert theirs == before


def test_only_a_dict_is_taken(translate):
    with pytest.raises(TypeError, match="params must be a dict, got list"):
        translate([("eta", 0.1)])


def test_an_estimators_objective_function_carries_over(translate, table):
    def squared(y_true, y_pred):
        return y_pred - y_true, np.ones_like(y_true)

    params = translate({"objective": squared, "n_estimators": 2, "device": "cuda"}, strict=True)
    assert params["device"] == "cpu"
    data, on_numpy = gg.Dataset(table.X, table.y["real"]), {"device": "numpy"}
    built_in = on_numpy | {"objective": "squared_error", "base_score": 0}
    actual = (gg.train(params | p, data).predict(table.X, **on_numpy) for p in (on_numpy, built_in))
    np.testing.assert_allclose(*actual, atol=1e-9)
    with pytest.warns(UserWarning, match="num_class=3: GBDTClassifier finds it"):
        translate({"objective": squared, "num_class": 3})


@pytest.mark.parametrize(
    "function", [lambda preds, train_data: 0, lambda a, b: 0, lambda y_true, y_pred, weight: 0]
)
def test_other_objective_functions_are_refused(translate, function):
    with pytest.raises(ValueError, match=r"named like \(y_true, y_pred\)"):
        translate({"objective": function})


def test_the_peers_are_never_imported():
    code = (
        "import sys, gbdt_gpu as gg;"
        "gg.interop.params_from_xgboost({}), gg.interop.params_from_lightgbm({});"
        "print({'xgboost', 'lightgbm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.filterwarnings("ignore:these .* cannot be carried over")
@pytest.mark.parametrize(
    ("translate", "objective"),
    [
        *((params_from_xgboost, item) for item in xgboost_names.OBJECTIVES),
        *((params_from_lightgbm, item) for item in lightgbm_names.OBJECTIVES),
    ],
)
def test_every_objective_trains_and_is_scored(translate, objective, table):
    params = translate({"objective": objective, "n_estimators": 1, "max_depth": 1})
    kind = {"logistic": "binary", "softmax": "grades"}.get(params["objective"], "positive")
    data = gg.Dataset(
        table.X[:100], table.y[kind][:100].round() + (kind == "positive"), qid=table.qid[:100]
    )
    model = gg.train(params | {"device": "numpy"}, data, data)
    assert np.isfinite(list(model.history["valid_0"].values())).all()
