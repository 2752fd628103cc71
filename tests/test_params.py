import numpy as np
import pytest

from docs import parameters
from gbdt_gpu.params import Params, parse_params


def test_aliases_numpy_scalars_and_none():
    given = {
        "eta": np.float32(0.5),
        "min_data_in_leaf": np.int64(3),
        "seed": None,
        "device": "gpu:1",
    }
    assert parse_params(given) == Params(learning_rate=0.5, min_child_samples=3, device="cuda:1")


@pytest.mark.parametrize(
    ("error", "given", "message"),
    [
        (ValueError, {"max_dept": 3}, "did you mean 'max_depth'"),
        (ValueError, {"zzz": 3}, "the parameters are objective"),
        (ValueError, {"alpha": 1}, "ambiguous.*reg_alpha"),
        (ValueError, {"eta": 1, "learning_rate": 1}, "'eta' and 'learning_rate'"),
        (ValueError, {"learning_rate": 0}, "learning_rate must be .*above 0"),
        (ValueError, {"reg_lambda": -1}, "reg_lambda"),
        (ValueError, {"gamma": np.nan}, "gamma"),
        (ValueError, {"gamma": np.inf}, "gamma must be finite"),
        (ValueError, {"gamma": 10**400}, "gamma must be finite"),
        (ValueError, {"max_bin": 257}, "max_bin must be from"),
        (ValueError, {"n_estimators": -1}, "n_estimators"),
        (ValueError, {"device": "cuda:x"}, "device must be"),
        (TypeError, {"max_depth": 2.5}, "max_depth must be an integer"),
        (TypeError, {"max_depth": True}, "max_depth must be an integer"),
        (TypeError, {"eta": "0.1"}, "learning_rate must be a number"),
        (TypeError, [("eta", 1)], "must be a dict"),
    ],
)
def test_bad_parameters_are_named(error, given, message):
    with pytest.raises(error, match=message):
        parse_params(given)


def test_the_reference_page_is_current():
    with open(parameters.__file__.replace(".py", ".md")) as page:
        assert page.read() == parameters.page(), "run make docs"
