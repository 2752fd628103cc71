"""`AdaBoostClassifier`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from gbdt_gpu.api.model import Model, by_row, class_probabilities
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.classic.base import ClassicClassifier, as_estimator
from gbdt_gpu.classic.cart import CARTClassifier
from gbdt_gpu.ensemble.additive import margins
from gbdt_gpu.ensemble.classic import ADABOOST, CART, Classic
from gbdt_gpu.inference import prediction, voting
from gbdt_gpu.training.devices import backend_for
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


class AdaBoostClassifier(ClassicClassifier):
    """A weighted vote of CART trees, each fitted to what those before it got wrong.

    This is SAMME, as in scikit-learn. A perfect tree ends the vote early. So does one that is no
    better than chance, which is left out.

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
    >>> X, y = [[1], [2], [3], [4], [5]], ["a", "a", "b", "b", "a"]
    >>> vote = gg.classic.AdaBoostClassifier(n_estimators=3).fit(X, y)
    >>> len(vote.estimators_), vote.score(X, y)
    (3, 1.0)
    """

    _learner = ADABOOST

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

    @property
    def _classic(self) -> Classic:
        check_is_fitted(self)
        assert self.model_.ensemble.classic is not None
        return self.model_.ensemble.classic

    @property
    def estimators_(self) -> list[CARTClassifier]:
        """The weak classifiers. Each saw its round's row weights, which add up to 1."""
        details, ensemble = self._classic.details, self.model_.ensemble
        estimators = []
        for tree, tree_details in zip(ensemble.trees, details, strict=True):
            classic = Classic(CART, (tree_details,))
            alone = replace(ensemble, trees=(tree,), tree_weights=None, classic=classic)
            estimator = as_estimator(CARTClassifier, Model(alone))
            estimator.classes_ = self.classes_
            estimators.append(estimator.set_params(device=self.device, n_jobs=self.n_jobs))
        return estimators

    @property
    def estimator_weights_(self) -> np.ndarray:
        """Each weak classifier's weight in the vote."""
        check_is_fitted(self)
        return self.model_.tree_weights

    @property
    def estimator_errors_(self) -> np.ndarray:
        """Each weak classifier's error rate, under its round's row weights."""
        return np.array(self._classic.errors)

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the weak classifiers' importances, weighted by their votes."""
        weights, total = self.estimator_weights_, np.zeros(self.n_features_in_)
        for tree, weight in zip(self.estimators_, weights, strict=True):
            total += tree.feature_importances_ * (weight / weights.sum())
        return total

    def _backend_and_table(self, X: Any, staged: bool = False) -> tuple[Backend, AnyTable]:
        """`staged` results cannot start again on the CPU, so a GPU is tested whole before them."""
        placement, ensemble = self._placement(), self.model_.ensemble
        features = ensemble.columns.read(X)
        backend = backend_for(features, **placement, every_kernel=staged)
        return backend, prediction.encoded(ensemble, features, backend)

    @handles_gpu_failures
    def decision_function(self, X: Any) -> np.ndarray:
        """Add up each class's weighted votes, scaled as scikit-learn scales them.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_classes) or (n_rows,)
            A column for each of `classes_`; or with two classes, the second one's lead.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1], [2], [3], [4], [5]], ["a", "a", "b", "b", "a"]
        >>> vote = gg.classic.AdaBoostClassifier(n_estimators=3).fit(X, y)
        >>> (vote.decision_function(X) > 0).tolist()
        [False, False, True, True, False]
        """
        backend, table = self._backend_and_table(X)
        return by_row(margins(voting.votes_of(backend, table, self.model_.ensemble)))

    def staged_decision_function(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `decision_function` after each weak classifier.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.

        Yields
        ------
        numpy.ndarray of shape (n_rows, n_classes) or (n_rows,)
            The scaled votes of the weak classifiers so far.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1], [2], [3], [4], [5]], ["a", "a", "b", "b", "a"]
        >>> vote = gg.classic.AdaBoostClassifier(n_estimators=3).fit(X, y)
        >>> [votes.shape for votes in vote.staged_decision_function(X)]
        [(5,), (5,), (5,)]
        """
        backend, table = self._backend_and_table(X, staged=True)
        for votes in voting.staged_votes(backend, table, self.model_.ensemble):
            yield by_row(margins(votes))

    def staged_predict_proba(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict_proba` after each weak classifier.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.

        Yields
        ------
        numpy.ndarray of shape (n_rows, n_classes)
            The probabilities by the weak classifiers so far.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1], [2], [3], [4], [5]], ["a", "a", "b", "b", "a"]
        >>> vote = gg.classic.AdaBoostClassifier(n_estimators=3).fit(X, y)
        >>> [probabilities.shape for probabilities in vote.staged_predict_proba(X)]
        [(5, 2), (5, 2), (5, 2)]
        """
        backend, table = self._backend_and_table(X, staged=True)
        ensemble = self.model_.ensemble
        for votes in voting.staged_votes(backend, table, ensemble):
            probabilities = voting.vote_results(backend.vectors, ensemble, votes, raw=False)
            yield class_probabilities(by_row(probabilities))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """Yield `predict` after each weak classifier.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.

        Yields
        ------
        numpy.ndarray of shape (n_rows,)
            The classes that the weak classifiers so far vote for.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1], [2], [3], [4], [5]], ["a", "a", "b", "b", "a"]
        >>> vote = gg.classic.AdaBoostClassifier(n_estimators=3).fit(X, y)
        >>> ["".join(classes) for classes in vote.staged_predict(X)]
        ['aabbb', 'aabbb', 'aabba']
        """
        for probabilities in self.staged_predict_proba(X):
            yield self.classes_[probabilities.argmax(axis=1)]

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each weak classifier.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.
        y : array-like of shape (n_rows,)
            The true classes.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the accuracy.

        Yields
        ------
        float
            The accuracy of the weak classifiers so far.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1], [2], [3], [4], [5]], ["a", "a", "b", "b", "a"]
        >>> vote = gg.classic.AdaBoostClassifier(n_estimators=3).fit(X, y)
        >>> list(vote.staged_score(X, y))
        [0.8, 0.8, 1.0]
        """
        for predicted in self.staged_predict(X):
            yield float(accuracy_score(y, predicted, sample_weight=sample_weight))
