"""`C45Classifier`."""

from typing import Any

from gbdt_gpu.classic.base import ClassicClassifier, SingleTree
from gbdt_gpu.ensemble.classic import C45


class C45Classifier(ClassicClassifier, SingleTree):
    """Quinlan's C4.5 decision tree, pruned by its estimated errors.

    A number splits at a threshold, and a categorical column into a branch for each category.
    Missing values have a branch of their own, which categories that a node never saw take too.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    model_ : Model
        The fitted model, for export, explanation and plots.
    classes_ : numpy.ndarray
        The classes, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> import numpy as np
    >>> X = np.array([[1], [2], [8], [9], [np.nan], [np.nan]])
    >>> tree = gg.classic.C45Classifier().fit(X, ["low", "low", "high", "high", "gap", "gap"])
    >>> print(tree.to_text())
    x[0] <= 5: low (2 rows)
    x[0] > 5: high (2 rows)
    x[0] is missing: gap (2 rows)
    """

    _learner = C45
    prune: bool
    criterion: str

    def __init__(
        self,
        *,
        criterion: str = "gain_ratio",
        confidence: float = 0.25,
        prune: bool = True,
        min_cases: float | None = None,
        charge_thresholds: bool | None = None,
        max_depth: int | None = None,
        class_weight: Any = None,
        max_bin: int = 256,
        categorical_features: Any = None,
        random_state: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())
