"""The real host code on a device that does nothing, for the grids of full sizes."""

from typing import Any
from unittest import mock

import numpy as np

from bench.budget.rounds import DEPTH, MULTIPROCESSORS, Work
from gbdt_gpu.backends.cuda import binning, partition, tuning
from gbdt_gpu.backends.cuda.backend import CudaBackend
from gbdt_gpu.backends.cuda.memory import Properties
from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NARROW_BIN, RULE, Penalties, Problem
from gbdt_gpu.backends.resident import LeafStep, ResidentPlan
from gbdt_gpu.formulas.losses import LOGISTIC, SOFTMAX

# The rows that kernels/histogram.cu and search.cu add to each item of their work lists.
FLUSH_COST, SCAN_COST = 1024, 8192


class DryDevice:
    def __init__(self, shared_bytes: int = 227 << 10) -> None:
        self.properties = Properties("dry", 90, MULTIPROCESSORS, shared_bytes, "dry")
        self.loaded: dict[tuple[Program, str], int] = {}
        self.grids: dict[str, tuple[int, int]] = {}

    def free_bytes(self) -> int:
        return 80 << 30

    def allocate(self, nbytes: int) -> tuple[int, None]:
        return 0, None

    def load(self, program: Program, kernel: str, shared_bytes: int) -> str:
        self.loaded[program, kernel] = shared_bytes
        return kernel

    def bind(self, kernel: str, *_: Any) -> Any:
        return lambda grid: self.grids.setdefault(kernel, grid)

    def staging(self, nbytes: int) -> np.ndarray:
        return np.empty(nbytes, np.uint8)

    def _nothing(self, *_: Any) -> None:
        pass

    zero = upload = wait = compile = _nothing


def busy_blocks(rows: np.ndarray, overhead: int, blocks: int) -> int:
    """The blocks to which kernels/work_list.cuh gives some of these items' rows."""
    ends = np.cumsum(rows + overhead)
    stretch = max(-(-int(ends[-1]) // blocks), overhead)
    first, last = (ends - overhead - rows) // stretch, (ends - overhead - 1) // stretch
    return len(
        {
            block
            for low, high in zip(first[rows > 0], last[rows > 0], strict=True)
            for block in range(low, high + 1)
        }
    )


def _node_table(device: DryDevice, work: Work) -> Any:
    gpu, numbers = Gpu(0, device), np.arange(work.features + 1)
    first_place = np.append(np.arange(work.columns), work.features)
    offsets, unread = numbers * work.bins // work.features, np.empty(work.bins)
    layout = BinLayout(
        offsets, unread, unread, numbers[:-1], np.ones_like(numbers[1:]), first_place
    )
    tiles, columns = (
        gpu.empty(binning.tiles_size(gpu, work.columns, work.rows), NARROW_BIN) for _ in range(2)
    )
    width, places = binning.tile_width(gpu, work.columns), binning.upload_places(gpu, layout)
    bins = binning.Bins(layout, work.rows, width, places, tiles, columns)
    nodes = work.outputs << DEPTH
    loss, labels = SOFTMAX if work.outputs > 1 else LOGISTIC, np.zeros(work.rows)
    problem = Problem(
        loss=loss,
        labels=labels,
        weights=None,
        base_scores=np.zeros(work.outputs),
        max_nodes=2 * nodes,
        n_slots=nodes,
        count_channel=False,
    )
    plan = ResidentPlan(
        penalties=Penalties(1, 0, 0, 1, 1, 10),
        headroom=0,
        may_be_narrow=True,
        rules=np.zeros(work.features, RULE),
        feature_choice=None,
        max_nodes=2 * nodes,
        max_divisions=nodes,
        max_searched=nodes,
        shares_splits=False,
    )
    return CudaBackend(gpu).workspace(bins, problem).resident_nodes(plan)


def blocks_with_work(work: Work, depth: int, device: DryDevice | None = None) -> dict[str, int]:
    """In each launch at one depth of even trees, with the default launch shapes."""
    device = device or DryDevice()
    with mock.patch.object(tuning, "LARGE", np.inf):
        table, count = _node_table(device, work), work.outputs << max(0, depth - 1)
    table.plant_roots()
    table.divide_nodes()
    table.build_and_scan(count, is_roots=depth == 0, stores=True)
    table.choose_splits(count)
    table.add_leaves(LeafStep(1.0, 1.0, 1.0))
    blocks = {kernel: grid[0] * grid[1] for kernel, grid in device.grids.items()}
    tiles = -(-work.columns // binning.tile_width(Gpu(0, device), work.columns))
    chunk = np.prod(partition.SHAPES[0])
    for kernel, items, overhead in (
        ("build_and_search", np.full(count * tiles, work.rows >> depth), SCAN_COST),
        ("divide_nodes", np.full(count, work.rows >> max(0, depth - 1)), int(chunk)),
    ):
        blocks[kernel] = busy_blocks(items, overhead, blocks[kernel])
    return blocks
