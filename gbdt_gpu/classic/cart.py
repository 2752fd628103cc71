"""`CARTClassifier` and `CARTRegressor`."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Bunch

from gbdt_gpu.classic.base import ClassicClassifier, SingleTree
from gbdt_gpu.classic.complexity import weakest_links
from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.trees import Tree
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.classic import CART
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


class _CART(SingleTree):
    _learner = CART

    def _grow(self, growth: Growth, data: RawData) -> tuple[list[Tree], None, None]:
        tree, alpha = growth.tree()[0], growth.settings.ccp_alpha
        return (
            [tree.with_leaves(weakest_links(tree.nodes)[0] <= alpha) if alpha else tree],
            None,
            None,
        )

    @handles_gpu_failures
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which the tree loses a subtree, and its leaves' `impurities` then."""
        tree, impurity = self._start(*self._read(X, y, sample_weight))[0].tree()
        _, alphas, gains = weakest_links(tree.nodes)
        impurities = np.cumsum(np.append(impurity / tree.nodes["hessian"][0], gains))
        return Bunch(ccp_alphas=np.append(0.0, alphas), impurities=impurities)


class CARTClassifier(ClassicClassifier, _CART):
    """A tree of binary splits, by Gini impurity or entropy. See docs/classic.md."""

    _criteria = "gini", "entropy"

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
    """A tree of binary splits, by squared error. See docs/classic.md."""

    _criteria = ("squared_error",)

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
        return self._predict(X)
