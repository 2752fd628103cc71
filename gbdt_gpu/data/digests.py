"""A hash of rows and their labels, by which a checkpoint knows its data."""

import hashlib
import json

import numpy as np

from gbdt_gpu.backends.protocol import pages
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.targets.targets import Targets

_PAGE_BYTES = 8 << 20


def _plain(values: np.ndarray) -> np.ndarray:
    """In one type, and with one kind of NaN and of zero."""
    plain = np.add(values, 0.0, dtype=np.float64, order="C")
    plain[np.isnan(plain)] = np.nan
    return plain.astype("<f8", copy=False)


def digest_of(given: Input, targets: Targets) -> str:
    """Checkpoints store this, so it must not change. Nor does it depend on the pages' size."""
    table, streams = given.table, [hashlib.sha256() for _ in range(3)]
    for rows in pages(table, _PAGE_BYTES):
        if isinstance(table, SparseTable):
            starts, features, values = table.entries(rows)
            streams[1].update(np.diff(starts).astype("<i8").data)
            streams[2].update(features.astype("<i8").data)
        else:
            values = table.read(rows)
        streams[0].update(_plain(values).data)
    coded = sorted(given.coded.items())
    others = [targets.labels, targets.weights, targets.offsets, targets.queries]
    header = [
        table.shape,
        given.names,
        sorted(given.times.items()),
        [(position, column.categories) for position, column in coded],
        [None if each is None else each.shape for each in others],
        [stream.hexdigest() for stream in streams],
    ]
    whole = hashlib.sha256(json.dumps(header).encode())
    for each in (*others, *(column.codes for _, column in coded)):
        if each is not None:
            flat = each.reshape(-1)
            for start in range(0, len(flat), _PAGE_BYTES // 8):
                whole.update(_plain(flat[start : start + _PAGE_BYTES // 8]).data)
    return whole.hexdigest()
