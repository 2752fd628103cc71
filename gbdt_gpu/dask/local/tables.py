"""A fit's rows, as the processes of a local cluster get them.

Arrays are written once, to a temporary file that every worker maps. Columns that are on disk
already stay where they are. No file has a name: the workers inherit them open.
"""

import io
import math
import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.cuda.foreign import DeviceTable
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.host_tables import HostTable, on_host
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.table.temporary_files import ColumnFile, ColumnOnDisk
from gbdt_gpu.data.targets.shards import Shard
from gbdt_gpu.data.targets.targets import Targets

Sets = Mapping[str | None, RawData]

_PIECE_BYTES = 16 << 20


class _InheritedFile(ColumnFile):
    def __init__(self, descriptor: int) -> None:
        self._file = open(descriptor, "rb", buffering=0, closefd=False)  # noqa: SIM115
        self._size, self._map = os.fstat(descriptor).st_size, None


class _StoredArray(NamedTuple):
    offset: int
    dtype: np.dtype
    shape: tuple[int, ...]
    order: Any  # "C" or "F"


class StoredSets(NamedTuple):
    """A pickle that refers to arrays by their numbers, and to files by their descriptors."""

    pickled: bytes
    descriptor: int
    arrays: list[_StoredArray]

    def load(self) -> Sets:
        open_file = cache(_InheritedFile)

        def persistent_load(reference: tuple[str, Any]) -> Any:
            kind, key = reference
            if kind == "file":
                return open_file(key)
            if kind == "constant":
                return np.broadcast_to(*key)
            offset, dtype, shape, order = self.arrays[key]
            values = ColumnOnDisk(open_file(self.descriptor), offset, dtype, math.prod(shape))
            return values.mapped().reshape(shape, order=order)

        unpickler = pickle.Unpickler(io.BytesIO(self.pickled))
        unpickler.persistent_load = persistent_load  # type: ignore[method-assign, assignment]
        return unpickler.load()  # type: ignore[no-any-return]


def _on_host(data: RawData) -> RawData:
    if not isinstance(table := data.features.table, DeviceTable):
        return data
    return replace(data, features=replace(data.features, table=on_host(table)))


def _pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _PIECE_BYTES * len(array) // array.nbytes)
    return (array[start : start + step] for start in range(0, len(array), step))


class SetsWriter(pickle.Pickler):
    """It knows its `descriptors` at once, so the workers can start while it writes."""

    def __init__(self, sets: Sets, file: ColumnFile) -> None:
        self._pickled, self._file = io.BytesIO(), file
        super().__init__(self._pickled, pickle.HIGHEST_PROTOCOL)
        self.descriptors = {file.fileno()}
        # By the array's identity, with its number.
        self._arrays: dict[int, tuple[int, np.ndarray]] = {}
        self.dump({name: _on_host(data) for name, data in sets.items()})

    def persistent_id(self, value: Any) -> tuple[str, Any] | None:
        if isinstance(value, ColumnFile):
            self.descriptors.add(value.fileno())
            return "file", value.fileno()
        is_array = type(value) in (np.ndarray, np.memmap)
        if not (is_array and value.dtype.kind in "biuf" and value.size > 1):
            return None
        if not any(value.strides):  # as under a categorical column
            return "constant", (value.flat[0], value.shape)
        return "array", self._arrays.setdefault(id(value), (len(self._arrays), value))[0]

    def _stored(self, array: np.ndarray) -> _StoredArray:
        is_by_column = abs(array.strides[0]) < abs(array.strides[-1])
        column = self._file.column(_pieces(array.T if is_by_column else array), array.dtype)
        return _StoredArray(column.offset, array.dtype, array.shape, "F" if is_by_column else "C")

    def write(self) -> StoredSets:
        arrays = [self._stored(array) for _, array in self._arrays.values()]
        return StoredSets(self._pickled.getvalue(), self._file.fileno(), arrays)


def _features_of(features: InputTable, start: int, stop: int) -> InputTable:
    """Where it can, it cuts the arrays, which are then read without an index."""
    selected, table = features.select(np.arange(start, stop)), features.table
    if not isinstance(table, HostTable) or table.kept is not None:
        return selected
    source: Any = table.source
    if isinstance(source, np.ndarray):
        source = source[start:stop]
    elif all(isinstance(column, np.ndarray) for column in source):
        source = tuple(column[start:stop] for column in source)
    else:
        return selected
    return replace(selected, table=replace(table, source=source, shape=selected.table.shape))


def _borders(targets: Targets, n_shares: int) -> np.ndarray:
    """Of even runs of rows. A query whose rows lie together is not divided."""
    borders = np.arange(n_shares + 1) * len(targets) // n_shares
    if targets.queries is None:
        return borders
    starts = np.r_[0, np.flatnonzero(np.diff(targets.queries)) + 1, len(targets)]
    return starts[np.searchsorted(starts, borders)]  # type: ignore[no-any-return]


def _targets_of(targets: Targets, borders: np.ndarray, index: int, group: Collective) -> Targets:
    shard = Shard(group, blocks=np.array([index]), sizes=np.diff(borders))
    return replace(targets.select(np.arange(borders[index], borders[index + 1])), shard=shard)


def share_of_whole(data: RawData, index: int, collective: Collective) -> RawData:
    """One of as many runs of the rows as there are workers."""
    borders = _borders(data.targets, collective.size)
    all_targets = targets = _targets_of(data.targets, borders, index, collective)
    if len(data.all_targets) > len(data.targets):  # some rows have a weight of zero
        weighted_rows = np.flatnonzero(data.all_targets.weights_or_ones)
        all_borders = np.append(weighted_rows, len(data.all_targets))[borders] * (borders > 0)
        all_targets = _targets_of(data.all_targets, all_borders, index, collective)
    features = _features_of(data.features, borders[index], borders[index + 1])
    return replace(data, features=features, targets=targets, all_targets=all_targets)
