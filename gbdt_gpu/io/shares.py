"""The rows that one of a cluster's workers holds.

A text file's types are judged on all its rows, so each worker reads it all, by way of its disk, and
keeps a share. Parquet and Arrow are read in `pieces`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.table.sparse import from_scipy
from gbdt_gpu.files import Location
from gbdt_gpu.io.features import declared_positions
from gbdt_gpu.io.labelled import read_whole
from gbdt_gpu.io.options import Layout, ReadOptions


class Share(NamedTuple):
    block: dict[str, Any]  # some rows, as the arguments of `Dataset`
    layout: Layout


def read_share(index: int, count: int, path: Location, options: ReadOptions) -> Share:
    """Cut a text file's rows into `count` runs, and return the one with this index."""
    data, layout = read_whole(path, options, on_disk=True)
    features, n_rows = data.features, len(data.targets)
    rows = np.arange(n_rows * index // count, n_rows * (index + 1) // count)
    if features.names:  # categories that are long integers would merge as floats
        declared = declared_positions(options.declared, features.n_columns, features.names)
        known = layout.schema.categories.keys() - features.coded.keys()
        features = features.with_categories([*declared, *known])
    features, targets = features.select(rows), data.targets.select(rows)
    table: Any = features.table
    if isinstance(table, SparseTable):
        table = from_scipy(table.matrix[table.kept])
    else:
        columns = tuple(table.read_columns(slice(None), slice(None)))
        table = replace(table, source=columns, kept=None)
    offsets = None if targets.offsets is None else targets.offsets.T
    block = {"X": replace(features, table=table), "y": targets.labels.T}
    block |= {"weight": targets.weights, "qid": targets.queries, "base_margin": offsets}
    block |= {"groups": targets.groups, "time": targets.times}
    if targets.censored:
        block |= {"y": targets.labels[0], "event": targets.labels[1] < np.inf}
    return Share(block, layout)


def joined_layouts(layouts: Sequence[Layout]) -> Layout:
    """The layout of a table, from those of its shares."""
    categories: dict[int, Any] = {}
    for layout in layouts:
        for position, values in layout.schema.categories.items():
            categories.setdefault(position, set()).update(values)
    for position, values in categories.items():
        categories[position] = sorted(values, key=lambda value: (isinstance(value, str), value))
    times = {i: kind for layout in layouts for i, kind in layout.schema.times.items()}
    notes = dict.fromkeys(note for layout in layouts for note in layout.notes)
    schema = layouts[0].schema._replace(categories=categories, times=times)
    return layouts[0]._replace(schema=schema, notes=list(notes))
