"""Training data."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.data import binning, sample
from gbdt_gpu.data.encoding import SETS, Encoding, Plan, fit_encoding
from gbdt_gpu.data.tables import as_input, for_backend
from gbdt_gpu.data.targets import as_labels, as_weights
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import positions

MAX_ROWS = 2**31 - 1


class Dataset:
    """Features, labels and optional row weights, for `train`.

    X is a two-dimensional array on the host or on a GPU, a SciPy sparse matrix, or a frame of
    numbers, text and categories. NaN is a missing value. X is never changed, and copied only if it
    is sparse and not CSR. It is binned by the first `train`, and the bins serve later calls on the
    same device with the same binning, so leave X as it is meanwhile. Rows of weight zero are left
    out.
    """

    def __init__(self, X: Any, y: Any, weight: Any = None) -> None:
        self._input = as_input(X)
        n_rows = self._input.table.shape[0]
        if not 0 < n_rows <= MAX_ROWS:
            raise ValueError(f"X must have from 1 to {MAX_ROWS:,} rows, got {n_rows:,}")
        # Kept whole, so that errors can name rows as the user counts them.
        self._all_labels = self._labels = as_labels(y, n_rows)
        self._weights = None if weight is None else as_weights(weight, n_rows)
        if self._weights is not None and not self._weights.all():
            kept = np.flatnonzero(self._weights)
            self._input = self._input.select(kept)
            self._labels, self._weights = self._labels[kept], self._weights[kept]
        self._cached: tuple[object, Encoding, binning.BinnedTable] | None = None

    def __repr__(self) -> str:
        return f"<Dataset: {len(self._all_labels):,} rows, {self._input.table.shape[1]:,} features>"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cached": None}  # bins may be on a device

    def _binned(self, backend: Backend, params: Params) -> tuple[Encoding, binning.BinnedTable]:
        given, (n_rows, n_columns) = self._input, self._input.table.shape
        declared = positions(
            "categorical_features", params.categorical_features or (), n_columns, given.names
        )
        by_class = find_objective(params.objective).loss.softmax
        zeros = params.zero_as_missing
        plan = Plan(params.max_cat_to_sets, params.max_bin, by_class, params.random_state, zeros)
        seed = params.random_state if n_rows > sample.SAMPLE_ROWS else 0
        how = binning.Binning(params.max_bin, seed, params.enable_bundle, params.max_conflict_rate)
        key = backend.name, how, zeros, declared, (declared or given.coded) and plan
        cached = self._cached
        if cached is None or cached[0] != key:
            self._cached = cached = None  # free the old bins first
            encoding, table = fit_encoding(
                given.with_levels(declared), self._labels, self._weights, plan
            )
            table = for_backend(table, backend)
            sets = tuple(each.feature for each in encoding.lookups if each.kind == SETS)
            how = how._replace(level_features=sets)
            binned = binning.bin_table(backend, table, self._weights, how, params.threads)
            self._cached = cached = key, encoding, binned
        return cached[1:]
