"""`GBDTClassifier`."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import class_probabilities, with_classes
from gbdt_gpu.api.training import for_classes, train
from gbdt_gpu.data.targets import encode_classes
from gbdt_gpu.estimators.base import GBDTEstimator


class GBDTClassifier(ClassifierMixin, GBDTEstimator):
    """Gradient-boosted trees for two or more classes, labelled by text, integers or booleans.

    The arguments are those of docs/parameters.md, and None stands for the default. The objective
    is logistic for two classes and softmax for more. After `fit`, `model_` is the `Model`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        classes, codes = encode_classes(y)
        params = for_classes(self.get_params(), len(classes))
        self.model_ = with_classes(train(params, Dataset(X, codes, sample_weight)), classes)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each of `classes_`."""
        return class_probabilities(self._predict(X))

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
