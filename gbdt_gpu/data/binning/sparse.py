"""Bin only a table's filled values, on the host, so that the cost grows with their number."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders
from gbdt_gpu.backends.records import STRAY
from gbdt_gpu.backends.sparse import SparseBins, SparsePage, SparseTable, is_filled
from gbdt_gpu.backends.tables import AnyTable, pages

PAGE_BYTES = 1 << 20
_UNSET = np.iinfo(np.uint16).max


class SparselyBinned(NamedTuple):
    """The bins of the dense columns and of the sparse features, and what the sample had missed."""

    columns: np.ndarray  # (columns, rows)
    sparse: SparseBins
    strays: np.ndarray
    conflicts: np.ndarray  # by place


def _read(table: AnyTable, rows: slice) -> SparsePage:
    if isinstance(table, SparseTable):
        return table.sparse_page(rows)
    page = table.read(rows)
    filled = np.flatnonzero(is_filled(page, table.blank))
    starts = np.searchsorted(filled, page.shape[1] * np.arange(len(page) + 1))
    return SparsePage(starts, filled % page.shape[1], page.ravel()[filled])


def _find_bins(layout: BinLayout, places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's bin, numbered through all features, by one binary search for all in step."""
    first = layout.offsets[places]
    bins, remaining = first.copy(), layout.sizes[places] - 1
    for _ in range(int(remaining.max(initial=1) - 1).bit_length()):
        half = remaining >> 1
        bins += half * (layout.upper[bins + half] < values)
        remaining -= half
    return np.where(np.isnan(values), first, bins + 1)


def _strays(
    layout: BinLayout, places: np.ndarray, bins: np.ndarray, values: np.ndarray
) -> np.ndarray:
    exact_values = layout.exact_values[bins]
    missed = np.flatnonzero((values < exact_values) | (values > exact_values))
    strays = np.empty(len(missed), STRAY)
    strays["feature"], strays["value"] = layout.features[places[missed]], values[missed]
    return strays


def _fill_columns(
    layout: BinLayout, places: np.ndarray, bins: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Write a page of the columns. Returns the places of values that lose in a bundle."""
    columns = layout.column_of[places]
    column_bins = (bins - layout.column_offsets[columns]).astype(np.uint16)
    least = np.full(out.shape, _UNSET, np.uint16)
    indices = columns * out.shape[1] + rows
    np.minimum.at(least.ravel(), indices, column_bins)
    out[:] = np.where(least == _UNSET, layout.defaults[layout.first_place[:-1], None], least)
    return places[least.ravel()[indices] != column_bins]


def bin_filled_values(table: AnyTable, layout: BinLayout, pool: Executor) -> SparselyBinned:
    n_rows, first_sparse = table.shape[0], layout.first_sparse
    columns = np.empty((layout.n_columns, n_rows), layout.bin_type)
    default_bins = layout.offsets[:-1] + layout.defaults
    # Features that the sample never had blank, and whose exact values therefore lack it.
    unblank = _strays(
        layout, np.arange(layout.n_places), default_bins, np.full(layout.n_places, table.blank)
    )
    watched = np.isin(layout.features, unblank["feature"])

    def bin_page(rows: slice) -> tuple[np.ndarray, ...]:
        starts, features, values = _read(table, rows)
        places = layout.place_of[features]
        bins = _find_bins(layout, places, values)
        row = np.arange(len(starts) - 1).repeat(np.diff(starts))
        counted = bins != default_bins[places]
        is_sparse = counted & (places >= first_sparse)
        stored = np.flatnonzero(counted ^ is_sparse)
        lost = _fill_columns(layout, places[stored], bins[stored], row[stored], columns[:, rows])
        seen = np.bincount(
            features[watched[places]], minlength=unblank["feature"].max(initial=-1) + 1
        )
        blanks = unblank[seen[unblank["feature"]] < len(starts) - 1]
        return (
            np.bincount(row[is_sparse], minlength=len(starts) - 1),
            (bins[is_sparse] - layout.offsets[first_sparse]).astype(np.uint32),
            np.append(_strays(layout, places, bins, values), blanks),
            lost,
        )

    parts = pool.map(bin_page, pages(table, PAGE_BYTES))
    counts, bins, strays, lost = map(np.concatenate, zip(*parts, strict=True))
    conflicts = np.bincount(lost, minlength=layout.n_places)
    return SparselyBinned(columns, SparseBins(borders(counts), bins), strays, conflicts)
