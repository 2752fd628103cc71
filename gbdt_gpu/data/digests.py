"""Hashes of rows and their labels: of all, by which a checkpoint knows its data, and of each."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import pages
from gbdt_gpu.data.table.categories import key_of
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.random import derive

_PAGE_BYTES = 8 << 20


def _canonical(values: np.ndarray) -> np.ndarray:
    """The values as little-endian float64, with one kind of NaN and one of zero."""
    floats = np.add(values, 0.0, dtype=np.float64, order="C")
    floats[np.isnan(floats)] = np.nan
    return floats.astype("<f8", copy=False)


def digest_of(inputs: InputTable, targets: Targets) -> str:
    """Checkpoints store this, so it must not change. Nor does it depend on the pages' size."""
    table = inputs.table
    # Of the values; and in a sparse table, of the rows' lengths and the values' columns.
    streams = [hashlib.sha256() for _ in range(3)]
    for rows in pages(table, _PAGE_BYTES):
        if isinstance(table, SparseTable):
            starts, features, values = table.sparse_page(rows)
            streams[1].update(np.diff(starts).astype("<i8").data)
            streams[2].update(features.astype("<i8").data)
        else:
            values = table.read(rows)
        streams[0].update(_canonical(values).data)
    coded = sorted(inputs.coded.items())
    others = [targets.labels, targets.weights, targets.offsets, targets.queries]
    header: list[object] = [
        table.shape,
        inputs.names,
        sorted(inputs.times.items()),
        [(position, column.categories) for position, column in coded],
        [None if array is None else array.shape for array in others],
        [stream.hexdigest() for stream in streams],
    ]
    told = {"groups": targets.groups, "times": targets.times}
    header += [
        [name, hashlib.sha256(array.astype(array.dtype.newbyteorder("<")).data).hexdigest()]
        for name, array in told.items()
        if array is not None
    ]
    whole = hashlib.sha256(json.dumps(header).encode())
    for array in (*others, *(column.codes for _, column in coded)):
        if array is not None:
            flat = array.reshape(-1)
            for start in range(0, len(flat), _PAGE_BYTES // 8):
                whole.update(_canonical(flat[start : start + _PAGE_BYTES // 8]).data)
    return whole.hexdigest()


def row_hashes(inputs: InputTable, targets: Targets, left_out: np.ndarray) -> np.ndarray:
    """A number for each row, from its labels and its values in all columns but those `left_out`.

    Checkpoints of a cluster store their sum, so they must not change.
    """
    table, hashes = inputs.table, np.zeros(inputs.n_rows, np.uint64)
    # Each value's bits are mixed and multiplied by its column's factor. A zero adds nothing.
    factors = derive(0, np.arange(inputs.n_columns + len(targets.labels))) | np.uint64(1)
    factors[left_out.astype(np.intp)] = 0

    def mixed(values: np.ndarray) -> np.ndarray:
        bits = _canonical(values).view(np.uint64)
        return bits ^ bits >> np.uint64(32)

    # The same in every column, since one that is blank in these rows may seem to be numeric.
    missing = mixed(np.array([np.nan])).view(np.int64)[0]
    for position, column in inputs.coded.items():
        keys = np.array(list(map(key_of, column.categories)), np.int64)
        hashes += column.look_up(keys, missing)[:].view(np.uint64) * factors[position]
        factors[position] = 0
    hashes += factors[inputs.n_columns :] @ mixed(targets.labels)
    for rows in pages(table, _PAGE_BYTES):
        if isinstance(table, SparseTable):
            starts, features, values = table.sparse_page(rows)
            running = np.append(np.uint64(0), np.cumsum(mixed(values) * factors[features]))
            hashes[rows] += np.diff(running[starts])
        else:
            hashes[rows] += mixed(table.read(rows)) @ factors[: inputs.n_columns]
    return hashes


def sum_of_rows(tables: Sequence[InputTable], targets: Targets, first_row: int) -> int:
    """Of hashes of the rows and their numbers. However a table is cut, its parts' sums add up."""
    hashes = np.arange(first_row, first_row + len(targets), dtype=np.uint64)
    for inputs in tables:
        hashes = derive(hashes, row_hashes(inputs, targets, left_out=np.arange(0)))
    for array in (targets.weights, targets.offsets):
        if array is not None:
            hashes = derive(hashes, *np.atleast_2d(_canonical(array).view("<u8")))
    return int(hashes.sum())
