"""The rows from which bin edges and bundles are planned. Dense and sparse give the same answers.

A value is *filled* if it is not the table's blank value: zero, or NaN where zeros are missing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import replace
from typing import Protocol

import numpy as np

from gbdt_gpu.backends.protocol import Backend, CutsSamples, SampleCuts
from gbdt_gpu.backends.sparse import SparseTable, is_filled
from gbdt_gpu.backends.tables import AnyTable, Table
from gbdt_gpu.data.binning.edges import (
    BinEdges,
    Distinct,
    distinct_of_pairs,
    distinct_values,
    edges_of_cuts,
    find_edges,
)
from gbdt_gpu.data.table.columns import RowIndex
from gbdt_gpu.data.table.host_tables import HostTable, from_matrix
from gbdt_gpu.data.targets.exact_sums import integer_weights
from gbdt_gpu.data.targets.shards import Shard
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.data.targets.weights import capped_weights
from gbdt_gpu.formulas.random import random_bits
from gbdt_gpu.params import Params

SAMPLE_ROWS = 200_000
# Features are taken from a dense sample in groups that span a cache line.
_LINE_FEATURES = 16
# About this many values are worked on at once: enough to pay for the calls, and still in cache.
_BATCH_VALUES = 1 << 16


def sample_rows(n_rows: int, seed: int, size: int | None = None) -> RowIndex:
    """One random row from each of `size` equal runs, so that sorted tables are covered."""
    size = size or SAMPLE_ROWS
    if n_rows <= size:
        return slice(None)
    borders = n_rows * np.arange(size + 1) // size
    bits = random_bits(seed, np.arange(size))
    return borders[:-1] + (bits % np.diff(borders).astype(np.uint64)).astype(np.int64)


class Sample(Protocol):
    """What the sampled rows say of each feature."""

    n_rows: int
    # Each feature's number of filled values.
    filled: np.ndarray

    def count_values(self) -> np.ndarray:
        """Each feature's number of distinct values, without NaN."""

    def edges(self, limits: np.ndarray) -> list[BinEdges]:
        """The bins of all features, in order: at most `limits[f]` for f's present values."""

    def filled_rows(self, features: np.ndarray) -> Iterator[np.ndarray]:
        """The rows in which each of some features is filled."""


class _DeviceSample:
    """One pass gives all that is asked of it, unless some limits turn out below `most_bins`."""

    def __init__(
        self, cut: Callable[[np.ndarray], SampleCuts], shape: tuple[int, int], most_bins: int
    ) -> None:
        self.n_rows, self._cut = shape[0], cut
        self._limits = np.full(shape[1], most_bins)
        self._cuts = cut(self._limits)
        self.filled = self._cuts.n_filled

    def count_values(self) -> np.ndarray:
        return self._cuts.n_distinct

    def edges(self, limits: np.ndarray) -> list[BinEdges]:
        is_same = np.array_equal(limits, self._limits)
        return [edges_of_cuts(self._cuts if is_same else self._cut(limits), limits)]

    def filled_rows(self, features: np.ndarray) -> Iterator[np.ndarray]:
        return map(self._cuts.filled_rows, features.tolist())


class _HostSample(ABC):
    _pool: Executor

    @abstractmethod
    def groups(self) -> list[slice]:
        """Runs of features, for one thread each."""

    @abstractmethod
    def distinct(self, group: slice) -> Iterator[tuple[slice, Distinct]]:
        """A group's features, a few at a time, and their values."""

    def count_values(self) -> np.ndarray:
        def of_group(group: slice) -> np.ndarray:
            return np.concatenate([np.diff(values.starts) for _, values in self.distinct(group)])

        return np.concatenate(list(self._pool.map(of_group, self.groups())))

    def edges(self, limits: np.ndarray) -> list[BinEdges]:
        def of_group(group: slice) -> list[BinEdges]:
            return [
                find_edges(distinct, limits[features])
                for features, distinct in self.distinct(group)
            ]

        return [edges for part in self._pool.map(of_group, self.groups()) for edges in part]


