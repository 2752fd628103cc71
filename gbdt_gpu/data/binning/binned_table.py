"""Bin a table: plan its bins and its storage from a sample, and check the plan on all rows."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.paged import Pages
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import STRAY
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.backends.thread_pool import ThreadPool
from gbdt_gpu.data.binning import bins, bundling
from gbdt_gpu.data.binning.paging import Budget, window
from gbdt_gpu.data.binning.sample import Sample, take_sample
from gbdt_gpu.data.binning.sparse import bin_filled_values
from gbdt_gpu.data.table.host_tables import home_gpu
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.params import Params


@dataclass(frozen=True)
class BinnedTable:
    """Every row's bin in every feature, and the layout that says what the bins mean."""

    layout: BinLayout
    bins: Any  # belongs to the backend; or is Pages

    @property
    def pages(self) -> Pages | None:
        return self.bins if isinstance(self.bins, Pages) else None


def _distinct(strays: np.ndarray) -> np.ndarray:
    ordered = strays[np.lexsort((strays["value"], strays["feature"]))]
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]  # type: ignore[no-any-return]


@dataclass
class _Binner:
    """Passes over all rows. Each pass leaves its result, and what the sample had missed."""

    backend: Backend
    table: AnyTable
    targets: Targets
    budget: Budget | None
    pool: Executor
    sample: Sample
    # The numbers that the table's features have among the user's.
    features: np.ndarray
    # Features and bundles that the sample has filled in fewer rows than this are stored sparsely.
    least_filled: float
    # Whether bundles may lose values. They are then kept, since the model depends on them.
    is_lossy: bool
    # The values that lack a bin, in features that have a bin for each value.
    strays: np.ndarray = field(init=False)
    # By feature, the number of values that were lost to another feature of its bundle.
    conflicts: np.ndarray = field(init=False)

    def _layout(self, unbundled: BinLayout, bundles: list[np.ndarray]) -> BinLayout:
        filled, least = self.sample.filled, self.least_filled
        bundles = [bundle for bundle in bundles if self.is_lossy or filled[bundle].sum() >= least]
        loose = np.ones(len(filled), bool)
        for bundle in bundles:
            loose[bundle] = False
        alone = loose & (filled >= least)
        if not bundles:
            alone[np.argmax(filled)] = True
        return bundling.arrange(unbundled, bundles, alone, loose & ~alone)

    def _bin_page(self, page: AnyTable, layout: BinLayout) -> Any:
        if isinstance(page, SparseTable) or layout.n_sparse:
            columns, sparse, strays, lost = bin_filled_values(page, layout, self.pool)
            page_bins = self.backend.adopt_bins(self.result.layout, columns, sparse)
        else:
            page_bins, strays, lost = self.backend.bin_table(page, layout)
        self.strays = np.append(self.strays, _distinct(strays))
        self.conflicts[layout.features] += lost
        return page_bins

    def run(self, unbundled: BinLayout, bundles: list[np.ndarray]) -> None:
        backend, table, budget = self.backend, self.table, self.budget
        layout = self._layout(unbundled, bundles)
        # This frees the last pass's bins before new ones are made.
        self.result = BinnedTable(replace(layout, features=self.features[layout.features]), None)
        self.strays = np.empty(0, STRAY)
        self.conflicts = np.zeros(unbundled.n_places, np.int64)
        sparse_features = layout.features[layout.first_sparse :]
        sparse_per_row = self.sample.filled[sparse_features].sum() / self.sample.n_rows
        plan = budget.plan(backend, layout, table.shape[0], sparse_per_row) if budget else None
        if plan is None or (plan.is_whole and not self.targets.shard):
            all_bins = self._bin_page(table, layout)
        else:
            pages = (self._bin_page(window(table, rows), layout) for rows in plan.rows)
            all_bins = plan.stored(backend, pages)
        self.result = replace(self.result, bins=all_bins)
        self.strays = np.concatenate(self.targets.collective.gather(self.strays))
        self.conflicts = self.targets.collective.sum(self.conflicts)


def _bin_all_rows(
    binner: _Binner, params: Params, category_counts: Mapping[int, int], thin: bool
) -> BinnedTable:
    """One pass, and another for each kind of thing that the sample turns out to have missed."""
    sample, features, blank = binner.sample, binner.features, binner.table.blank
    max_bin, rate = params.max_bin, params.max_conflict_rate

    def bin_in_bundles(layout: BinLayout) -> list[np.ndarray]:
        bundles = []
        if params.enable_bundle:
            bundles = bundling.find_bundles(sample, layout.sizes, thin, rate)
        binner.run(layout, bundles)
        return bundles

    categorical, counts = np.array(list(category_counts.items()), np.int64).reshape(-1, 2).T
    limits = bins.bin_limits(sample, max_bin, np.isin(features, categorical))
    layout = bins.unbundled_layout(sample.edges(limits), blank)
    stored = np.isin(categorical, features)
    positions = np.searchsorted(features, categorical[stored])
    layout = bins.with_all_categories(layout, positions, counts[stored], blank)
    bundles = bin_in_bundles(layout)
    if len(binner.strays):
        widened = bins.with_strays(layout, binner.strays, limits, max_bin, blank)
        if widened.n_bins > layout.n_bins:
            layout = widened.without_exact_values()
            bundles = bin_in_bundles(layout)
    kept = bundling.within_limit(bundles, binner.conflicts, int(rate * binner.targets.n_total))
    if sum(map(len, kept)) < sum(map(len, bundles)):
        binner.run(layout.without_exact_values(), kept)
    return binner.result


def bin_table(
    backend: Backend,
    table: AnyTable,
    targets: Targets,
    params: Params,
    category_counts: Mapping[int, int] = {},
    budget: Budget | None = None,
) -> BinnedTable:
    """Bin a table of features on a backend. Without a `budget`, the bins are never paged.

    `category_counts` has the features of category numbers, which must be their bins too, each with
    its largest number.
    """
    width, used = table.shape[1], None
    if isinstance(table, SparseTable):
        table = table.without_unused(targets.collective)
        used = table.used
    with ThreadPool(params.threads) as pool:
        max_bytes = (budget and budget.limit) or np.inf
        sample = take_sample(backend, table, targets, params, max_bytes=max_bytes, pool=pool)
        thin = bundling.is_thin(sample, width)
        # Sparse storage pays only where it takes most of a table. It is made on the host.
        may_be_sparse = thin and not targets.collective.max(home_gpu(table) is not None)
        binner = _Binner(
            backend=backend,
            table=table,
            targets=targets,
            budget=budget,
            pool=pool,
            sample=sample,
            features=np.arange(width) if used is None else used,
            least_filled=bins.THIN * sample.n_rows * may_be_sparse,
            is_lossy=params.max_conflict_rate > 0,
        )
        return _bin_all_rows(binner, params, category_counts, thin)
