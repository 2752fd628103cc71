"""`GBDTClassifier`."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score

from gbdt_gpu.api.model import Model, class_probabilities
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.classes import as_array, storable
from gbdt_gpu.data.targets.identifiers import class_numbers, encode_classes
from gbdt_gpu.data.targets.numeric import as_numbers, for_numpy, refuse_first_row
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.estimators.base import GBDTEstimator, read_eval_sets, require_y
from gbdt_gpu.peers import keywords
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
    """A scikit-learn classifier of gradient-boosted trees, for labels of any type.

    The default objective is logistic for two classes, and softmax for more. If y has several
    columns of 0 and 1, each is a label with its own probability.

    All parameters are passed by keyword, and None stands for the default. The defaults below hold
    if you give `n_estimators`; only the learning rate then follows from the rounds. If you do not
    give it, short trials on held-out rows choose the parameters marked † that you leave unset.

    Parameters
    ----------
    {parameters}

    Attributes
    ----------
    model_ : Model
        The fitted model, for saving, export, explanation and plots.
    classes_ : numpy.ndarray
        The classes, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
    >>> classifier = gg.GBDTClassifier(n_estimators=20).fit(X, y)
    >>> classifier.predict([["blue"]]).tolist()
    ['go']
    """

    @keywords.accepts(keywords.FIT)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        groups: Any = None,
        time: Any = None,
        eval_set: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        callbacks: Any = None,
        init_model: Any = None,
        checkpoint: Any = None,
        checkpoint_every: int | None = None,
        **more_params: Any,
    ) -> Self:
        """Fit the trees to a table and its classes.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)
            The features, in any form that `Dataset` takes. They may hold text, dates and missing
            values.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            Each row's class, or a 0 or 1 for each of several labels.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. Rows of weight 0 are left out.
        base_margin : array-like or float, optional
            An offset that is added to each row's raw scores.
        groups, time : str or array-like of shape (n_rows,), optional
            Each row's group or time, if the model is to be used on other groups or on later rows,
            as in `Dataset`. Either may be the name of a column of X.
        eval_set : list or dict of (X, y), optional
            Validation sets, which are scored after each round. Early stopping watches the last one
            that is not X and y themselves.
        sample_weight_eval_set, base_margin_eval_set : list, optional
            The weights and the offsets of each validation set.
        callbacks : list of Callback or callable, optional
            Code to run between rounds, as in `gbdt_gpu.train`.
        init_model : Model, fitted estimator or path, optional
            A model to add rounds to.
        checkpoint, checkpoint_every : optional
            A file in which to save the fit and from which to resume it, and the rounds between
            saves, as in `gbdt_gpu.train`.
        **more_params
            Parameters for this fit alone, such as `eval_metric` or `verbose`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
        >>> classifier = gg.GBDTClassifier(n_estimators=20).fit(X, y, eval_set=[(X, y)])
        >>> classifier.classes_.tolist(), list(classifier.model_.history)
        (['go', 'stop'], ['valid_0'])
        """
        require_y(self, y)
        params, initial = self._start(init_model, more_params)
        classes = None
        if has_several_labels(y):
            params = for_classes(with_inherited(params, initial), classes=(0, 1))
            read: Callable[..., RawData] = _read_indicators
            data = read(
                X, y, weight=sample_weight, base_margin=base_margin, groups=groups, time=time
            )
        else:
            classes, indices = _classes_and_indices(y, initial)
            stored_classes = tuple(map(storable, classes))
            read = partial(_read_classes, classes=stored_classes)
            data = RawData.read(
                X, indices, sample_weight, base_margin=base_margin, groups=groups, time=time
            )
            data = replace(data, classes=stored_classes)
        valid = read_eval_sets(
            eval_set, (X, y), read, weight=sample_weight_eval_set, base_margin=base_margin_eval_set
        )
        file = CheckpointFile.wanted(checkpoint, checkpoint_every)
        result = fit(params, data, valid, init_model=initial, checkpoint=file, callbacks=callbacks)
        self.model_ = Model(result.ensemble)
        self.classes_ = np.arange(self.model_.n_outputs) if classes is None else classes
        return self

    @keywords.accepts(keywords.ESTIMATOR_PREDICT)
    def predict_proba(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None
    ) -> np.ndarray:
        """Predict each class's probability.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns that `fit` saw.
        base_margin : array-like or float, optional
            The rows' offsets, if `fit` was given some.
        iteration_range : (int, int), optional
            Use only the rounds from start up to stop, as in `Model.predict`.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_classes)
            A column for each of `classes_`.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
        >>> classifier = gg.GBDTClassifier(n_estimators=20).fit(X, y)
        >>> classifier.predict_proba([["blue"]]).round(1).tolist()
        [[0.9, 0.1]]
        """
        predictions = self._predict(X, base_margin=base_margin, iteration_range=iteration_range)
        return class_probabilities(predictions)

    @keywords.accepts(keywords.ESTIMATOR_PREDICT)
    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None
    ) -> np.ndarray:
        """Predict the likeliest class.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns that `fit` saw.
        base_margin : array-like or float, optional
            The rows' offsets, if `fit` was given some.
        iteration_range : (int, int), optional
            Use only the rounds from start up to stop, as in `Model.predict`.

        Returns
        -------
        numpy.ndarray of shape (n_rows,) or (n_rows, n_labels)
            One of `classes_` for each row. With several labels, a 0 or 1 for each.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
        >>> classifier = gg.GBDTClassifier(n_estimators=20).fit(X, y)
        >>> classifier.predict([["blue"], ["red"]]).tolist()
        ['go', 'stop']
        """
        shares = self.predict_proba(X, base_margin=base_margin, iteration_range=iteration_range)
        return self._likeliest(shares)

    def _likeliest(self, shares: np.ndarray) -> np.ndarray:
        if self.model_.classes is None:
            return (shares > 0.5).astype(np.int64)
        return self.classes_[shares.argmax(axis=1)]

    @keywords.accepts(keywords.ESTIMATOR_PREDICT)
    def decision_function(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None
    ) -> np.ndarray:
        """Compute the raw scores, from which the probabilities follow.

        Parameters
        ----------
        X, base_margin, iteration_range
            As in `predict`.

        Returns
        -------
        numpy.ndarray of shape (n_rows,) or (n_rows, n_classes)
            For two classes, the log odds of the second. Otherwise, a score for each class or label.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
        >>> classifier = gg.GBDTClassifier(n_estimators=2).fit(X, y)
        >>> (classifier.decision_function([["blue"], ["red"]]) > 0).tolist()
        [False, True]
        """
        options = {"base_margin": base_margin, "iteration_range": iteration_range}
        return self._as_decisions(self._predict(X, raw=True, **options))

    def _as_decisions(self, scores: np.ndarray) -> np.ndarray:
        is_softmax_of_two = scores.ndim == 2 and len(self.model_.classes or ()) == 2
        return scores[:, 1] - scores[:, 0] if is_softmax_of_two else scores

    def staged_predict_proba(self, X: Any, *, base_margin: Any = None) -> Iterator[np.ndarray]:
        """Predict the probabilities after each round, in one pass over the trees.

        Parameters
        ----------
        X, base_margin
            As in `predict`.

        Yields
        ------
        numpy.ndarray
            What `predict_proba` gives with the rounds so far.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
        >>> classifier = gg.GBDTClassifier(n_estimators=2).fit(X, y)
        >>> [stage.shape for stage in classifier.staged_predict_proba(X)]
        [(20, 2), (20, 2)]
        """
        return map(class_probabilities, self._staged(X, base_margin))

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[np.ndarray]:
        """Predict the likeliest class after each round.

        Parameters
        ----------
        X, base_margin
            As in `predict`.

        Yields
        ------
        numpy.ndarray
            What `predict` gives with the rounds so far.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
        >>> classifier = gg.GBDTClassifier(n_estimators=2).fit(X, y)
        >>> [stage.tolist() for stage in classifier.staged_predict([["blue"]])]
        [['go'], ['go']]
        """
        return map(self._likeliest, self.staged_predict_proba(X, base_margin=base_margin))

    def staged_decision_function(self, X: Any, *, base_margin: Any = None) -> Iterator[np.ndarray]:
        """Compute the raw scores after each round.

        Parameters
        ----------
        X, base_margin
            As in `predict`.

        Yields
        ------
        numpy.ndarray
            What `decision_function` gives with the rounds so far.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
        >>> classifier = gg.GBDTClassifier(n_estimators=2).fit(X, y)
        >>> [stage.shape for stage in classifier.staged_decision_function(X)]
        [(20,), (20,)]
        """
        return map(self._as_decisions, self._staged(X, base_margin, raw=True))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None) -> float:
        """Measure the accuracy of `predict`.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns that `fit` saw.
        y : array-like
            The true classes.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the score.
        base_margin : array-like or float, optional
            The rows' offsets, if `fit` was given some.

        Returns
        -------
        float
            The share of the rows that are predicted correctly.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [["red"], ["blue"]] * 10, ["stop", "go"] * 10
        >>> classifier = gg.GBDTClassifier(n_estimators=20).fit(X, y)
        >>> classifier.score(X, y)
        1.0
        """
        predictions = self.predict(X, base_margin=base_margin)
        return float(
            accuracy_score(for_numpy(y), predictions, sample_weight=for_numpy(sample_weight))
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
