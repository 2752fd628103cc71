"""Bin a table: plan its bins and its storage from a sample, and check the plan on all rows."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.paged import Pages
from gbdt_gpu.backends.protocol import AnyTable, Backend
from gbdt_gpu.backends.records import STRAY
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.thread_pool import ThreadPool
from gbdt_gpu.data.binning import bins, bundling
from gbdt_gpu.data.binning.paging import Budget
from gbdt_gpu.data.binning.sample import Sample, take_sample
from gbdt_gpu.data.binning.sparse import bin_entries
from gbdt_gpu.data.binning.windows import window
from gbdt_gpu.data.table.host_tables import home_gpu
from gbdt_gpu.data.targets.targets import Targets


@dataclass(frozen=True)
class BinnedTable:
    layout: BinLayout
    bins: Any  # belongs to the backend; or is Pages

    @property
    def pages(self) -> Pages | None:
        return self.bins if isinstance(self.bins, Pages) else None


class Binning(NamedTuple):
    max_bin: int = 256
    seed: int = 0
    bundle: bool = True
    conflict_rate: float = 0.0
    # Features of level numbers, which must be their bins too; each with its number of levels.
    category_features: tuple[tuple[int, int], ...] = ()


class _Binner:
    """Passes over all rows. After each, `strays` and `conflicts` say what the sample had missed."""

    strays: np.ndarray
    conflicts: np.ndarray

    def __init__(
        self, job: "_Job", sample: Sample, thin: bool, lossy: bool, pool: Executor
    ) -> None:
        self._job, self._pool = job, pool
        self._filled, self._n_sampled, self._lossy = sample.filled, sample.n_rows, lossy
        # Listing pays only where it takes most of a table. It is done on the host.
        lists = thin and not job.targets.collective.max(home_gpu(job.table) is not None)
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

    def _bin_page(self, rows: slice, layout: BinLayout, named: BinLayout) -> Any:
        backend, table = self._job.backend, window(self._job.table, rows)
        if isinstance(table, SparseTable) or layout.n_sparse:
            columns, entries, strays, lost = bin_entries(table, layout, self._pool)
            found = backend.adopt_bins(named, columns, entries)
        else:
            found, strays, lost = backend.bin_table(table, layout)
        self.strays = np.append(self.strays, _distinct(strays))
        self.conflicts[layout.features] += lost
        return found

    def bin(self, plain: BinLayout, bundles: list[np.ndarray]) -> None:
        backend, table, targets, budget, features = self._job
        layout = self._layout(plain, bundles)
        named = replace(layout, features=features[layout.features])
        self.result = BinnedTable(named, None)  # free the last pass's first
        self.strays, self.conflicts = np.empty(0, STRAY), np.zeros(plain.n_places, np.int64)
        entries = self._filled[layout.features[layout.first_sparse :]].sum() / self._n_sampled
        plan = budget.plan(backend, layout, table.shape[0], entries) if budget else None
        if plan is None or (plan.is_whole and not targets.shard):
            found = self._bin_page(slice(0, table.shape[0]), layout, named)
        else:
            found = plan.stored(backend, (self._bin_page(own, layout, named) for own in plan.rows))
        self.result = BinnedTable(named, found)
        self.strays = np.concatenate(targets.collective.gather(self.strays))
        self.conflicts = targets.collective.sum(self.conflicts)


def _distinct(strays: np.ndarray) -> np.ndarray:
    ordered = strays[np.lexsort((strays["value"], strays["feature"]))]
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]  # type: ignore[no-any-return]


class _Job(NamedTuple):
    backend: Backend
    table: AnyTable
    targets: Targets
    budget: Budget | None
    # The numbers that the table's features have among the user's.
    features: np.ndarray


def _bin(job: _Job, binning: Binning, width: int, pool: Executor) -> BinnedTable:
    """One pass, and another for each kind of thing that the sample turns out to have missed."""
    table, rate = job.table, binning.conflict_rate
    room = (job.budget and job.budget.limit) or np.inf
    sample = take_sample(
        job.backend,
        table,
        job.targets,
        seed=binning.seed,
        max_bin=binning.max_bin,
        room=room,
        pool=pool,
    )
    numbered, counts = np.array(binning.category_features, np.int64).reshape(-1, 2).T
    limits = bins.bin_limits(sample, binning.max_bin, np.isin(job.features, numbered))
    thin = bundling.is_thin(sample, width)
    binner = _Binner(job, sample, thin, rate > 0, pool)

    def bin_in_bundles(plain: BinLayout) -> list[np.ndarray]:
        bundles = bundling.find_bundles(sample, plain.sizes, thin, rate) if binning.bundle else []
        binner.bin(plain, bundles)
        return bundles

    plain = bins.find_bins(sample, limits, table.blank)
    stored = np.isin(numbered, job.features)
    places = np.searchsorted(job.features, numbered[stored])
    plain = bins.with_all_categories(plain, places, counts[stored], table.blank)
    bundles = bin_in_bundles(plain)
    if len(binner.strays):
        widened = bins.with_strays(plain, binner.strays, limits, binning.max_bin, table.blank)
        if widened.n_cells > plain.n_cells:
            plain = widened.without_exact_values()
            bundles = bin_in_bundles(plain)
    kept = bundling.within_limit(bundles, binner.conflicts, int(rate * job.targets.n_total))
    if sum(map(len, kept)) < sum(map(len, bundles)):
        binner.bin(plain.without_exact_values(), kept)
    return binner.result


def bin_table(
    backend: Backend,
    table: AnyTable,
    targets: Targets,
    binning: Binning,
    threads: int,
    budget: Budget | None = None,
) -> BinnedTable:
    """Without a `budget`, the bins are kept whole."""
    width, used = table.shape[1], None
    if isinstance(table, SparseTable):
        table = table.without_unused(targets.collective)
        used = table.used
    job = _Job(backend, table, targets, budget, np.arange(width) if used is None else used)
    with ThreadPool(threads) as pool:
        return _bin(job, binning, width, pool)
