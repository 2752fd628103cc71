"""Workspaces in a known state, for testing one operation."""

import numpy as np

from gbdt_gpu.backends.cuda.workspace import CudaWorkspace
from gbdt_gpu.backends.records import NARROW_BIN, NONE, ROUTE, SIBLING_PAIR, Problem
from gbdt_gpu.backends.reference.backend import ReferenceWorkspace
from gbdt_gpu.data.binning.binned_table import bin_table
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.losses import SQUARED_ERROR
from gbdt_gpu.params import Params


def workspace(
    backend, X, y, weights=None, loss=SQUARED_ERROR, base=(0.0,), max_nodes=64, max_bin=256
):
    binned = bin_table(
        backend,
        as_input(X).table,
        Targets(np.zeros((1, X.shape[0]))),
        Params(max_bin=max_bin, enable_bundle=False, n_jobs=1),
    )
    problem = Problem(loss, np.asarray(y, float), weights, np.array(base), max_nodes, 16, True)
    return backend.workspace(binned.bins, problem), binned.layout


def with_gradients(backend, X, gradients, hessian=1, max_bin=256):
    """A workspace whose root has exactly these integer gradients, and this hessian in each row."""
    space, layout = workspace(backend, X, -np.asarray(gradients, float), max_bin=max_bin)
    space.quantise_gradients(np.array([[1.0, hessian]]))
    return space, layout


def read_gradients(space):
    """A copy of the integer gradients, shaped (channels, rows, 2)."""
    if not isinstance(space, CudaWorkspace):
        return space._gradients.copy()
    quanta = space.gpu.download(space.gradients.quanta)
    return quanta.view(np.int32).reshape(-1, space.bins.n_rows, 2)


def read_rows(space, node):
    if isinstance(space, ReferenceWorkspace):
        return space._rows[node].copy()
    if isinstance(space, CudaWorkspace):
        begin, end = space.gpu.download(space.rows.spans.part(node, 1)).item()
        return space.gpu.download(space.rows.order.part(begin, end - begin))
    return np.concatenate([space._order[start:stop] for start, stop in space._spans[:, node]])


def bins_of(X, layout):
    columns = [
        np.where(np.isnan(x), 0, 1 + np.digitize(x, layout.upper[a + 1 : b - 1], right=True))
        for x, a, b in zip(X.T.astype(float), layout.offsets, layout.offsets[1:], strict=False)
    ]
    return np.stack(columns, axis=1)


def routes(*described):
    """Each is (node, left child, column, the bins that go left)."""
    table = np.zeros(len(described), ROUTE[NARROW_BIN])
    for route, (node, left, column, bins) in zip(table, described, strict=True):
        route["node"], route["left"], route["column"] = node, left, column
        route["goes_left"] = np.packbits(np.isin(range(256), bins), bitorder="little").view("<u4")
    return table


def leaf(node):
    return node, node, 0, range(256)


def sibling_pairs(*described, **common):
    table = np.zeros(len(described), SIBLING_PAIR)
    defaults = {"sibling": NONE, "sibling_slot": NONE, "count_slot": NONE, "min_hessian": 1}
    defaults |= {"pinned": NONE, "lower": -np.inf, "upper": np.inf}
    for sibling_pair, own in zip(table, described, strict=True):
        for name, value in (defaults | common | own).items():
            sibling_pair[name] = value
    return table
