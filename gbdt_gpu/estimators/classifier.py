"""`GBDTClassifier`."""

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score

from gbdt_gpu.api.classes import classes_of, for_classes
from gbdt_gpu.api.continuing import as_model, continuing
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import class_probabilities
from gbdt_gpu.data.row_names import class_numbers
from gbdt_gpu.data.row_numbers import as_numbers, refuse_first_row
from gbdt_gpu.estimators.base import GBDTEstimator, datasets, require_y


def has_several_labels(y: Any) -> bool:
    shape = getattr(y, "shape", None) or np.asarray(y, object).shape
    if len(shape) == 2 and shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected; it is read as one"
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return len(shape) == 2 and shape[1] > 1


def _indicators(y: Any) -> Any:
    labels = as_numbers(y.toarray() if hasattr(y, "toarray") else y, "y")
    rule = "with several columns, y must hold only 0 and 1"
    refuse_first_row(((labels != 0) & (labels != 1)).T, np.atleast_2d(labels.T), rule)
    return labels


class GBDTClassifier(ClassifierMixin, GBDTEstimator):
    """Gradient-boosted trees for two or more classes, with labels of any type.

    The arguments are those of docs/parameters.md, and None stands for the default. The objective
    is logistic for two classes and softmax for more. Several columns of 0 and 1 in y are as many
    labels, each with its own probability. After `fit`, `model_` is the `Model`.
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        eval_set: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        callbacks: Any = None,
        init_model: Any = None,
        checkpoint: Any = None,
        checkpoint_every: int | None = None,
    ) -> Self:
        """`eval_set` is a list of (X, y) pairs. The rest is as in `Dataset` and `train`."""
        require_y(self, y)
        initial = as_model(init_model)
        params, several = continuing(self.get_params(), initial), has_several_labels(y)
        if several:
            classes, read, codes = np.arange(2), _indicators, _indicators(y)
        else:
            classes, codes = classes_of(y, initial)
            read = partial(class_numbers, classes=classes)
        data = Dataset(X, codes, sample_weight, base_margin=base_margin)
        valid = datasets(
            eval_set, read, weight=sample_weight_eval_set, base_margin=base_margin_eval_set
        )
        rest = callbacks, initial, (checkpoint, checkpoint_every), None if several else classes
        self._train(for_classes(params, classes), data, valid, *rest)
        self.classes_ = np.arange(self.model_.n_outputs) if several else classes
        return self

    def predict_proba(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None
    ) -> np.ndarray:
        """One column for each of `classes_`."""
        return class_probabilities(self._predict(X, base_margin, iteration_range))

    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None
    ) -> np.ndarray:
        shares = self.predict_proba(X, base_margin=base_margin, iteration_range=iteration_range)
        if self.model_.classes is None:
            return (shares > 0.5).astype(np.int64)
        return self.classes_[shares.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """The accuracy of `predict`."""
        predictions = self.predict(X, base_margin=base_margin)
        return float(accuracy_score(y, predictions, sample_weight=sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
