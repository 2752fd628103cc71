"""The arrays of a node table on the device, and its copies to and from the host."""

import struct

import numpy as np

from gbdt_gpu.backends.cuda.records import BATCH, BATCH_FIELDS, UNITS
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import borders
from gbdt_gpu.backends.records import (
    DIVISION,
    GROWING_NODE,
    MAGNITUDES,
    ROUTE,
    SIBLING_PAIR,
    Problem,
)
from gbdt_gpu.backends.resident import Report, ResidentPlan

# The first fields of a BATCH. After an upload, the rest go unread.
_BATCH_SIZES = struct.Struct("3i")


class DeviceNodeTable:
    """What crosses to or from the host lies end to end, so that one copy takes it:

    | divisions | batch | magnitudes | nodes | leaf_rows |
    |<------- up ------>|
                |<--------------- down ---------------->|
    """

    def __init__(self, gpu: Gpu, plan: ResidentPlan, problem: Problem, bin_type: np.dtype) -> None:
        n_outputs = problem.n_outputs
        parts = [
            (plan.max_divisions, DIVISION),
            (1, BATCH),
            (2 * n_outputs, MAGNITUDES),
            (plan.max_nodes, GROWING_NODE),
            (plan.max_nodes, np.dtype(np.uint32)),
        ]
        starts = borders(np.array([count * dtype.itemsize for count, dtype in parts])).tolist()
        self._gpu, self._counted = gpu, problem.count_channel
        self._memory = gpu.zeros(starts[-1], np.uint8)
        self._batch_start, self._magnitudes_start, self._nodes_start, self._rows_start = starts[1:5]
        divisions, batch, self.magnitudes, self.nodes, self.leaf_rows = (
            self._memory[starts[index] : starts[index + 1]].view(dtype)
            for index, (_, dtype) in enumerate(parts)
        )
        self.n_searched, self.n_built, self.n_nodes = (
            batch.view(np.int32).part(BATCH_FIELDS.index(name), 1)
            for name in ("n_searched", "n_built", "n_nodes")
        )
        self.routes = gpu.empty(plan.max_nodes, ROUTE[bin_type])
        self.values = gpu.empty(plan.max_nodes, np.float64)
        # The batch's pairs, followed by those that count their rows.
        self.sibling_pairs = gpu.empty(plan.max_searched * (1 + self._counted), SIBLING_PAIR)
        self.is_stale = gpu.empty(n_outputs, np.int32)
        self.shifts = gpu.empty(n_outputs, np.int64)
        self.n_outputs = n_outputs
        # For every kernel that reads or writes the table.
        self.arguments = {
            "divisions": divisions,
            "batch": batch,
            "magnitudes": self.magnitudes,
            "nodes": self.nodes,
            "leaf_rows": self.leaf_rows,
            "routes": self.routes,
            "values": self.values,
            "sibling_pairs": self.sibling_pairs,
            "is_stale": self.is_stale,
            "shifts": self.shifts,
            "n_outputs": n_outputs,
            "units": gpu.empty(n_outputs, UNITS),
            "splits_made": gpu.empty(n_outputs, np.uint32),
            "open_limits": gpu.empty(n_outputs, np.int64),
        }
        self._sent = self._memory[: self._magnitudes_start]

    def send(self, divisions: np.ndarray, n_searched: int) -> None:
        staged = self._gpu.staging(self._magnitudes_start)
        staged[: divisions.nbytes] = np.frombuffer(divisions, np.uint8)
        n_built = n_searched * (1 + self._counted)
        _BATCH_SIZES.pack_into(staged.data, self._batch_start, n_searched, n_built, len(divisions))
        self._gpu.send(staged, self._sent)

    def read_report(self, most_nodes: int) -> Report:
        stop = self._nodes_start + most_nodes * GROWING_NODE.itemsize
        if most_nodes >= self.nodes.size:
            stop = self._memory.size
        first = self._batch_start
        host = self._gpu.download(self._memory[first:stop])
        n_nodes = int(host[: BATCH.itemsize].view(BATCH)["n_nodes"][0])
        magnitudes = host[self._magnitudes_start - first : self._nodes_start - first]
        nodes = host[self._nodes_start - first :][: n_nodes * GROWING_NODE.itemsize]
        return Report(
            magnitudes=magnitudes.view(MAGNITUDES).reshape(-1, 2),
            nodes=nodes.view(GROWING_NODE),
            leaf_rows=host[self._rows_start - first :].view(np.uint32)[:n_nodes].astype(np.int64),
        )
