"""From a learner's name, or a model's file, to its estimator."""

from gbdt_gpu.api import model
from gbdt_gpu.classic.adaboost import AdaBoostClassifier
from gbdt_gpu.classic.base import ClassicEstimator
from gbdt_gpu.classic.c45 import C45Classifier
from gbdt_gpu.classic.cart import CARTClassifier, CARTRegressor
from gbdt_gpu.files import PathLike

_CLASSIFIERS = {each._learner: each for each in (C45Classifier, CARTClassifier, AdaBoostClassifier)}


def estimator_type(learner: str, classifies: bool) -> type[ClassicEstimator]:
    return _CLASSIFIERS[learner] if classifies else CARTRegressor


def load(path: PathLike) -> ClassicEstimator:
    """The fitted estimator whose model is in a file."""
    loaded = model.load(path)
    if loaded.learner not in _CLASSIFIERS:
        raise ValueError(f"{path} holds a booster; open it with gbdt_gpu.load")
    return estimator_type(loaded.learner, loaded.classes is not None)._around(loaded)
