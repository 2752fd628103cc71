"""Bin a table entry by entry, on the host, at a cost that follows its filled values."""

from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders
from gbdt_gpu.backends.protocol import AnyTable, pages
from gbdt_gpu.backends.records import STRAY
from gbdt_gpu.backends.sparse import SparseBins, SparsePage, SparseTable, is_filled

PAGE_BYTES = 1 << 20
_UNSET = np.iinfo(np.uint16).max


class BinnedEntries(NamedTuple):
    columns: np.ndarray  # (columns, rows)
    entries: SparseBins
    strays: np.ndarray
    conflicts: np.ndarray  # by place


def _read(table: AnyTable, rows: slice) -> SparsePage:
    if isinstance(table, SparseTable):
        return table.entries(rows)
    page = table.read(rows)
    found = np.flatnonzero(is_filled(page, table.blank))
    starts = np.searchsorted(found, page.shape[1] * np.arange(len(page) + 1))
    return SparsePage(starts, found % page.shape[1], page.ravel()[found])


def _find_cells(layout: BinLayout, places: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A binary search for all values in step."""
    first = layout.offsets[places]
    cells, remaining = first.copy(), layout.sizes[places] - 1
    for _ in range(int(remaining.max(initial=1) - 1).bit_length()):
        half = remaining >> 1
        cells += half * (layout.upper[cells + half] < values)
        remaining -= half
    return np.where(np.isnan(values), first, cells + 1)


def _strays(
    layout: BinLayout, places: np.ndarray, cells: np.ndarray, values: np.ndarray
) -> np.ndarray:
    levels = layout.exact_values[cells]
    found = np.flatnonzero((values < levels) | (values > levels))
    strays = np.empty(len(found), STRAY)
    strays["feature"], strays["value"] = layout.features[places[found]], values[found]
    return strays


def _fill_columns(
    layout: BinLayout, places: np.ndarray, cells: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> np.ndarray:
    """Write a page of the columns. Returns the places of entries that lose to an earlier one."""
    columns = layout.column_of[places]
    bins = (cells - layout.column_offsets[columns]).astype(np.uint16)
    least, at = np.full(out.shape, _UNSET, np.uint16), columns * out.shape[1] + rows
    np.minimum.at(least.ravel(), at, bins)
    out[:] = np.where(least == _UNSET, layout.defaults[layout.first_place[:-1], None], least)
    return places[least.ravel()[at] != bins]


def bin_entries(table: AnyTable, layout: BinLayout, pool: Executor) -> BinnedEntries:
    n_rows, first_sparse = table.shape[0], layout.first_sparse
    columns = np.empty((layout.n_columns, n_rows), layout.bin_type)
    default_cells = layout.offsets[:-1] + layout.defaults
    # Features that the sample never had blank, and whose levels therefore lack that value.
    unblank = _strays(
        layout, np.arange(layout.n_places), default_cells, np.full(layout.n_places, table.blank)
    )
    watched = np.isin(layout.features, unblank["feature"])

    def bin_page(rows: slice) -> tuple[np.ndarray, ...]:
        starts, features, values = _read(table, rows)
        places = layout.place_of[features]
        cells = _find_cells(layout, places, values)
        row = np.arange(len(starts) - 1).repeat(np.diff(starts))
        counted = cells != default_cells[places]
        listed = counted & (places >= first_sparse)
        stored = np.flatnonzero(counted ^ listed)
        lost = _fill_columns(layout, places[stored], cells[stored], row[stored], columns[:, rows])
        seen = np.bincount(
            features[watched[places]], minlength=unblank["feature"].max(initial=-1) + 1
        )
        blanks = unblank[seen[unblank["feature"]] < len(starts) - 1]
        return (
            np.bincount(row[listed], minlength=len(starts) - 1),
            (cells[listed] - layout.offsets[first_sparse]).astype(np.uint32),
            np.append(_strays(layout, places, cells, values), blanks),
            lost,
        )

    parts = pool.map(bin_page, pages(table, PAGE_BYTES))
    counts, cells, strays, lost = map(np.concatenate, zip(*parts, strict=True))
    conflicts = np.bincount(lost, minlength=layout.n_places)
    return BinnedEntries(columns, SparseBins(borders(counts), cells), strays, conflicts)
