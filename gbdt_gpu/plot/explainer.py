"""A stand-in for `shap.TreeExplainer`, which takes only the models of the libraries it lists."""

from typing import Any

import numpy as np

from gbdt_gpu.data.table.frames import as_frame
from gbdt_gpu.data.table.names import matching_names
from gbdt_gpu.explain.explanation import in_shaps_layout
from gbdt_gpu.inference.explaining import traversal_of
from gbdt_gpu.plot import subject


def _as_table(X: Any) -> tuple[Any, bool]:
    """And whether it was one row alone, as `X[0]` or pandas' `X.iloc[0]` gives."""
    if getattr(X, "ndim", None) != 1:
        return X, False
    return (X.to_frame().T.infer_objects() if hasattr(X, "to_frame") else X.reshape(1, -1)), True


def _require_order(names: tuple[str, ...] | None, X: Any) -> None:
    """shap's plots pair bare values with a frame's columns by position."""
    if names and (frame := as_frame(X)) is not None and frame.is_named:
        labels = list(map(str, frame.labels))
        if labels != matching_names(names, labels):
            raise ValueError(
                "X must have just the model's columns, in its order, or shap's plots would "
                "misname the values; pass X[list(model.feature_names)], or call explainer(X)"
            )


class TreeExplainer:
    """Gives a model's SHAP values as `shap.TreeExplainer` does, for the shap package's plots.

    The values are those of `Model.contributions`, and add up to the raw score. A model that was
    trained with a `base_margin` is explained with one of 0. Call the explainer on rows, as in
    `explainer(X)`, for a `shap.Explanation`.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to explain.
    data : None
        Background rows are refused: the trees' own counts of training rows stand for them.
    model_output : {"raw"}, default "raw"
        Any other is refused.
    feature_perturbation : {"auto", "tree_path_dependent"}, default "auto"
        Both mean the same. Any other is refused.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> model = gg.train({"n_estimators": 50}, gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10]))
    >>> explainer = gg.plot.TreeExplainer(model)
    >>> round(explainer.expected_value), explainer.shap_values([[1]]).round().tolist()
    (5, [[-5.0]])
    """

    def __init__(
        self,
        model: Any,
        data: None = None,
        model_output: str = "raw",
        feature_perturbation: str = "auto",
    ) -> None:
        self._model = subject.model_of(model)
        self._offsets = 0 if self._model.ensemble.has_offsets else None
        follows_paths = feature_perturbation in ("auto", "tree_path_dependent")
        if data is not None or model_output != "raw" or not follows_paths:
            raise ValueError(
                "TreeExplainer explains raw scores by the trees' own counts of rows, so pass only "
                "the model; for background rows or probabilities, use "
                "shap.Explainer(model.predict, data), or predict_proba there"
            )

    @property
    def expected_value(self) -> Any:
        """The raw score that SHAP values are added to: a number, or an array with one an output."""
        ensemble = self._model.ensemble
        unused_base = ensemble.base_scores - ensemble.for_offsets(self._offsets).base_scores
        expected = traversal_of(ensemble).expected - unused_base
        return float(expected[0]) if len(expected) == 1 else expected

    def __call__(self, X: Any, *, interactions: bool = False, check_additivity: bool = True) -> Any:
        """The `shap.Explanation` that `Model.explanation` gives."""
        table, is_one_row = _as_table(X)
        result = self._model.explanation(
            table, interactions=interactions, base_margin=self._offsets
        )
        return result[0] if is_one_row else result

    def _values(self, X: Any, interactions: bool) -> np.ndarray:
        table, is_one_row = _as_table(X)
        _require_order(self._model.feature_names, table)
        values = self._model.contributions(
            table, interactions=interactions, base_margin=self._offsets
        )
        by_output = values[:, None] if self._model.n_outputs == 1 else values
        values, _ = in_shaps_layout(by_output)
        return values[0] if is_one_row else values

    def shap_values(self, X: Any, *, check_additivity: bool = True) -> np.ndarray:
        """Compute what each column adds to each row's raw score.

        Parameters
        ----------
        X : table, or one row
            Rows with just the model's columns, in its order.
        check_additivity : bool, default True
            Ignored, since these values always add up.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_features) or (n_rows, n_features, n_outputs)
            The SHAP values, without the bias.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X = [[1, 7], [2, 7], [3, 7], [4, 7]]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, [0, 0, 10, 10]))
        >>> gg.plot.TreeExplainer(model).shap_values(X).shape
        (4, 2)
        """
        return self._values(X, interactions=False)

    def shap_interaction_values(self, X: Any) -> np.ndarray:
        """Divide each SHAP value into what its column adds alone, and with each other column.

        Parameters
        ----------
        X : table, or one row
            Rows with just the model's columns, in its order.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_features, n_features), or with a last axis of outputs
            For each row, a symmetric matrix whose lines sum to the SHAP values.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X = [[1, 7], [2, 7], [3, 7], [4, 7]]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, [0, 0, 10, 10]))
        >>> gg.plot.TreeExplainer(model).shap_interaction_values(X).shape
        (4, 2, 2)
        """
        return self._values(X, interactions=True)
