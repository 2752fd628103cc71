"""`GBDTRegressor`."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.training import train
from gbdt_gpu.estimators.base import GBDTEstimator
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import parse_params


class GBDTRegressor(RegressorMixin, GBDTEstimator):
    """Gradient-boosted trees for a numeric target.

    The arguments are those of docs/parameters.md, and None stands for the default. After `fit`,
    `model_` is the `Model`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        params = self.get_params()
        if find_objective(parse_params(params).objective).loss.softmax:
            raise ValueError("objective 'softmax' is for classes; use GBDTClassifier")
        self.model_ = train(params, Dataset(X, y, sample_weight))
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._predict(X)
