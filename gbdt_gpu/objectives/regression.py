"""Objectives for real-valued labels."""

import numpy as np

from gbdt_gpu.data.exact import exact_mean
from gbdt_gpu.formulas.losses import SQUARED_ERROR
from gbdt_gpu.objectives.base import Objective


class SquaredError(Objective):
    loss = SQUARED_ERROR
    aliases = ("reg:squarederror", "regression", "regression_l2", "l2", "mse", "mean_squared_error")

    def base_scores(
        self, labels: np.ndarray, weights: np.ndarray | None, num_class: int | None
    ) -> np.ndarray:
        return np.array([exact_mean(labels, weights)])
