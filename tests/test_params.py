import numpy as np
import pytest

from docs import parameters
from gbdt_gpu.params import Params, parse_params


def test_aliases_numpy_scalars_and_none():
    user_params = {
        "eta": np.float32(0.5),
        "min_data_in_leaf": np.int64(3),
        "seed": None,
        "device": "gpu:1",
    }
    assert parse_params(user_params) == Params(
        learning_rate=0.5, min_child_samples=3, device="cuda:1"
    )


@pytest.mark.parametrize(
    ("error", "user_params", "message"),
    [
        (ValueError, {"max_dept": 3}, "did you mean 'max_depth'"),
        (ValueError, {"zzz": 3}, "^unknown parameter 'zzz'; help.* lists the parameters$"),
        (ValueError, {"alpha": 1}, "ambiguous.*reg_alpha"),
        (ValueError, {"eta": 1, "learning_rate": 2}, "'eta' and 'learning_rate'"),
        (ValueError, {"learning_rate": 0}, "learning_rate must be .*above 0"),
        (ValueError, {"reg_lambda": -1}, "reg_lambda"),
        (ValueError, {"gamma": np.nan}, "gamma"),
        (ValueError, {"gamma": np.inf}, "gamma must be finite"),
        (ValueError, {"gamma": 10**400}, "gamma must be finite"),
        (ValueError, {"max_bin": 4097}, "max_bin must be from"),
        (ValueError, {"n_estimators": -1}, "n_estimators"),
        (ValueError, {"device": "cuda:x"}, "device must be"),
        (ValueError, {"grow_policy": "wide"}, "one of depthwise, leafwise, symmetric"),
        (ValueError, {"subsample": 0}, "subsample must be above 0, at most 1"),
        (ValueError, {"max_leaves": 1}, "max_leaves"),
        (ValueError, {"top_rate": 0.3}, "no effect unless sampling is 'goss'"),
        (ValueError, {"sampling": "goss", "subsample": 0.5}, "takes no subsample"),
        (ValueError, {"sampling": "goss", "top_rate": 0.95}, "add up to at most 1"),
        (ValueError, {"grow_policy": "symmetric", "max_depth": 0}, "needs a max_depth"),
        (TypeError, {"max_depth": 2.5}, "max_depth must be an integer"),
        (TypeError, {"max_depth": True}, "max_depth must be an integer"),
        (TypeError, {"eta": "0.1"}, "learning_rate must be a number"),
        (TypeError, [("eta", 1)], "must be a dict"),
    ],
)
def test_bad_parameters_are_named(error, user_params, message):
    with pytest.raises(error, match=message):
        parse_params(user_params)


def test_defaults_that_follow_a_choice():
    assert parse_params({"num_leaves": 9}) == Params(
        grow_policy="leafwise", max_leaves=9, max_depth=0
    )
    assert parse_params({"grow_policy": "lossguide", "max_depth": 4}).max_leaves == 31
    assert parse_params({"boosting": "rf"}) == Params(
        booster="rf", learning_rate=1, subsample=0.632
    )


def test_the_reference_page_is_current():
    with open(parameters.__file__.replace(".py", ".md")) as page:
        assert page.read() == parameters.page(), "run make docs"
