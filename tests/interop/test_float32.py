"""An export to XGBoost is refused where float32 would change its scores, and only there."""

import numpy as np
import pandas as pd
import pytest

import gbdt_gpu as gg
from tests.interop.served import SMALL, XGBoost, train

RANDOM = np.random.default_rng(0)
UNIFORM, NORMAL, STEPS = RANDOM.random(600), RANDOM.normal(size=600), np.arange(600)
NOW = 1.7e9


def model_of(values):
    frame = pd.DataFrame({"plain": NORMAL, "fine": np.resize(values, 600)})
    ranks = frame.fine.rank(method="dense")
    return train(frame, np.sin(30 * ranks / ranks.max()) + NORMAL / 9, max_depth=5), frame


@pytest.mark.parametrize(
    "values",
    [
        [2e7, 2e7 + 1],
        [NOW, NOW + 2],
        [0, 1, 1 + 1e-9, 1 + 2e-9, 5],
        [0, 1e-60],
        [1e50, 1e60],
        2**24 + STEPS,
        NOW + 60 * STEPS,
        NOW + UNIFORM * 86_400,
        np.rint(NOW + UNIFORM * 3e7),
        1e4 + UNIFORM,
        pd.Timestamp("2024-01-01") + pd.to_timedelta(STEPS, "s"),
        pd.Timestamp("2024-01-01") + pd.to_timedelta([1, 2], "ms"),
    ],
    ids=lambda values: str(values[1]),
)
def test_values_that_merge_are_refused(values, tmp_path):
    with pytest.raises(ValueError, match=r"float32.* in column 'fine'; export to LightGBM"):
        XGBoost(model_of(values)[0], tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    "values",
    [
        UNIFORM,
        170 + 10 * UNIFORM,
        1e9 * RANDOM.normal(size=600),
        np.rint(RANDOM.lognormal(18, 1.5, 600)),
        np.round(40.7 + UNIFORM / 20, 4),
        np.float32(NOW + UNIFORM * 1e6),
        UNIFORM * 86_400,
        3600 * (NOW // 3600 + STEPS),
        NOW + 17 + 3600 * STEPS,
    ],
    ids=lambda values: str(values[1]),
)
def test_values_that_stay_apart_are_exported(values, tmp_path):
    model, frame = model_of(values)
    XGBoost(model, tmp_path).check(model, frame)


def test_two_fits_with_nearly_the_same_threshold_are_exported(tmp_path):
    rows = STEPS[:, None] % 9 + np.pi
    model = gg.train(SMALL, gg.Dataset(rows + 1e-9, STEPS % 9), init_model=train(rows, STEPS % 9))
    XGBoost(model, tmp_path).check(model, rows)


@pytest.mark.parametrize("unit", [1e60, 1e-60])
@pytest.mark.parametrize("objective", ["squared_error", "gamma"])
def test_scores_beyond_float32_are_refused(unit, objective, tmp_path):
    with pytest.raises(ValueError, match="train on y in other units"):
        XGBoost(train(NORMAL[:, None], np.exp(NORMAL) * unit, objective=objective), tmp_path)


def test_scores_that_merge_are_refused(tmp_path):
    with pytest.raises(ValueError, match="subtract a constant from y"):
        XGBoost(train(NORMAL[:, None], NOW + NORMAL), tmp_path)
