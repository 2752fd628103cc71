"""What the classic criteria need of a CPU workspace."""

from collections.abc import Callable

import numpy as np

from gbdt_gpu.backends.cpu.impurity import cuts, small_nodes
from gbdt_gpu.backends.cpu.runtime import thread_pool
from gbdt_gpu.backends.cpu.runtime.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, dispatch, this_call, worker_range
from gbdt_gpu.backends.cpu.splits.search import Searcher
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.layout import borders as borders_of
from gbdt_gpu.backends.records import CUT, ROW_SUMS, Problem


@jit
def _quantise(
    call: SharedCall, labels: np.ndarray, weights: np.ndarray, scale: float, channels: np.ndarray
) -> None:
    """Store each row's rounded weight under its class. Under the others it stays zero."""
    if dispatch(call, this_call()):
        return
    start, stop = worker_range(call, len(labels))
    for row in range(unsigned(start), unsigned(stop)):
        label = np.int64(labels[row])
        channels[label >> 1, row, label & 1] = max(np.rint(weights[row] * scale), 1.0)


@inline
def _varies(labels: np.ndarray, order: np.ndarray, spans: np.ndarray, rows: np.ndarray) -> bool:
    """Whether some of a node's `rows` differ in label from its first."""
    shard = 0
    while len(rows) and spans[shard, 0] == spans[shard, 1]:
        shard += 1
    for row in rows:  # noqa: SIM110, since Numba has no generators
        if labels[row] != labels[order[spans[shard, 0]]]:
            return True
    return False


@jit
def _sum_rows(
    call: SharedCall,
    sibling_pairs: np.ndarray,
    source: small_nodes.Source,
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out[shard]` with a shard's ROW_SUMS. Empty `labels` are not compared."""
    if dispatch(call, this_call()):
        return
    order, spans, sums = source.order, source.spans, out[call.worker]
    for index, request in enumerate(sibling_pairs):
        node = request.node
        rows = order[spans[call.worker, node, 0] : spans[call.worker, node, 1]]
        pairs, first, second = source.channels[request.channel], 0, 0
        for row in rows:
            first += pairs[row, 0]
            second += pairs[row, 1]
        sums[index, 0], sums[index, 1], sums[index, 2] = first, second, len(rows)
        sums[index, 3] = len(labels) > 0 and _varies(labels, order, spans[:, node], rows)


class CpuImpurity:
    def __init__(
        self,
        layout: BinLayout,
        problem: Problem,
        source: small_nodes.Source,
        plant: Callable[[], None],
        searcher: Searcher,
        n_threads: int,
    ) -> None:
        """`plant` gives all rows to the root."""
        assert problem.criterion is not None
        self._layout, self._problem, self._source = layout, problem, source
        self._searcher, self._threads, self._n_shards = searcher, n_threads, len(source.spans)
        self._examine = cuts.examiner_for(problem.criterion, problem.n_summed_channels == 1)
        self._plant = plant

    def quantise_classes(self, weights: np.ndarray, scale: float) -> None:
        call = thread_pool.shared_call(self._n_shards)
        _quantise(call, self._problem.labels, weights, scale, self._source.channels)
        self._plant()

    def sum_rows(self, sibling_pairs: np.ndarray) -> np.ndarray:
        labels = self._problem.labels[: 0 if self._problem.n_classes else None]
        out = np.empty((self._n_shards, len(sibling_pairs), 4), np.int64)
        _sum_rows(thread_pool.shared_call(self._n_shards), sibling_pairs, self._source, labels, out)
        sums = np.add.reduce(out).view(ROW_SUMS).ravel()
        sums["varies"] = sums["varies"] > 0
        return sums  # type: ignore[no-any-return]

    def examine(
        self,
        sibling_pairs: np.ndarray,
        borders: np.ndarray,
        ordered: np.ndarray,
        of_categories: np.ndarray,
        apart: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        layout, spans = self._layout, self._source.spans[:, sibling_pairs["node"]]
        # Small nodes are read from the tiles, which lack the sparse features.
        most = 0 if layout.n_sparse else small_nodes.MOST_ROWS
        is_small = np.add.reduce(spans[..., 1] - spans[..., 0]) <= most
        if len(large := sibling_pairs[~is_small]):
            self._searcher.build_unsearched(large)
        pool, homes = self._searcher.whole(large["slot"])
        first_bin = borders_of(layout.sizes[of_categories])
        batch = cuts.Batch(
            sibling_pairs=sibling_pairs,
            borders=borders,
            places=np.append(ordered, of_categories),
            missing_apart=apart,
            first_bin=first_bin,
            is_small=is_small[borders[:-1]],
            offsets=layout.offsets.copy(),
            pool=pool,
            homes=homes,
            cuts=np.empty((len(borders) - 1, len(ordered)), CUT),
            histograms=np.zeros((len(sibling_pairs), first_bin[-1], 2), np.int64),
        )
        call = thread_pool.shared_call_for(self._threads, len(sibling_pairs) * layout.n_bins)
        most_sums, most_bins = 2 * np.diff(borders).max() + 1, layout.sizes.max()
        self._examine(call, batch, self._source, most_sums, most_bins, np.zeros(1, np.int64))
        return batch.cuts, batch.histograms
