"""`GBDTClassifier`."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score

from gbdt_gpu.api.model import Model, class_probabilities, ensemble_to_continue
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.classes import as_array, storable
from gbdt_gpu.data.targets.identifiers import class_numbers, encode_classes
from gbdt_gpu.data.targets.numeric import as_numbers, refuse_first_row
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.estimators.base import GBDTEstimator, read_eval_sets, require_y
from gbdt_gpu.training.checkpointing import CheckpointFile
from gbdt_gpu.training.classes import for_classes
from gbdt_gpu.training.continuing import with_inherited
from gbdt_gpu.training.fit import fit


def has_several_labels(y: Any) -> bool:
    shape = getattr(y, "shape", None) or np.asarray(y, object).shape
    if len(shape) == 2 and shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected; it is read as one"
        warnings.warn(message, DataConversionWarning, stacklevel=3)
    return len(shape) == 2 and shape[1] > 1


def _read_indicators(X: Any, y: Any, **arguments: Any) -> RawData:
    labels = as_numbers(y.toarray() if hasattr(y, "toarray") else y, "y")
    rule = "with several columns, y must hold only 0 and 1"
    refuse_first_row(((labels != 0) & (labels != 1)).T, np.atleast_2d(labels.T), rule)
    return RawData.read(X, labels, **arguments)


def _read_classes(X: Any, y: Any, classes: tuple[Any, ...], **arguments: Any) -> RawData:
    return replace(RawData.read(X, class_numbers(y, classes), **arguments), classes=classes)


def _classes_and_indices(y: Any, init_model: Ensemble | None) -> tuple[np.ndarray, np.ndarray]:
    """The class labels, which are `init_model`'s if it has any, and each row's index."""
    if init_model is None or init_model.classes is None:
        return encode_classes(y)
    return as_array(init_model.classes), class_numbers(y, init_model.classes)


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
        init_model = ensemble_to_continue(init_model)
        params, classes = self.get_params(), None
        if has_several_labels(y):
            params = for_classes(with_inherited(params, init_model), classes=(0, 1))
            read: Callable[..., RawData] = _read_indicators
            data = read(X, y, weight=sample_weight, base_margin=base_margin)
        else:
            classes, indices = _classes_and_indices(y, init_model)
            read = partial(_read_classes, classes=tuple(map(storable, classes)))
            data = RawData.read(X, indices, sample_weight, base_margin=base_margin)
            data = replace(data, classes=tuple(map(storable, classes)))
        valid = read_eval_sets(
            eval_set, read, weight=sample_weight_eval_set, base_margin=base_margin_eval_set
        )
        result = fit(
            params,
            data,
            valid,
            init_model=init_model,
            checkpoint=CheckpointFile.wanted(checkpoint, checkpoint_every),
            callbacks=callbacks,
        )
        self.model_ = Model(result.ensemble)
        self.classes_ = np.arange(self.model_.n_outputs) if classes is None else classes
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
