"""A folder of real tables, and the loss on their held-out rows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench.tables import log_loss

# Each task's objective, in LightGBM's spelling and in XGBoost's.
OBJECTIVES = {
    "binary": ("binary", "binary:logistic"),
    "multiclass": ("multiclass", "multi:softprob"),
    "regression": ("regression", "reg:squarederror"),
    "count": ("poisson", "count:poisson"),
}


class Parts(NamedTuple):
    """The rows to fit on, and the new ones to score."""

    task: str
    X: pd.DataFrame
    y: np.ndarray
    new_X: pd.DataFrame
    new_y: np.ndarray
    # How the new rows differ, as `Dataset`'s argument `groups` or `time`.
    told: Mapping[str, np.ndarray] = {}

    @property
    def categorical(self) -> list[str]:
        return list(self.X.select_dtypes("category"))

    def objective(self, spelling: int) -> dict[str, Any]:
        count = int(max(self.y.max(), self.new_y.max())) + 1
        classes = {"num_class": count} if self.task == "multiclass" else {}
        return {"objective": OBJECTIVES[self.task][spelling], **classes}


def as_features(X: pd.DataFrame) -> pd.DataFrame:
    """With text as categories, which every library takes."""
    text = X.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"])
    return X.astype(dict.fromkeys(text, "category"))


def read_parts(folder: Path, name: str, task: str, split: str) -> Parts:
    """To fit on `train` and score `valid`, or to fit on both and score `test`."""
    table = pd.read_parquet(folder / f"{name}.parquet")
    X, y = as_features(table.drop(columns=["target", "split"])), table["target"].to_numpy()
    new = (table["split"] == split).to_numpy()
    known = ~new & (table["split"] != "test").to_numpy()
    return Parts(task, X[known], y[known], X[new], y[new])


def loss(task: str, y: np.ndarray, predictions: np.ndarray) -> float:
    """Mean squared error, Poisson deviance or log loss."""
    predictions = np.asarray(predictions, np.float64)
    if task == "regression":
        return float(np.mean((predictions - y) ** 2))
    if task == "count":
        return float(2 * np.mean(y * np.log(np.where(y > 0, y, 1) / predictions) - y + predictions))
    return log_loss(y, np.clip(predictions, 1e-15, 1 - 1e-7))
