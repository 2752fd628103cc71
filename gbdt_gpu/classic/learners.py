"""From a learner's name, or a model's file, to its estimator."""

from gbdt_gpu.api import model
from gbdt_gpu.classic.adaboost import AdaBoostClassifier
from gbdt_gpu.classic.base import ClassicEstimator, as_estimator
from gbdt_gpu.classic.c45 import C45Classifier
from gbdt_gpu.classic.cart import CARTClassifier, CARTRegressor
from gbdt_gpu.classic.params import c45_defaults
from gbdt_gpu.ensemble.classic import ADABOOST, C45, CART
from gbdt_gpu.files import PathLike

_CLASSIFIERS = {C45: C45Classifier, CART: CARTClassifier, ADABOOST: AdaBoostClassifier}


def estimator_type(learner: str, classifies: bool) -> type[ClassicEstimator]:
    return _CLASSIFIERS[learner] if classifies else CARTRegressor


def load(path: PathLike) -> ClassicEstimator:
    """Read a classic estimator from the file that its `save` wrote.

    Parameters
    ----------
    path : str or os.PathLike
        The model file. A booster's is refused: open that with `gbdt_gpu.load`.

    Returns
    -------
    C45Classifier, CARTClassifier, CARTRegressor or AdaBoostClassifier
        The fitted estimator, with the parameters that it was fitted with.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> import os, tempfile
    >>> tree = gg.classic.CARTClassifier().fit([[1], [2]], ["a", "b"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tree.save(os.path.join(folder, "tree.json"))
    ...     loaded = gg.classic.load(os.path.join(folder, "tree.json"))
    >>> loaded.predict([[0], [3]]).tolist()
    ['a', 'b']
    """
    loaded = model.load(path)
    if loaded.learner not in _CLASSIFIERS:
        raise ValueError(f"{path} holds a booster; open it with gbdt_gpu.load")
    estimator = as_estimator(estimator_type(loaded.learner, loaded.classes is not None), loaded)
    if isinstance(estimator, C45Classifier):
        # The model records the defaults as values, but in another fit they must follow `prune`.
        for name, default in c45_defaults(estimator.prune, estimator.criterion).items():
            if getattr(estimator, name) == default:
                setattr(estimator, name, None)
    return estimator  # type: ignore[no-any-return]
