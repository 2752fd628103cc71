"""The CUDA backend."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda import binning, edges, predict, shapley
from gbdt_gpu.backends.cuda.paged import CudaPagedWorkspace, ResidentPagedWorkspace
from gbdt_gpu.backends.cuda.runtime import Gpu, NoGpuError
from gbdt_gpu.backends.cuda.store import DeviceStore
from gbdt_gpu.backends.cuda.tuning import Tuner, work_of
from gbdt_gpu.backends.cuda.vectors import CudaVectors
from gbdt_gpu.backends.cuda.workspace import CudaWorkspace
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.paged import PagedTask
from gbdt_gpu.backends.protocol import SampleCuts
from gbdt_gpu.backends.records import (
    Forest,
    Problem,
    TraversalPlan,
)
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.backends.tables import AnyTable, Table
from gbdt_gpu.formulas.losses import Loss


class CudaBackend:
    uses_host_memory = False

    def __init__(
        self, gpu: Gpu, threads: int = 1, tuner: Callable[..., Tuner[Any]] = Tuner
    ) -> None:
        """`threads` of the host copy tables to the device."""
        card = gpu.properties
        if card.shared_bytes < binning.PANEL_BYTES:
            raise NoGpuError(
                f"{card.name} has {card.shared_bytes >> 10} KB of shared memory a block, and "
                f"{binning.PANEL_BYTES >> 10} KB are needed (compute capability 7.0 or later)"
            )
        self.gpu = gpu
        self.vectors = CudaVectors(gpu)
        self._threads, self._tuner = threads, tuner
        self.name = f"cuda:{gpu.ordinal}"
        self.description = f"{self.name} ({card.name})"

    def selected(self) -> AbstractContextManager[None]:
        return self.gpu.device.selected()

    def histogram_budget(self) -> int:
        # Split candidates can take three times as much again, where features have two bins.
        return self.free_bytes() // 8

    def free_bytes(self) -> int:
        return self.gpu.free_bytes()

    def bin_bytes(self, layout: BinLayout) -> int:
        n_stored = layout.n_columns + binning.tiles_size(self.gpu, layout.n_columns, 1)
        return n_stored * layout.bin_type.itemsize

    def page_store(self, budget: float, host_budget: float) -> DeviceStore:
        return DeviceStore(self.gpu, budget, host_budget)

    def counts_by_itself(self, layout: BinLayout) -> bool:
        return False

    def cut_sample(
        self,
        table: Table,
        rows: slice | np.ndarray,
        weights: np.ndarray | None,
        limits: np.ndarray,
        budget: float,
    ) -> SampleCuts:
        return edges.cut_sample(self.gpu, table, rows, weights, limits, budget, self._threads)

    def bin_table(
        self, table: Table, layout: BinLayout
    ) -> tuple[binning.Bins, np.ndarray, np.ndarray]:
        return binning.bin_table(self.gpu, table, layout, self._threads)

    def adopt_bins(
        self, layout: BinLayout, columns: np.ndarray, sparse: SparseBins
    ) -> binning.Bins:
        return binning.adopt_bins(self.gpu, layout, columns, sparse)

    def _expect(self, layout: BinLayout, problem: Problem) -> None:
        self.gpu.expected |= {
            "loss": problem.loss,
            "tile_width": binning.tile_width(self.gpu, layout.n_columns),
            "bin_type": layout.bin_type,
            "sparse": layout.n_sparse > 0,
            "bundled": layout.has_bundles,
            "counted": problem.count_channel,
            "resident": False,
            "categories": False,
        }

    def workspace(self, bins: binning.Bins, problem: Problem) -> CudaWorkspace:
        self._expect(bins.layout, problem)
        tuner_for = partial(self._tuner, self.gpu, work_of(bins.layout, problem))
        return CudaWorkspace(self.gpu, bins, problem, tuner_for)

    def paged_workspace(self, task: PagedTask) -> CudaPagedWorkspace:
        self._expect(task.layout, task.problem)
        n_rows, *sizes = work_of(task.layout, task.problem)
        page_rows = n_rows // max(1, len(task.pages.rows))
        tuner_for = partial(self._tuner, self.gpu, (page_rows, *sizes))
        needs_no_host = task.collective.size == 1 or task.collective.on_device
        kind = ResidentPagedWorkspace if needs_no_host else CudaPagedWorkspace
        return kind(self.gpu, task, tuner_for)

    def hold(self, table: AnyTable) -> predict.HeldTable:
        return predict.HeldTable(self.gpu, table, self._threads)

    def predict(
        self, table: AnyTable, forest: Forest, loss: Loss | None, start: np.ndarray | None = None
    ) -> np.ndarray:
        return predict.predict(self.gpu, table, forest, loss, start, self._threads)

    def contributions(self, table: Table, traversal: TraversalPlan, values: np.ndarray) -> None:
        shapley.contributions(self.gpu, table, traversal, values, self._threads)
