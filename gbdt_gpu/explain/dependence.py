"""Partial dependence: the mean prediction when one column has the same value in every row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.exact_sums import exact_mean
from gbdt_gpu.explain.columns import Values, with_constant


class PartialDependence(NamedTuple):
    """A column's `values`, and the `means` at each: shaped (values,) or (values, outputs)."""

    values: np.ndarray
    means: np.ndarray


def grid_of(column: Values, most: int) -> Values:
    """Its commonest categories; or its finite values, or some at even steps among their ranks."""
    present = np.sort(column.numbers[np.isfinite(column.numbers)])
    distinct, counts = np.unique(present, return_counts=True)
    if column.categories is not None:
        distinct = np.sort(distinct[np.argsort(-counts, kind="stable")[:most]])
    elif len(distinct) > most:
        distinct = np.unique(present[(2 * np.arange(most) + 1) * len(present) // (2 * most)])
    return column._replace(numbers=distinct if len(distinct) else np.array([np.nan]))


def _mean(predictions: np.ndarray) -> float:
    not_finite = predictions[~np.isfinite(predictions)]
    return float(not_finite.sum()) if len(not_finite) else exact_mean(predictions)


def dependence(
    features: InputTable, position: int, grid: Values, predict: Callable[[InputTable], np.ndarray]
) -> PartialDependence:
    """`predict` gives an array shaped (outputs, rows)."""
    by_value = (predict(with_constant(features, position, grid, number)) for number in grid.numbers)
    means = np.array([list(map(_mean, by_output)) for by_output in by_value])
    return PartialDependence(grid.shown(), means[:, 0] if means.shape[1] == 1 else means)
