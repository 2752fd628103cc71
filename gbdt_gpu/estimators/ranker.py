"""`GBDTRanker`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.estimators.base import GBDTEstimator, read_eval_sets, refuse_softmax, require_y
from gbdt_gpu.peers import keywords
from gbdt_gpu.training.checkpointing import CheckpointFile
from gbdt_gpu.training.fit import fit


class GBDTRanker(GBDTEstimator):
    """A scikit-learn estimator of gradient-boosted trees that order each query's rows by relevance.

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
    >>> X, y, qid = [[1], [2]] * 10, [0, 1] * 10, [row // 2 for row in range(20)]
    >>> ranker = gg.GBDTRanker(n_estimators=5).fit(X, y, qid=qid)
    >>> ranker.predict([[1], [2]]).argmax().item()
    1
    """

    _default_objective = "lambdarank"

    @keywords.accepts(keywords.FIT)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        group: Any = None,
        base_margin: Any = None,
        groups: Any = None,
        time: Any = None,
        eval_set: Any = None,
        eval_qid: Any = None,
        eval_group: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        callbacks: Any = None,
        init_model: Any = None,
        checkpoint: Any = None,
        checkpoint_every: int | None = None,
        **more_params: Any,
    ) -> Self:
        """Fit the trees to rows that are grouped in queries. Pass either `qid` or `group`.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)
            The features, in any form that `Dataset` takes. They may hold text, dates and missing
            values.
        y : array-like of shape (n_rows,)
            Each row's relevance to its query. Higher is better.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. Rows of weight 0 are left out.
        qid : array-like of shape (n_rows,), optional
            The query that each row belongs to. The rows may come in any order.
        group : array-like of shape (n_queries,), optional
            The number of rows in each query, if each query's rows lie together.
        base_margin : array-like or float, optional
            An offset that is added to each row's raw scores.
        groups, time : str or array-like of shape (n_rows,), optional
            Each row's group or time, if the model is to be used on other groups or on later rows,
            as in `Dataset`. Either may be the name of a column of X.
        eval_set : list or dict of (X, y), optional
            Validation sets, which are scored after each round. Early stopping watches the last one
            that is not X and y themselves.
        eval_qid, eval_group, sample_weight_eval_set, base_margin_eval_set : list, optional
            The `qid` or `group`, the weights and the offsets of each validation set.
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
        >>> X, y, qid = [[1], [2]] * 10, [0, 1] * 10, [row // 2 for row in range(20)]
        >>> ranker = gg.GBDTRanker(n_estimators=5).fit(X, y, qid=qid)
        >>> ranker.model_.objective
        'lambdarank'
        """
        if qid is None and group is None:
            raise ValueError("GBDTRanker needs each row's query: pass qid")
        require_y(self, y)
        params, initial = self._start(init_model, more_params)
        refuse_softmax(params["objective"], initial)
        data = RawData.read(
            X,
            y,
            sample_weight,
            qid=qid,
            group=group,
            base_margin=base_margin,
            groups=groups,
            time=time,
        )
        data = replace(data, default_objective=self._default_objective)
        valid = read_eval_sets(
            eval_set,
            (X, y),
            weight=sample_weight_eval_set,
            base_margin=base_margin_eval_set,
            qid=eval_qid,
            group=eval_group,
        )
        file = CheckpointFile.wanted(checkpoint, checkpoint_every)
        result = fit(params, data, valid, init_model=initial, checkpoint=file, callbacks=callbacks)
        self.model_ = Model(result.ensemble)
        return self

    @keywords.accepts(keywords.ESTIMATOR_PREDICT)
    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None
    ) -> np.ndarray:
        """Predict the scores by which to order the rows.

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
        numpy.ndarray of shape (n_rows,)
            The scores. Within a query, a higher score ranks first.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y, qid = [[1], [2]] * 10, [0, 1] * 10, [row // 2 for row in range(20)]
        >>> ranker = gg.GBDTRanker(n_estimators=5).fit(X, y, qid=qid)
        >>> ranker.predict([[1], [2]]).argmax().item()
        1
        """
        return self._predict(X, base_margin=base_margin, iteration_range=iteration_range)

    def score(
        self, X: Any, y: Any, qid: Any = None, sample_weight: Any = None, *, base_margin: Any = None
    ) -> float:
        """Measure how well the model orders each query's rows.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns that `fit` saw.
        y : array-like of shape (n_rows,)
            The true relevances.
        qid : array-like of shape (n_rows,)
            The query that each row belongs to.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight in the score.
        base_margin : array-like or float, optional
            The rows' offsets, if `fit` was given some.

        Returns
        -------
        float
            The mean NDCG of the queries. 1 is perfect.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y, qid = [[1], [2]] * 10, [0, 1] * 10, [row // 2 for row in range(20)]
        >>> ranker = gg.GBDTRanker(n_estimators=5).fit(X, y, qid=qid)
        >>> round(ranker.score(X, y, qid), 2)
        1.0
        """
        placement = self._placement()
        data = Dataset(X, y, sample_weight, qid=qid, base_margin=base_margin)
        return self.model_.evaluate(data, "ndcg", **placement)["ndcg"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
