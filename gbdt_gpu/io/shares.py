"""The rows that one of a cluster's workers holds.

A text file's types are judged on all its rows, so each worker reads it all, by way of its disk, and
keeps a share. Other files are read in `pieces`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.inputs import Input
from gbdt_gpu.data.table.sparse import from_scipy
from gbdt_gpu.files import Location
from gbdt_gpu.io.job import Job, Reading
from gbdt_gpu.io.labelled import read_whole
from gbdt_gpu.params.columns import positions


class Share(NamedTuple):
    """Some rows as the arguments of `Dataset`, and what was found out about them."""

    block: dict[str, Any]
    reading: Reading


def with_declared(given: Input, job: Job) -> Input:
    named = job.declared if given.names else ()
    return given.with_categories(
        positions("--categorical-features", named, given.table.shape[1], given.names)
    )


def _held(data: RawData, job: Job, rows: slice) -> dict[str, Any]:
    kept, own = np.arange(rows.start, rows.stop), data.targets
    given = with_declared(data.features, job)
    if job.reading and given.names:  # as floats, long integers would merge
        given = given.with_categories(job.reading.schema.categories.keys() - given.coded.keys())
    given = given.select(kept)
    table: Any = given.table
    if isinstance(table, SparseTable):
        table = from_scipy(table.matrix[table.kept])
    else:
        columns = tuple(table.read_columns(slice(None), slice(None)))
        table = replace(table, source=columns, kept=None)
    own = own.select(kept)
    block = {"X": replace(given, table=table), "y": own.labels.T, "weight": own.weights}
    block |= {"qid": own.queries, "base_margin": None if own.offsets is None else own.offsets.T}
    return block | ({"y": own.labels[0], "event": own.labels[1] < np.inf} if own.censored else {})


def read_share(path: Location, job: Job, index: int, count: int) -> Share:
    """Of `count` runs of a text file's rows, that with this index."""
    data, reading = read_whole(path, job, on_disk=True)
    n_rows = len(data.targets)
    rows = slice(n_rows * index // count, n_rows * (index + 1) // count)
    return Share(_held(data, job, rows), reading)


def joined_readings(readings: Sequence[Reading]) -> Reading:
    levels: dict[int, set[Any]] = {}
    for own in readings:
        for at, found in own.schema.categories.items():
            levels.setdefault(at, set()).update(found)
    times = {at: kind for own in readings for at, kind in own.schema.times.items()}
    listed = {
        at: sorted(own, key=lambda level: (isinstance(level, str), level))
        for at, own in levels.items()
    }
    notes = dict.fromkeys(note for own in readings for note in own.notes)
    schema = readings[0].schema._replace(categories=listed, times=times)
    return readings[0]._replace(schema=schema, notes=list(notes))
