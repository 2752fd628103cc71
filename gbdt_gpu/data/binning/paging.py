"""Whether a table's bins are kept whole or in pages, and how much memory those may take."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.paged import POOL_BYTES, Pages
from gbdt_gpu.backends.protocol import Backend, HeldTable
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable, Table
from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.data.table.columns import RowIndex
from gbdt_gpu.data.table.host_tables import HostTable
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.params.sizes import in_units

logger = logging.getLogger("gbdt_gpu")

# Histograms, a page and a validation set may each take one part in so many of the memory.
_PARTS = 16
# On a GPU, histograms that do not fit cost far more passes over the pages than their memory would.
_GPU_HISTOGRAM_PARTS = 4
_MOST_PAGES = 256
# Without a limit, a fit takes at most this share of the free memory.
_SHARE = 0.85
_SPARSE_BIN_BYTES = 9


@dataclass(frozen=True)
class Budget:
    """The memory that a fit may use, in bytes, and how it is shared out."""

    limit: int | None  # the user's memory_limit
    host: float  # this worker's share of the host's memory
    # What a fit keeps for each row, beside its bins.
    row_bytes: int = 0
    # How many fits keep histograms side by side.
    n_fits: int = 1
    # The most rows that a round samples, if a GPU would gather them.
    sample_rows: int = 0
    # The most histograms that a fit can use, if they are on a GPU.
    n_histograms: int = 0

    def _available(self, backend: Backend) -> float:
        free = self.host if backend.uses_host_memory else backend.free_bytes()
        return min(self.limit or np.inf, _SHARE * free)

    def for_histograms(self, backend: Backend) -> int:
        usual = backend.histogram_budget()
        parts = _PARTS if backend.uses_host_memory else _GPU_HISTOGRAM_PARTS
        return (usual if self.limit is None else min(usual, self.limit // parts)) // self.n_fits

    def hold(self, backend: Backend, table: AnyTable) -> HeldTable:
        """Raw values stay with the backend only if there is memory to spare."""
        n_rows, width = table.shape
        n_values = 2 * table.matrix.nnz if isinstance(table, SparseTable) else n_rows * width
        fits = n_values * table.dtype.itemsize <= self._available(backend) / (
            _PARTS if self.limit else 2
        )
        return backend.hold(table) if n_rows and fits else _Streamed(backend, table)

    def plan(
        self, backend: Backend, layout: BinLayout, n_rows: int, sparse_per_row: float
    ) -> "PagePlan":
        """`sparse_per_row` is a row's mean number of sparsely stored bins."""
        row_bytes = (
            backend.bin_bytes(layout)
            + _SPARSE_BIN_BYTES * sparse_per_row
            + 8 * bool(layout.n_sparse)
        )
        whole = max(1, self._available(backend))
        state_bytes = n_rows * self.row_bytes * self.n_fits
        wanted_bytes = self.n_fits * self.n_histograms * layout.histogram_bytes
        pool_bytes = min(
            self.n_fits * self.for_histograms(backend), max(wanted_bytes, whole / _PARTS)
        )
        capacity = whole - state_bytes - pool_bytes
        if n_rows * row_bytes <= capacity:
            return PagePlan([slice(0, n_rows)] * bool(n_rows), np.inf, 0)
        if self.limit and state_bytes > self.limit:
            logger.warning(
                "gbdt_gpu: scores and gradients alone take %s, which is above memory_limit",
                in_units(state_bytes),
            )
        count = min(n_rows, _MOST_PAGES, int(n_rows * row_bytes * _PARTS // whole) + 1)
        rows = [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
        # A batch is added up beside the pool. On a GPU, it is about half of those in the pool.
        capacity -= max(min(POOL_BYTES, whole / _PARTS), min(wanted_bytes, pool_bytes) / 2)
        # Two pages are being copied, and one is being binned.
        capacity -= 3 * row_bytes * n_rows / max(1, count)
        sample_bytes = self.sample_rows * (row_bytes + self.row_bytes) * self.n_fits
        # A sample takes the place of pages, which must then be copied too: but only twice a round.
        pays = sample_bytes <= min(capacity, 2 * (n_rows * row_bytes - capacity))
        gathers = pays and not layout.n_sparse
        return PagePlan(
            rows=rows,
            capacity=capacity - gathers * sample_bytes,
            host_capacity=min(self.limit or np.inf, self.host / 2),
            sample_rows=gathers * self.sample_rows,
        )


@dataclass(frozen=True)
class PagePlan:
    """The rows of each page, and the bytes that pages may take before they go to disk."""

    rows: list[slice]
    # In the backend's memory; and if that is a GPU's, in the host's.
    capacity: float
    host_capacity: float
    # As in `Pages`.
    sample_rows: int = 0

    @property
    def is_whole(self) -> bool:
        return self.capacity == np.inf and len(self.rows) == 1

    def stored(self, backend: Backend, pages: Iterable[Any]) -> Pages:
        """Put the binned pages into the backend's store, one at a time."""
        store = backend.page_store(self.capacity, self.host_capacity)
        for bins in pages:
            store.add(bins)
            del bins  # or it would last while the next is made
        store.seal()
        return Pages(store, self.rows, self.sample_rows)


def announce(backend: Backend, pages: Pages, asked: bool) -> None:
    """Log where pages are kept. It is a warning, unless a memory limit has `asked` for pages."""
    places = list(pages.store.places.items())
    if any(n_bytes for _, n_bytes in places[1:]):
        where = ", ".join(f"{in_units(n_bytes)} in {place}" for place, n_bytes in places if n_bytes)
        logger.log(
            logging.INFO if asked else logging.WARNING,
            "gbdt_gpu: the bins do not fit, so they stream through %s in %d pages: %s",
            backend.description,
            len(pages.rows),
            where.replace("in disk", "on disk"),
        )


@dataclass(frozen=True)
class _Streamed:
    """A `HeldTable` that is read again for each use."""

    backend: Backend
    table: AnyTable

    def add(self, forest: Forest, scores: Array) -> None:
        if n_rows := self.table.shape[0]:
            v = self.backend.vectors
            before = v.get(scores).reshape(-1, n_rows)
            after = self.backend.predict(self.table, forest, None, before)
            v.apply(moved, v.put(after), 0.0, 0.0, out=scores)


class _Window:
    """A `Table` of a run of another's rows."""

    def __init__(self, table: HostTable, rows: slice) -> None:
        self._table, self._start = table, rows.start
        self.shape = rows.stop - rows.start, table.shape[1]
        self.dtype, self.blank, self.is_by_column = table.dtype, table.blank, table.is_by_column

    def _in_table(self, rows: RowIndex) -> RowIndex:
        if not isinstance(rows, slice):
            return rows + self._start  # type: ignore[no-any-return]
        start, stop, _ = rows.indices(self.shape[0])
        return slice(self._start + start, self._start + stop)

    def read(self, rows: RowIndex) -> np.ndarray:
        return self._table.read(self._in_table(rows))

    def copy_into(self, out: np.ndarray, rows: RowIndex, columns: slice) -> None:
        self._table.copy_into(out, self._in_table(rows), columns)

    def select(self, rows: np.ndarray) -> Table:
        return self._table.select(rows + self._start)


def window(table: AnyTable, rows: slice) -> AnyTable:
    """One page's rows, as a table."""
    if rows.stop - rows.start == table.shape[0]:
        return table
    if isinstance(table, HostTable):  # which reads a run faster than a list of rows
        return _Window(table, rows)
    return table.select(np.arange(rows.start, rows.stop))
