"""Bin a table: plan its bins and its storage from a sample, and check the plan on all rows."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.protocol import AnyTable, Backend
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data import bins, bundling
from gbdt_gpu.data.entries import bin_entries
from gbdt_gpu.data.sample import Sample, take_sample
from gbdt_gpu.data.tables import home_gpu


@dataclass(frozen=True)
class BinnedTable:
    layout: BinLayout
    bins: Any  # belongs to the backend


class Binning(NamedTuple):
    max_bin: int = 256
    seed: int = 0
    bundle: bool = True
    conflict_rate: float = 0.0
    # Features of level numbers, which must be their bins too; each with its number of levels.
    level_features: tuple[tuple[int, int], ...] = ()


class _Pool(ThreadPoolExecutor):
    def map(self, fn: Callable[..., Any], *iterables: Any, **options: Any) -> Iterator[Any]:
        try:
            return super().map(fn, *iterables, **options)
        except RuntimeError:  # no thread can start, as when the main one has ended
            return map(fn, *iterables)


class _Binner:
    """Passes over all rows. After each, `strays` and `conflicts` say what the sample had missed."""

    def __init__(
        self,
        backend: Backend,
        table: AnyTable,
        sample: Sample,
        thin: bool,
        lossy: bool,
        pool: Executor,
    ) -> None:
        self._backend, self._table, self._pool = backend, table, pool
        self._filled, self._lossy = sample.filled, lossy
        # Listing pays only where it takes most of a table. It is done on the host.
        lists = thin and home_gpu(table) is None
        self._fewest = bins.THIN * sample.n_rows * lists

    def _layout(self, plain: BinLayout, bundles: list[np.ndarray]) -> BinLayout:
        filled = self._filled
        bundles = [b for b in bundles if self._lossy or filled[b].sum() >= self._fewest]
        loose = np.ones(len(filled), bool)
        for bundle in bundles:
            loose[bundle] = False
        alone = loose & (filled >= self._fewest)
        if not bundles:
            alone[np.argmax(filled)] = True
        return bundling.arrange(plain, bundles, alone, loose & ~alone)

    def bin(self, plain: BinLayout, bundles: list[np.ndarray]) -> None:
        table, backend = self._table, self._backend
        self.layout = layout = self._layout(plain, bundles)
        self._bins = self._on_host = None  # free the last pass's first
        if isinstance(table, SparseTable) or layout.n_listed:
            columns, entries, self.strays, lost = bin_entries(table, layout, self._pool)
            self._on_host = columns, entries
        else:
            self._bins, self.strays, lost = backend.bin_table(table, layout)
        self.conflicts = np.zeros(plain.n_places, np.int64)
        self.conflicts[layout.features] = lost

    def result(self, features: np.ndarray) -> BinnedTable:
        """`features` gives the table's features their numbers."""
        layout = replace(self.layout, features=features[self.layout.features])
        if self._on_host is not None:
            self._bins = self._backend.adopt_bins(layout, *self._on_host)
        return BinnedTable(layout, self._bins)


def _bin(
    backend: Backend,
    table: AnyTable,
    weights: np.ndarray | None,
    binning: Binning,
    numbering: tuple[np.ndarray, int],
    pool: Executor,
) -> _Binner:
    """One pass, and another for each kind of thing that the sample turns out to have missed.

    `numbering` is the table's features among the user's, and how many those are.
    """
    sample, rate = take_sample(table, weights, binning.seed, pool), binning.conflict_rate
    numbered, counts = np.array(binning.level_features, np.int64).reshape(-1, 2).T
    limits = bins.bin_limits(sample, binning.max_bin, np.isin(numbering[0], numbered), pool)
    thin = bundling.is_thin(sample, numbering[1])
    binner = _Binner(backend, table, sample, thin, rate > 0, pool)

    def bin_in_bundles(plain: BinLayout) -> list[np.ndarray]:
        bundles = bundling.find_bundles(sample, plain.sizes, thin, rate) if binning.bundle else []
        binner.bin(plain, bundles)
        return bundles

    plain = bins.find_bins(sample, limits, table.blank, pool)
    stored = np.isin(numbered, numbering[0])
    places = np.searchsorted(numbering[0], numbered[stored])
    plain = bins.with_all_levels(plain, places, counts[stored], table.blank)
    bundles = bin_in_bundles(plain)
    if len(binner.strays):
        widened = bins.with_strays(plain, binner.strays, limits, binning.max_bin, table.blank)
        if widened.n_cells > plain.n_cells:
            plain = widened.without_levels()
            bundles = bin_in_bundles(plain)
    kept = bundling.within_limit(bundles, binner.conflicts, int(rate * table.shape[0]))
    if sum(map(len, kept)) < sum(map(len, bundles)):
        binner.bin(plain.without_levels(), kept)
    return binner


def bin_table(
    backend: Backend, table: AnyTable, weights: np.ndarray | None, binning: Binning, threads: int
) -> BinnedTable:
    width, used = table.shape[1], None
    if isinstance(table, SparseTable):
        table = table.without_unused()
        used = table.used
    features = np.arange(width) if used is None else used
    with _Pool(threads) as pool:
        binner = _bin(backend, table, weights, binning, (features, width), pool)
    return binner.result(features)
