"""The methods by which a `Model` explains itself."""

from typing import Any

import numpy as np

from gbdt_gpu.api.dataset import dataset_as_table, dataset_with_offsets
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.explain.dependence import PartialDependence
from gbdt_gpu.explain.explanation import as_explanation, require_shap
from gbdt_gpu.explain.importance import importance, word_importance
from gbdt_gpu.explain.table import node_table
from gbdt_gpu.inference.explaining import (
    WordContributions,
    contributions,
    partial_dependence,
    word_contributions,
)
from gbdt_gpu.peers import keywords
from gbdt_gpu.training.devices import backend_for
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


class Explaining:
    # For the package's other modules. It is no part of the API.
    ensemble: Ensemble

    @keywords.accepts(keywords.PREDICT, dataset_with_offsets)
    @handles_gpu_failures
    def contributions(
        self,
        X: Any,
        *,
        interactions: bool = False,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> np.ndarray:
        """Compute exact SHAP values: what each column adds to each row's raw score.

        A row's values and the bias sum to its raw score. For a single classic tree of classes, they
        sum to the probability.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, as in `predict`.
        interactions : bool, default=False
            Whether to divide each value into what the column adds by itself, and what it adds
            together with each other column, as XGBoost's `pred_interactions` does.
        base_margin : array-like or float, optional
            The rows' offsets, as in `predict`.
        iteration_range : (int, int), optional
            The rounds to use, as in `predict`.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_features + 1) or (n_rows, n_outputs, n_features + 1)
            A value for each column, and last the bias. With `interactions` there is one more axis
            of `n_features + 1`. Each row's matrix is symmetric, its lines sum to the SHAP values,
            and its last entry is the bias.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1, 7], [2, 7], [3, 7], [4, 7]], [0, 0, 10, 10]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, y))
        >>> model.contributions([[4, 7]]).round().tolist()
        [[5.0, 0.0, 5.0]]
        """
        features = self.ensemble.columns.read(X)
        backend = backend_for(features, device, n_jobs)
        values = contributions(
            self.ensemble, backend, features, base_margin, iteration_range, bool(interactions)
        )
        return values[:, 0] if values.shape[1] == 1 else values

    @keywords.accepts(keywords.PREDICT, dataset_with_offsets)
    @handles_gpu_failures
    def explanation(
        self,
        X: Any,
        *,
        interactions: bool = False,
        base_margin: Any = None,
        iteration_range: tuple[int, int] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Compute `contributions` in the form that the shap package's plots take.

        The shap package must be installed.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, as in `predict`.
        interactions : bool, default=False
            Whether to give interaction values, which have a second axis of columns.
        base_margin : array-like or float, optional
            The rows' offsets, as in `predict`.
        iteration_range : (int, int), optional
            The rounds to use, as in `predict`.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        shap.Explanation
            The SHAP values, with the bias as `base_values`, and the columns' names and values.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1, 7], [2, 7], [3, 7], [4, 7]], [0, 0, 10, 10]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, y))
        >>> model.explanation(X).shape
        (4, 2)
        """
        require_shap()
        features = self.ensemble.columns.read(X)
        backend = backend_for(features, device, n_jobs)
        values = contributions(
            self.ensemble, backend, features, base_margin, iteration_range, bool(interactions)
        )
        return as_explanation(self.ensemble, features, values)

    def importance(self, kind: str = "gain") -> np.ndarray:
        """Measure how much the trees use each column.

        Parameters
        ----------
        kind : {"gain", "cover", "splits"}, default="gain"
            What to add up over a column's splits: their gains, their training rows, or their
            number.

        Returns
        -------
        numpy.ndarray of shape (n_features,)
            Each column's total.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1, 7], [2, 7], [3, 7], [4, 7]], [0, 0, 10, 10]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, y))
        >>> model.importance("splits").tolist()
        [50.0, 0.0]
        """
        return importance(self.ensemble, kind)

    def word_importance(self, column: str | int, kind: str = "gain") -> dict[str, float]:
        """Divide the `importance` of a column of free text among its words.

        Parameters
        ----------
        column : str or int
            The column's name or position.
        kind : {"gain", "cover", "splits"}, default="gain"
            As in `importance`.

        Returns
        -------
        dict of str to float
            By word, the largest first. "(length)" stands for the number of words, and "(whole
            value)" for splits that take the column as a category.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X = [[f"a {word} stay in room {n}"] for n, word in enumerate(["good", "poor"] * 20)]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, [5, 1] * 20))
        >>> model.word_importance(0, "splits")
        {'good': 50.0}
        """
        return word_importance(self.ensemble, column, kind)

    @keywords.accepts(keywords.PREDICT, dataset_as_table)
    @handles_gpu_failures
    def word_contributions(
        self, X: Any, column: str | int, *, device: str | None = None, n_jobs: int | None = None
    ) -> WordContributions:
        """Divide the SHAP values of a column of free text among its words.

        A word also has a value in rows that lack it, since its absence tells something too.

        Parameters
        ----------
        X : array or frame
            The rows, as in `predict`.
        column : str or int
            The column's name or position.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        WordContributions
            A named tuple of the `words`, named as in `word_importance`, and their `values`, shaped
            (n_rows, n_words) or (n_rows, n_outputs, n_words). They add up to the column's.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X = [[f"a {word} stay in room {n}"] for n, word in enumerate(["good", "poor"] * 20)]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, [5, 1] * 20))
        >>> words, values = model.word_contributions([["Good food"]], column=0)
        >>> words, values.round().tolist()
        (['good', '(whole value)'], [[2.0, 0.0]])
        """
        features = self.ensemble.columns.read(X)
        backend = backend_for(features, device, n_jobs)
        words, values = word_contributions(self.ensemble, backend, features, column)
        return WordContributions(words, values[:, 0] if values.shape[1] == 1 else values)

    @keywords.accepts(keywords.PREDICT, dataset_with_offsets)
    @handles_gpu_failures
    def partial_dependence(
        self,
        X: Any,
        column: str | int,
        values: Any = 30,
        *,
        raw: bool = False,
        base_margin: Any = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> PartialDependence:
        """Compute the mean prediction over X's rows as one column takes each of some values.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, as in `predict`.
        column : str or int
            The column's name or position.
        values : int or array-like, default=30
            The values to try, or how many to take from X: its quantiles, or its commonest
            categories.
        raw : bool, default=False
            Whether to average the raw scores in place of the predictions.
        base_margin : array-like or float, optional
            The rows' offsets, as in `predict`.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        PartialDependence
            A named tuple of the `values` and the `means` at each, shaped (n_values,) or (n_values,
            n_outputs).

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1, 7], [2, 7], [3, 7], [4, 7]], [0, 0, 10, 10]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, y))
        >>> result = model.partial_dependence(X, column=0, values=[1, 4])
        >>> result.values.tolist(), result.means.round().tolist()
        ([1.0, 4.0], [0.0, 10.0])
        """
        features = self.ensemble.columns.read(X)
        backend = backend_for(features, device, n_jobs)
        return partial_dependence(
            self.ensemble, backend, features, column, values=values, raw=raw, offsets=base_margin
        )

    def trees_table(self) -> Any:
        """Describe every node of every tree in one table.

        Returns
        -------
        pyarrow.Table
            A row for each node, with its tree, split, children, gain, value and training rows. Call
            its `to_pandas()` for a frame.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> model = gg.train({"n_estimators": 50}, data)
        >>> model.trees_table().select(["node", "threshold", "rows"]).to_pylist()[0]
        {'node': 0, 'threshold': 2.5, 'rows': 4}
        """
        return node_table(self.ensemble)
