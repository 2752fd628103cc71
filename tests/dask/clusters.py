"""A table, and ways to put it on a cluster whose workers are processes on loopback."""

import logging
import pickle
from itertools import pairwise

import dask.array as da
import dask.dataframe as dd

import gbdt_gpu as gg
from tests import tables

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
LOOPBACK |= {"scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
LOOPBACK |= {"silence_logs": logging.CRITICAL, "memory_limit": 0}
FEW = {"n_estimators": 4, "max_depth": 4, "device": "cpu"}
ENDS = 0, 40, 40, 41, 250, 400
X = tables.features(400, 5)
Y = tables.labels(X)


def arrays(chunks=(130, 2)):
    return da.from_array(X, chunks), da.from_array(Y, 77)


def assert_same(trained, params, arguments, valid=None, **others):
    expected = gg.train(params, gg.Dataset(**arguments), valid and gg.Dataset(**valid), **others)
    assert pickle.dumps(trained) == pickle.dumps(expected)


def placed(client, arguments, count):
    """In uneven blocks, of which one is empty, dealt to some of the workers."""
    addresses = list(client.nthreads())[:count]
    blocks = [{name: values[a:b] for name, values in arguments.items()} for a, b in pairwise(ENDS)]
    return [
        client.submit(pickle.loads, pickle.dumps(block), workers=addresses[k % count], pure=False)
        for k, block in enumerate(blocks)
    ]


def cut(table, *borders):
    """A Dask frame or series of these partitions, with the rows and the index as they are."""
    pieces = [table.iloc[start:stop] for start, stop in pairwise((0, *borders, len(table)))]
    return dd.from_map(lambda piece: piece, pieces, meta=table.iloc[:0])
