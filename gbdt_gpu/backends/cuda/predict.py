"""Launches kernels/predict.cu."""

from collections.abc import Iterable, Iterator

import numpy as np

from gbdt_gpu.backends.cuda import pages, programs, runtime
from gbdt_gpu.backends.cuda.gradients import Scores
from gbdt_gpu.backends.cuda.launching import Arguments
from gbdt_gpu.backends.cuda.memory import DeviceArray
from gbdt_gpu.backends.cuda.records import STEP, STEP_FEATURE_BITS
from gbdt_gpu.backends.cuda.results import Block, download_by_row
from gbdt_gpu.backends.cuda.runtime import Gpu
from gbdt_gpu.backends.records import Forest
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.backends.tables import pages as page_rows
from gbdt_gpu.formulas.losses import Loss

# A block's rows take at most this much shared memory, so that several blocks fit at once.
STAGED_ROW_BYTES = 32 << 10
_THREADS = 256
_BLOCKS_TO_FILL = 4  # blocks that fill a multiprocessor


@np.errstate(over="ignore")
def _steps(nodes: np.ndarray) -> np.ndarray:
    """A STEP for each NODE. One with a set, or with numbers too large, is left to the NODE."""
    features, distances = nodes["feature"], nodes["left"] - np.arange(len(nodes), dtype=np.uint32)
    excess = nodes["set"] | features >> STEP_FEATURE_BITS | distances >> 31 - STEP_FEATURE_BITS
    links = (distances << STEP_FEATURE_BITS | features) << 1 | nodes["missing_left"]
    steps = np.empty(len(nodes), STEP)
    steps["threshold"] = np.where(excess, np.nan, nodes["threshold"])
    steps["link"] = np.where(excess, 0, links)
    return steps


def forest_on_device(gpu: Gpu, forest: Forest) -> Arguments:
    """The forest's arrays, which stay on the device for as long as `forest` lasts."""
    if forest not in gpu.models:
        names = "nodes", "sets", "roots", "depths", "first_tree", "base_scores"
        arrays = {name: getattr(forest, name) for name in names}
        arrays |= {"steps": _steps(forest.nodes), "node_values": forest.nodes["value"]}
        gpu.models[forest] = gpu.upload_together(arrays)
    return gpu.models[forest]


def shared_bytes_for(n_bytes: int) -> int:
    """Rounded up to few different sizes, since a kernel is loaded once for each."""
    return -(-n_bytes // 8192) * 8192


def _pages(gpu: Gpu, table: AnyTable, threads: int) -> Iterator[Arguments]:
    """Each page on the device, as the kernels' arguments that describe it."""
    if isinstance(table, SparseTable):
        for rows in page_rows(table, pages.PAGE_BYTES):
            starts, features, values = map(gpu.upload, table.sparse_page(rows))
            arrays = {"starts": starts, "features": features, "values": values}
            yield arrays | {"page_rows": rows.stop - rows.start, "first_row": rows.start}
    else:
        for values, n_rows, first_row in pages.device_pages(gpu, table, threads):
            yield {"page": values, "page_rows": n_rows, "first_row": first_row}


def rows_for_a_block(gpu: Gpu, n_rows: int, forest: Forest) -> int:
    """So few that a small batch still fills the GPU, if there are trees enough to share out."""
    n_outputs, block_rows = len(forest.base_scores), _THREADS
    wanted = _BLOCKS_TO_FILL * gpu.properties.multiprocessors
    n_trees = len(forest.roots) // n_outputs
    while block_rows > 1 and n_rows * n_outputs < wanted * block_rows:
        if _THREADS // block_rows >= n_trees:
            break
        block_rows //= 2
    return block_rows


def _add(
    gpu: Gpu,
    table: AnyTable,
    table_pages: Iterable[Arguments],
    forest: Forest,
    scores: DeviceArray,
    from_base: bool = False,
) -> None:
    (n_rows, n_features), n_outputs = table.shape, len(forest.base_scores)
    program = programs.for_values("predict", table.dtype)
    row_bytes = 4 * n_features  # they are staged in single precision
    trees = forest_on_device(gpu, forest)
    if not from_base:
        trees = trees | {"base_scores": None}
    # Staging reads a row's every value, and so pays only if the trees read about as many.
    stages = row_bytes <= STAGED_ROW_BYTES and 2 * forest.depths.sum() >= n_features * n_outputs
    for page in table_pages:
        block_rows = rows_for_a_block(gpu, page["page_rows"], forest)
        if isinstance(table, SparseTable):
            kernel = gpu.kernel(program, "predict_sparse_page")
        else:
            while stages and block_rows * row_bytes > STAGED_ROW_BYTES:
                block_rows //= 2
            shared_bytes = shared_bytes_for(block_rows * row_bytes) if stages else 0
            kernel = gpu.kernel(program, "predict_page", shared_bytes)
        kernel(
            gpu.grid(-(-page["page_rows"] // block_rows), n_outputs),
            **page,
            **trees,
            blank=float(table.blank),
            n_features=n_features,
            stages=int(stages),
            n_rows=n_rows,
            block_rows=block_rows,
            scores=scores,
        )


class HeldTable:
    def __init__(self, gpu: Gpu, table: AnyTable, threads: int) -> None:
        self._gpu, self._table, self._pages = gpu, table, list(_pages(gpu, table, threads))

    def add(self, forest: Forest, scores: DeviceArray) -> None:
        _add(self._gpu, self._table, self._pages, forest, scores)


def predict(
    gpu: Gpu,
    table: AnyTable,
    forest: Forest,
    loss: Loss | None,
    start: np.ndarray | None,
    threads: int,
) -> np.ndarray:
    n_rows, n_outputs = table.shape[0], len(forest.base_scores)
    if n_rows == 0:
        return np.empty((n_outputs, 0))
    raw = gpu.empty(n_outputs * n_rows, np.float64) if start is None else gpu.upload(start)
    _add(gpu, table, _pages(gpu, table, threads), forest, raw, from_base=start is None)
    if loss is not None:
        Scores(gpu, loss, raw, n_outputs).respond()
    if raw.nbytes <= runtime.PIECE_BYTES:
        return gpu.download(raw).reshape(n_outputs, n_rows)
    by_row = np.empty((n_rows, n_outputs))
    download_by_row(gpu, [Block(0, n_rows, raw)], slice(None), by_row, threads)
    return by_row.T
