"""Take a SciPy sparse matrix as a table, without making it dense or changing it."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable, is_filled
from gbdt_gpu.backends.tables import float_type
from gbdt_gpu.data.table.columns import Column


def from_scipy(X: Any) -> SparseTable:
    """CSR is read in place. Other formats are copied to it."""
    from scipy.sparse import coo_array, csr_array

    if X.dtype.kind not in "biuf":
        raise TypeError(f"X must hold real numbers, but holds {X.dtype}")
    try:
        # SciPy's own loops trust the indices. Its checks may replace a matrix's attributes.
        if X.format == "coo":
            X = coo_array((X.data, X.coords), X.shape)
        elif hasattr(X, "check_format"):
            X = copy.copy(X)
            X.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"X is a damaged sparse matrix: {error}") from error
    X = X.tocsr()
    return SparseTable(csr_array((X.data, X.indices, X.indptr), X.shape), float_type(X.dtype))


def with_columns(table: SparseTable, columns: Mapping[int, Column], width: int) -> SparseTable:
    """The table with some columns replaced or added, so that it is `width` columns wide."""
    from scipy.sparse import csr_array, hstack

    starts, features, values = table.sparse_page(slice(None))
    original = csr_array((values.astype(np.float64), features, starts), table.shape)
    sources = np.arange(width)
    sources[list(columns)] = table.shape[1] + np.arange(len(columns))
    added = np.stack([column[:] for column in columns.values()], axis=1)
    stored = np.nonzero(is_filled(added, table.blank))
    joined = hstack([original, csr_array((added[stored], stored), added.shape)], format="csr")
    return replace(table, matrix=joined[:, sources], dtype=np.dtype(np.float64), kept=None)
