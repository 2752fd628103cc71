"""Whether a table's bins are kept whole or in pages, and how much room those have."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.paged import POOL_BYTES, Pages
from gbdt_gpu.backends.protocol import AnyTable, Backend, HeldTable
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.vectors import Array
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.params.sizes import in_units

logger = logging.getLogger("gbdt_gpu")

# Histograms, a page and a validation set may each take one part in so many of the memory.
_PARTS = 16
_MOST_PAGES = 256
# Without a limit, a fit takes at most this share of the free memory.
_SHARE = 0.85
_ENTRY_BYTES = 9


@dataclass(frozen=True)
class Budget:
    """`limit` is the user's, if there is one. `host` is the memory that the process can have."""

    limit: int | None
    host: float
    # What a fit keeps for each row, beside its bins.
    row_bytes: int = 0

    def _room(self, backend: Backend) -> float:
        free = backend.free_bytes()
        return min(self.limit or np.inf, _SHARE * (self.host if free is None else free))

    def for_histograms(self, backend: Backend) -> int:
        own = backend.histogram_budget()
        return own if self.limit is None else min(own, self.limit // _PARTS)

    def hold(self, backend: Backend, table: AnyTable) -> HeldTable:
        """Raw values stay with the backend only if there is room to spare."""
        n_rows, width = table.shape
        cells = 2 * table.matrix.nnz if isinstance(table, SparseTable) else n_rows * width
        fits = cells * table.dtype.itemsize <= self._room(backend) / (_PARTS if self.limit else 2)
        return backend.hold(table) if n_rows and fits else _Streamed(backend, table)

    def plan(self, backend: Backend, layout: BinLayout, n_rows: int, entries: float) -> "Plan":
        """`entries` is a row's mean number of listed cells."""
        row_bytes = backend.bin_bytes(layout) + _ENTRY_BYTES * entries + 8 * bool(layout.n_sparse)
        whole = max(1, self._room(backend))
        state = n_rows * self.row_bytes
        room = whole - state - min(self.for_histograms(backend), whole / _PARTS)
        if n_rows * row_bytes <= room:
            return Plan([slice(0, n_rows)] * bool(n_rows), np.inf, 0)
        if self.limit and state > self.limit:
            logger.warning(
                "gbdt_gpu: scores and gradients alone take %s, which is above memory_limit",
                in_units(state),
            )
        count = min(n_rows, _MOST_PAGES, int(n_rows * row_bytes * _PARTS // whole) + 1)
        rows = [slice(n_rows * i // count, n_rows * (i + 1) // count) for i in range(count)]
        # Two pages are on their way, and one is being binned.
        room -= min(POOL_BYTES, whole / _PARTS) + 3 * row_bytes * n_rows / max(1, count)
        return Plan(rows, room, self.limit or self.host / 2)


@dataclass(frozen=True)
class Plan:
    rows: list[slice]
    # For pages in the backend's memory; and if that is a GPU's, in the host's.
    room: float
    host_room: float

    @property
    def is_whole(self) -> bool:
        return self.room == np.inf and len(self.rows) == 1

    def stored(self, backend: Backend, pages: Iterable[Any]) -> Pages:
        store = backend.page_store(self.room, self.host_room)
        for bins in pages:
            store.add(bins)
            del bins  # or it would last while the next is made
        store.seal()
        return Pages(store, self.rows)


def announce(backend: Backend, pages: Pages, asked: bool) -> None:
    """More loudly, unless a limit has `asked` for pages."""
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
            found = self.backend.predict(
                self.table, forest, None, v.get(scores).reshape(-1, n_rows)
            )
            v.apply(moved, v.put(found), 0.0, 0.0, out=scores)
