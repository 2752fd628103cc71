"""A hash of rows and their labels, by which a checkpoint knows its data."""

import hashlib
import json

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import pages
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import Targets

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
    header = [
        table.shape,
        inputs.names,
        sorted(inputs.times.items()),
        [(position, column.categories) for position, column in coded],
        [None if array is None else array.shape for array in others],
        [stream.hexdigest() for stream in streams],
    ]
    whole = hashlib.sha256(json.dumps(header).encode())
    for array in (*others, *(column.codes for _, column in coded)):
        if array is not None:
            flat = array.reshape(-1)
            for start in range(0, len(flat), _PAGE_BYTES // 8):
                whole.update(_canonical(flat[start : start + _PAGE_BYTES // 8]).data)
    return whole.hexdigest()
