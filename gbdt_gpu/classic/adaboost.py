"""`AdaBoostClassifier`."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from gbdt_gpu.api.model import Model, by_row, class_probabilities
from gbdt_gpu.backends.protocol import AnyTable, Backend
from gbdt_gpu.classic.base import ClassicClassifier
from gbdt_gpu.classic.cart import CARTClassifier
from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.samme import weak_classifiers
from gbdt_gpu.classic.trees import Tree
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.additive import margins
from gbdt_gpu.ensemble.classic import ADABOOST, CART, Classic
from gbdt_gpu.inference import prediction, voting
from gbdt_gpu.training.devices import backend_for
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


class AdaBoostClassifier(ClassicClassifier):
    """A weighted vote of CART trees, each fitted to what those before it got wrong.

    See docs/classic.md.
    """

    _learner, _criteria = ADABOOST, ("gini", "entropy")

    def __init__(
        self,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        criterion: str = "gini",
        max_depth: int | None = 1,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float = 1,
        max_bin: int = 256,
        categorical_features: Any = None,
        random_state: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _grow(self, growth: Growth, data: RawData) -> tuple[list[Tree], np.ndarray, np.ndarray]:
        found = list(weak_classifiers(growth))
        if not found:
            warnings.warn(
                "the first weak classifier is no better than chance, so the model has none, and "
                "finds all classes equally likely; try a larger max_depth",
                stacklevel=6,
            )
        weights, errors = np.array([own[1:] for own in found]).reshape(-1, 2).T.copy()
        return [own[0] for own in found], weights, errors

    @property
    def _classic(self) -> Classic:
        check_is_fitted(self)
        assert self.model_.ensemble.classic is not None
        return self.model_.ensemble.classic

    @property
    def estimators_(self) -> list[CARTClassifier]:
        """The weak classifiers. Each has the rows' weights of its round, which add up to 1."""
        details, ensemble, found = self._classic.details, self.model_.ensemble, []
        for tree, own in zip(ensemble.trees, details, strict=True):
            alone = replace(
                ensemble, trees=(tree,), tree_weights=None, classic=Classic(CART, (own,))
            )
            found.append(CARTClassifier._around(Model(alone)))
            found[-1].set_params(device=self.device, n_jobs=self.n_jobs).classes_ = self.classes_
        return found

    @property
    def estimator_weights_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.tree_weights

    @property
    def estimator_errors_(self) -> np.ndarray:
        return np.array(self._classic.errors)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The weak classifiers', by their weights."""
        weights, total = self.estimator_weights_, np.zeros(self.n_features_in_)
        for tree, weight in zip(self.estimators_, weights, strict=True):
            total += tree.feature_importances_ * (weight / weights.sum())
        return total

    def _placed(self, X: Any, staged: bool = False) -> tuple[Backend, AnyTable]:
        """`staged` results cannot start again on the CPU, so a GPU is tested whole before them."""
        placement, ensemble = self._placement(), self.model_.ensemble
        features = ensemble.columns.read(X)
        backend = backend_for(features, **placement, every_kernel=staged)
        return backend, prediction.encoded(ensemble, features, backend)

    @handles_gpu_failures
    def decision_function(self, X: Any) -> np.ndarray:
        """Each class's weighted votes, as scikit-learn scales them; for two, the second's lead."""
        return by_row(margins(voting.votes_of(*self._placed(X), self.model_.ensemble)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """After each weak classifier, as are the other staged results."""
        for votes in voting.staged_votes(*self._placed(X, staged=True), self.model_.ensemble):
            yield by_row(margins(votes))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        (backend, table), ensemble = self._placed(X, staged=True), self.model_.ensemble
        for votes in voting.staged_votes(backend, table, ensemble):
            found = voting.vote_results(backend.vectors, ensemble, votes, raw=False)
            yield class_probabilities(by_row(found))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        for shares in self.staged_predict_proba(X):
            yield self.classes_[shares.argmax(axis=1)]

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        for predicted in self.staged_predict(X):
            yield float(accuracy_score(y, predicted, sample_weight=sample_weight))
