"""Bin a table: find the edges from a sample of its rows, and have a backend apply them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.protocol import Backend, Table
from gbdt_gpu.backends.records import BinLayout
from gbdt_gpu.data.edges import distinct_values, upper_edges
from gbdt_gpu.data.exact import integer_weights
from gbdt_gpu.formulas.random import random_bits

SAMPLE_ROWS = 200_000
# Features are taken from the sample in groups that span a cache line.
_GROUP = 16


@dataclass(frozen=True)
class BinnedTable:
    layout: BinLayout
    bins: Any  # belongs to the backend


class _Feature(NamedTuple):
    upper: np.ndarray
    # The distinct values, if each has a bin to itself.
    levels: np.ndarray | None


def sample_rows(n_rows: int, seed: int) -> slice | np.ndarray:
    """One random row from each of SAMPLE_ROWS equal runs, so that sorted tables are covered."""
    if n_rows <= SAMPLE_ROWS:
        return slice(None)
    borders = n_rows * np.arange(SAMPLE_ROWS + 1) // SAMPLE_ROWS
    bits = random_bits(seed, np.arange(SAMPLE_ROWS))
    return borders[:-1] + (bits % np.diff(borders).astype(np.uint64)).astype(np.int64)


def _feature(values: np.ndarray, weights: np.ndarray | None, n_bins: int) -> _Feature:
    distinct, mass = distinct_values(values, weights)
    return _Feature(upper_edges(distinct, mass, n_bins), distinct if len(mass) <= n_bins else None)


def _from_sample(
    sample: np.ndarray, weights: np.ndarray | None, n_bins: int, threads: int
) -> list[_Feature]:
    if weights is not None:
        weights = integer_weights(weights)
    size = min(_GROUP, -(-sample.shape[1] // threads))

    def from_group(first: int) -> list[_Feature]:
        columns = np.ascontiguousarray(sample[:, first : first + size]).T
        return [_feature(column, weights, n_bins) for column in columns]

    with ThreadPoolExecutor(threads) as pool:
        groups = pool.map(from_group, range(0, sample.shape[1], size))
        return [feature for group in groups for feature in group]


def _layout(features: list[_Feature]) -> BinLayout:
    upper, levels = [], []
    for feature in features:
        upper.append(np.append(np.nan, feature.upper))
        own = np.full(len(upper[-1]), np.nan)
        if feature.levels is not None:
            # Where no value has been seen, any finite one must count as new.
            own[1:] = feature.levels if len(feature.levels) else np.inf
        levels.append(own)
    offsets = np.cumsum([0, *map(len, upper)], dtype=np.int64)
    return BinLayout(offsets, np.concatenate(upper), np.concatenate(levels))


def _with_rare_values(feature: _Feature, values: np.ndarray, n_bins: int) -> _Feature:
    if feature.levels is None or not len(values):
        return feature
    widened = _feature(np.append(feature.levels, values), None, n_bins)
    return feature if widened.levels is None else widened


def bin_table(
    backend: Backend,
    table: Table,
    weights: np.ndarray | None,
    max_bin: int,
    seed: int,
    threads: int,
) -> BinnedTable:
    n_bins = max_bin - 1  # one is for missing values
    rows = sample_rows(table.shape[0], seed)
    features = _from_sample(
        table.read(rows), None if weights is None else weights[rows], n_bins, threads
    )
    layout = _layout(features)
    bins, strays = backend.bin_table(table, layout)
    if len(strays):
        # The sample missed rare values in columns that have few. They too get a bin each.
        strays = strays[np.argsort(strays["feature"])]
        columns = np.split(
            strays["value"], np.searchsorted(strays["feature"], range(1, len(features)))
        )
        widened = _layout(
            [_with_rare_values(*pair, n_bins) for pair in zip(features, columns, strict=True)]
        )
        if widened.n_cells > layout.n_cells:
            del bins
            return BinnedTable(widened, backend.bin_table(table, widened)[0])
    return BinnedTable(layout, bins)
