"""The fit behind the files in stored/, which were written once and must always open."""

import datetime as dt
from pathlib import Path

import numpy as np
import pandas as pd

import gbdt_gpu as gg

FOLDER = Path(__file__).with_name("stored")
ROWS = np.arange(90)
X = pd.DataFrame(
    {
        "number": np.where(ROWS % 11, ROWS * 37 % 19 / 4, np.nan),
        "few": [f"f{row % 6}" for row in ROWS],
        "many": [f"m{row * 7 % 40}" for row in ROWS],
        "day": pd.to_datetime(ROWS * 13 % 50, unit="D"),
    }
)
Y = [dt.date(2020, 1, 1 + (row % 6 > 2) + (row * 13 % 50 > 30)) for row in ROWS.tolist()]
PARAMS = {
    "n_estimators": 5,
    "max_depth": 2,
    "booster": "dart",
    "rate_drop": 0.5,
    "algorithm": "friedman",
    "subsample": 0.8,
    "early_stopping_rounds": 3,
}


def fit(device, **arguments):
    estimator = gg.GBDTClassifier(**PARAMS, device=device)
    return estimator.fit(X, Y, eval_set=[(X[:20], Y[:20])], **arguments).model_
