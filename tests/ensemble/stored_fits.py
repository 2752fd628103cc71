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
# Shops of one row, two and twelve. The checkpoint statistics_1.json has three rounds of these.
_SHOPS = [(f"once{n}", 0.0) for n in range(24)] + [(f"twice{n}", 4.0) for n in range(12)] * 2
_SHOPS += [(f"busy{n}", 8.0 + n % 2 * 4) for n in range(4)] * 12
SHOPS = pd.DataFrame({"shop": [shop for shop, _ in _SHOPS], "till": [*"aaabbbb" * 14][:96]})
SALES = np.array([sales for _, sales in _SHOPS])
SHOP_PARAMS = {"n_estimators": 5, "learning_rate": 0.3, "max_depth": 3, "max_cat_pairs": 1}


def fit(device, **arguments):
    estimator = gg.GBDTClassifier(**PARAMS, device=device)
    return estimator.fit(X, Y, eval_set=[(X[:20], Y[:20])], **arguments).model_
