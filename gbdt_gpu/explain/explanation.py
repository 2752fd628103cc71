"""SHAP values in the form that the shap package's plots take."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.explain.columns import name_of, values_of


def require_shap() -> Any:
    try:
        import shap
    except ImportError as error:
        raise ImportError(
            f"an Explanation needs the shap package: pip install shap ({error})"
        ) from error
    return shap


def _data(ensemble: Ensemble, features: InputTable) -> tuple[np.ndarray, np.ndarray | None]:
    """As numbers, and also as text where there are categories or times."""
    table, encoding = features.table, ensemble.encoding
    whole = table.matrix.toarray() if isinstance(table, SparseTable) else table.read(slice(None))
    data = whole.astype(np.float64)
    if not (encoding.categories or encoding.times):
        return data, None
    shown = data.astype(object)
    for position in (*encoding.categories, *encoding.times):
        column = values_of(features, encoding, position)
        data[:, position], shown[:, position] = column.numbers, column.texts()
    return data, shown


def in_shaps_layout(contributions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and the bias apart, with the outputs last if there are several.

    `contributions` is shaped (rows, outputs, columns + 1), or has that last axis twice.
    """
    if contributions.ndim == 4:
        values, bias = contributions[..., :-1, :-1], contributions[..., -1, -1]
    else:
        values, bias = contributions[..., :-1], contributions[..., -1]
    if contributions.shape[1] == 1:
        return values[:, 0], bias[:, 0]
    return np.moveaxis(values, 1, -1), bias


def as_explanation(ensemble: Ensemble, features: InputTable, contributions: np.ndarray) -> Any:
    several = contributions.shape[1] > 1
    values, bias = in_shaps_layout(contributions)
    data, shown = _data(ensemble, features)
    return require_shap().Explanation(
        values,
        base_values=bias,
        data=data,
        display_data=shown,
        feature_names=[name_of(ensemble, position) for position in range(ensemble.n_features)],
        output_names=list(map(str, ensemble.classes)) if several and ensemble.classes else None,
    )
