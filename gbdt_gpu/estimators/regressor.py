"""`GBDTRegressor`."""

from collections.abc import Iterator
from statistics import fmean
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.statistics import SURVIVAL
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.numeric import for_numpy
from gbdt_gpu.estimators.base import GBDTEstimator, read_eval_sets, refuse_softmax, require_y
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.peers import keywords
from gbdt_gpu.training.checkpointing import CheckpointFile
from gbdt_gpu.training.fit import fit


class GBDTRegressor(RegressorMixin, GBDTEstimator):
    """A scikit-learn regressor of gradient-boosted trees.

    It predicts one or several numeric targets, quantiles, counts or survival times, as the
    objective says.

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

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> X, y = [[1], [2], [3], [4]], [0, 0, 10, 10]
    >>> regressor = gg.GBDTRegressor(n_estimators=50).fit(X, y)
    >>> regressor.predict([[1], [4]]).round().tolist()
    [0.0, 10.0]
    """

    _default_objective = "squared_error"

    @keywords.accepts(keywords.FIT)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        event: Any = None,
        groups: Any = None,
        time: Any = None,
        eval_set: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        event_eval_set: Any = None,
        callbacks: Any = None,
        init_model: Any = None,
        checkpoint: Any = None,
        checkpoint_every: int | None = None,
        **more_params: Any,
    ) -> Self:
        """Fit the trees to a table and its targets.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)
            The features, in any form that `Dataset` takes. They may hold text, dates and missing
            values.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The numbers to predict.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. Rows of weight 0 are left out.
        base_margin : array-like or float, optional
            An offset that is added to each row's raw scores.
        event : array-like of shape (n_rows,), optional
            For survival times: 1 if the event was seen, and 0 if the time is censored.
        groups, time : str or array-like of shape (n_rows,), optional
            Each row's group or time, if the model is to be used on other groups or on later rows,
            as in `Dataset`. Either may be the name of a column of X.
        eval_set : list or dict of (X, y), optional
            Validation sets, which are scored after each round. Early stopping watches the last one
            that is not X and y themselves.
        sample_weight_eval_set, base_margin_eval_set, event_eval_set : list, optional
            The weights, the offsets and the events of each validation set.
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
        >>> X, y = [[1], [2], [3], [4]], [0, 0, 10, 10]
        >>> regressor = gg.GBDTRegressor(n_estimators=50).fit(X, y, eval_set=[(X, y)])
        >>> len(regressor.model_.history["valid_0"]["rmse"])
        50
        """
        require_y(self, y)
        params, initial = self._start(init_model, more_params)
        refuse_softmax(params["objective"], initial)
        data = RawData.read(
            X, y, sample_weight, base_margin=base_margin, event=event, groups=groups, time=time
        )
        valid = read_eval_sets(
            eval_set,
            (X, y),
            weight=sample_weight_eval_set,
            base_margin=base_margin_eval_set,
            event=event_eval_set,
        )
        file = CheckpointFile.wanted(checkpoint, checkpoint_every)
        result = fit(params, data, valid, init_model=initial, checkpoint=file, callbacks=callbacks)
        self.model_ = Model(result.ensemble)
        return self

    @keywords.accepts(keywords.ESTIMATOR_PREDICT)
    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None
    ) -> np.ndarray:
        """Predict each row's target.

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
        numpy.ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions, with a column for each target or quantile if there are several.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1], [2], [3], [4]], [0, 0, 10, 10]
        >>> regressor = gg.GBDTRegressor(n_estimators=50).fit(X, y)
        >>> regressor.predict([[1], [4]]).round().tolist()
        [0.0, 10.0]
        """
        return self._predict(X, base_margin=base_margin, iteration_range=iteration_range)

    def staged_predict(self, X: Any, *, base_margin: Any = None) -> Iterator[np.ndarray]:
        """Predict after each round, in one pass over the trees.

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
        >>> X, y = [[1], [2], [3], [4]], [0, 0, 10, 10]
        >>> regressor = gg.GBDTRegressor(n_estimators=3, learning_rate=0.75).fit(X, y)
        >>> [stage.item() for stage in regressor.staged_predict([[4]])]
        [7.5, 8.75, 9.375]
        """
        return self._staged(X, base_margin)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, base_margin: Any = None
    ) -> np.ndarray:
        """Predict a range for each row's target, which is wider where errors tend to be larger.

        It needs a fit without `n_estimators`, whose trials held rows out, or else `calibrate`.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns that `fit` saw.
        coverage : float, default=0.9
            The share of new rows whose targets are to lie within their intervals.
        base_margin : array-like or float, optional
            The rows' offsets, if `fit` was given some.

        Returns
        -------
        numpy.ndarray of shape (n_rows, 2)
            The lower and the upper ends.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> from sklearn.datasets import make_friedman1
        >>> X, y = make_friedman1(300, noise=1, random_state=0)
        >>> gg.GBDTRegressor().fit(X, y).predict_interval(X[:5], 0.9).shape
        (5, 2)
        """
        placement = self._placement()
        return self.model_.predict_interval(X, coverage, base_margin=base_margin, **placement)

    def calibrate(
        self, X: Any, y: Any, sample_weight: Any = None, *, base_margin: Any = None
    ) -> Self:
        """Calibrate `predict_interval` on rows that `fit` did not see, as `Model.calibrate` does.

        Parameters
        ----------
        X : array, sparse matrix or frame
            Rows like those that the model will be used on.
        y : array-like of shape (n_rows,)
            Their targets.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight.
        base_margin : array-like or float, optional
            The rows' offsets, if `fit` was given some.

        Returns
        -------
        self
            The estimator.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> from sklearn.datasets import make_friedman1
        >>> X, y = make_friedman1(400, noise=1, random_state=0)
        >>> regressor = gg.GBDTRegressor(n_estimators=50).fit(X[:300], y[:300])
        >>> regressor.calibrate(X[300:], y[300:]).predict_interval(X[:5]).shape
        (5, 2)
        """
        placement = self._placement()
        self.model_.calibrate(X, y, sample_weight, base_margin=base_margin, **placement)
        return self

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        event: Any = None,
        base_margin: Any = None,
    ) -> float:
        """Measure how well the model predicts y. Higher is better, and 1 is perfect.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns that `fit` saw.
        y : array-like
            The true targets.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the score.
        event : array-like of shape (n_rows,), optional
            For survival times, as in `fit`.
        base_margin : array-like or float, optional
            The rows' offsets, if `fit` was given some.

        Returns
        -------
        float
            Usually R². For survival times it is the concordance, and for several quantiles the mean
            D² of the pinball loss.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1], [2], [3], [4]], [0, 0, 10, 10]
        >>> regressor = gg.GBDTRegressor(n_estimators=50).fit(X, y)
        >>> round(regressor.score(X, y), 2)
        1.0
        """
        placement, objective = self._placement(), objective_of(self.model_.ensemble)
        if objective.means_of == SURVIVAL or event is not None:
            data = Dataset(X, y, sample_weight, event=event, base_margin=base_margin)
            return self.model_.evaluate(data, "concordance", **placement)["concordance"]
        y, sample_weight = for_numpy(y), for_numpy(sample_weight)
        predictions = self.predict(X, base_margin=base_margin)
        if len(quantiles := objective.params.quantile_alpha or ()) < 2:
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        pairs = zip(quantiles, predictions.T, strict=True)
        return fmean(d2_pinball_score(y, p, sample_weight=sample_weight, alpha=a) for a, p in pairs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
