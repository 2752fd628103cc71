"""`CARTClassifier` and `CARTRegressor`."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Bunch

from gbdt_gpu.classic.base import ClassicClassifier, SingleTree
from gbdt_gpu.classic.complexity import weakest_links
from gbdt_gpu.classic.fitting import start_growth
from gbdt_gpu.ensemble.classic import CART
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


class _CART(SingleTree):
    _learner = CART

    @handles_gpu_failures
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow the unpruned tree, and find the values of `ccp_alpha` at which it loses a subtree.

        Parameters
        ----------
        X : table
            The training rows: an array, a sparse matrix, or a frame, which may hold text, dates and
            missing values. Any table that `Dataset` takes will do.
        y : array-like of shape (n_rows,)
            Each row's class, or in a regression its number.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. Rows of weight 0 are left out.

        Returns
        -------
        sklearn.utils.Bunch
            `ccp_alphas`, rising from 0; and `impurities`, the leaves' total impurity at each.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTRegressor()
        >>> path = tree.cost_complexity_pruning_path([[1], [2], [3], [4]], [0, 0, 4, 8])
        >>> path.ccp_alphas.tolist()
        [0.0, 2.0, 9.0]
        """
        data, classes = self._read(X, y, sample_weight)
        tree, impurity = start_growth(CART, self, data, classes)[0].tree()
        _, alphas, gains = weakest_links(tree.nodes)
        impurities = np.cumsum(np.append(impurity / tree.nodes["hessian"][0], gains))
        return Bunch(ccp_alphas=np.append(0.0, alphas), impurities=impurities)


class CARTClassifier(ClassicClassifier, _CART):
    """A decision tree of binary splits, by Gini impurity or entropy.

    A number splits at a threshold, and a categorical column into two sets of categories. Missing
    values take the better side. The limits and the pruning are those of scikit-learn's trees.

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
    >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
    >>> tree.predict([[0], [9]]).tolist()
    ['a', 'c']
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        class_weight: Any = None,
        max_bin: int = 256,
        categorical_features: Any = None,
        random_state: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())


class CARTRegressor(RegressorMixin, _CART):
    """A regression tree of binary splits, by squared error.

    A number splits at a threshold, and a categorical column into two sets of categories. Missing
    values take the better side. The limits and the pruning are those of scikit-learn's trees.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    model_ : Model
        The fitted model, for export, explanation and plots.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> tree = gg.classic.CARTRegressor(max_depth=1).fit([[1], [2], [3], [4]], [0, 1, 8, 9])
    >>> tree.predict([[0], [9]]).tolist()
    [0.5, 8.5]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        max_bin: int = 256,
        categorical_features: Any = None,
        random_state: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> np.ndarray:
        """Predict the mean label of each row's leaf.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            The predictions.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTRegressor(max_depth=1).fit([[1], [2], [3], [4]], [0, 1, 8, 9])
        >>> tree.predict([[0], [9]]).tolist()
        [0.5, 8.5]
        """
        return self._predict(X)