class _DenseSample(_HostSample):
    def __init__(
        self, table: Table, rows: RowIndex, weights: np.ndarray | None, pool: Executor
    ) -> None:
        self._page, self._weights, self._blank = table.read(rows), weights, table.blank
        self._pool = pool
        self.n_rows, self._width = self._page.shape
        step = 8 * max(1, 2 * _BATCH_VALUES // self._width)
        blocks = [self._page[low : low + step] for low in range(0, self.n_rows, step)]
        self._bits = np.concatenate(list(pool.map(self._filled_bits, blocks)))
        self.filled = np.bitwise_count(self._bits).sum(axis=0, dtype=np.int64)

    def _filled_bits(self, block: np.ndarray) -> np.ndarray:
        """As np.packbits along the rows, which is slow on that axis."""
        marks = is_filled(block, self._blank).view(np.uint8)
        bits = marks[::8].copy()
        for bit in range(1, 8):
            bits[: len(marks[bit::8])] |= marks[bit::8] * np.uint8(1 << bit)
        return bits

    def _least_group(self) -> int:
        return min(_LINE_FEATURES, self._width // 4 + 1)

    def groups(self) -> list[slice]:
        width = self._width
        size = max(self._least_group(), _BATCH_VALUES // self.n_rows)
        return [slice(first, min(first + size, width)) for first in range(0, width, size)]

    def _columns(self, group: slice) -> np.ndarray:
        return np.ascontiguousarray(self._page[:, group]).T

    def distinct(self, group: slice) -> Iterator[tuple[slice, Distinct]]:
        columns = self._columns(group)
        size = max(1, _BATCH_VALUES // self.n_rows)
        for first in range(0, len(columns), size):
            values, weights = columns[first : first + size].copy(), self._weights
            if weights is not None:
                order = np.argsort(values)
                values, weights = np.take_along_axis(values, order, 1), weights[order.ravel()]
            else:
                values.sort()
            starts = self.n_rows * np.arange(len(values) + 1)
            features = slice(group.start + first, group.start + first + len(values))
            yield features, distinct_values(starts, values.ravel(), weights)

    def filled_rows(self, features: np.ndarray) -> Iterator[np.ndarray]:
        for feature in features:
            marks = np.unpackbits(self._bits[:, feature], bitorder="little")
            yield np.flatnonzero(marks.view(bool))


class _FrameSample(_DenseSample):
    """Reads a few columns at a time, and so never holds a copy of them all."""

    def __init__(
        self, table: HostTable, rows: RowIndex, weights: np.ndarray | None, pool: Executor
    ) -> None:
        self._table, self._rows, self._weights, self._pool = table, rows, weights, pool
        self.n_rows, self._width = min(table.shape[0], SAMPLE_ROWS), table.shape[1]

        def bits(group: slice) -> np.ndarray:
            return np.packbits(is_filled(self._columns(group), table.blank), 1, bitorder="little")

        self._bits = np.concatenate(list(pool.map(bits, self.groups()))).T
        self.filled = np.bitwise_count(self._bits).sum(axis=0, dtype=np.int64)

    def _least_group(self) -> int:
        return 1

    def _columns(self, group: slice) -> np.ndarray:
        return self._table.read_columns(self._rows, group)


class _SparseSample(_HostSample):
    def __init__(
        self, table: SparseTable, rows: RowIndex, weights: np.ndarray | None, pool: Executor
    ) -> None:
        starts, features, values = table.sparse_page(rows)
        self._pool = pool
        self.n_rows, self._weights, self._blank = len(starts) - 1, weights, table.blank
        starts = starts.astype(np.int32) if starts[-1] < 2**31 else starts
        shape = self.n_rows, table.shape[1]
        self._columns = type(table.matrix)((values, features, starts), shape).tocsc()
        self.filled = np.diff(self._columns.indptr).astype(np.int64)
        self._total = self.n_rows if weights is None else int(weights.sum())

    def groups(self) -> list[slice]:
        batch = np.cumsum(self.filled + 1) // _BATCH_VALUES
        firsts = np.flatnonzero(np.diff(batch, prepend=-1)).tolist()
        return list(map(slice, firsts, [*firsts[1:], len(batch)]))

    def distinct(self, group: slice) -> Iterator[tuple[slice, Distinct]]:
        starts = self._columns.indptr[group.start : group.stop + 1]
        rows = self._columns.indices[starts[0] : starts[-1]]
        values = self._columns.data[starts[0] : starts[-1]]
        features = np.arange(len(starts) - 1).repeat(np.diff(starts))
        mass = np.ones(len(rows), np.int64) if self._weights is None else self._weights[rows]
        # A feature's absent entries count as one heavy one.
        rest = self._total - np.diff(np.append(0, np.cumsum(mass))[starts - starts[0]])
        gaps = np.flatnonzero(rest)
        values = np.append(values, np.full(len(gaps), self._blank, values.dtype))
        features, mass = np.append(features, gaps), np.append(mass, rest[gaps])
        yield group, distinct_of_pairs(len(rest), features, values, mass)

    def filled_rows(self, features: np.ndarray) -> Iterator[np.ndarray]:
        starts, rows = self._columns.indptr, self._columns.indices
        return (rows[starts[feature] : starts[feature + 1]] for feature in features)


def _gathered(table: AnyTable, rows: np.ndarray, shard: Shard) -> AnyTable:
    """Some rows of every worker, as one table."""
    if not isinstance(table, SparseTable):
        return replace(from_matrix(shard.collect(rows, table.read(rows))), blank=table.blank)
    from scipy.sparse import csr_array, vstack

    starts, features, values = table.sparse_page(rows)
    local = csr_array((values, features, starts), (len(rows), table.shape[1]))
    matrix = vstack(shard.collective.gather(local), "csr")[shard.order(rows)]
    return SparseTable(matrix, matrix.dtype, table.blank, keeps_zeros=table.keeps_zeros)


def take_sample(
    backend: Backend,
    table: AnyTable,
    targets: Targets,
    params: Params,
    *,
    max_bytes: float,
    pool: Executor,
) -> Sample:
    """Every worker gets the whole sample. A device may work on it in `max_bytes` of memory."""
    rows, weights = sample_rows(targets.n_total, params.random_state), targets.weights
    if shard := targets.shard:
        local = np.arange(len(targets)) if isinstance(rows, slice) else shard.local_rows(rows)
        weights = None if weights is None else shard.collect(local, weights[local])
        table, rows = _gathered(table, local, shard), slice(None)
    weights = None if weights is None else integer_weights(capped_weights(weights[rows]))
    if isinstance(table, SparseTable):
        return _SparseSample(table, rows, weights, pool)
    if isinstance(backend, CutsSamples):

        def cut(limits: np.ndarray) -> SampleCuts:
            return backend.cut_sample(table, rows, weights, limits, max_bytes)

        shape = table.shape[0] if isinstance(rows, slice) else len(rows), table.shape[1]
        return _DeviceSample(cut, shape, most_bins=params.max_bin - 1)
    if isinstance(table, HostTable) and isinstance(table.source, tuple):
        return _FrameSample(table, rows, weights, pool)
    return _DenseSample(table, rows, weights, pool)
