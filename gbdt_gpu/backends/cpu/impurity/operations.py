"""What the classic criteria need of a CPU workspace."""

from collections.abc import Callable

import numpy as np

from gbdt_gpu.backends.cpu.binning import Bins
from gbdt_gpu.backends.cpu.impurity import cuts, small_nodes
from gbdt_gpu.backends.cpu.runtime import thread_pool as threads
from gbdt_gpu.backends.cpu.runtime.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, part, this_call
from gbdt_gpu.backends.cpu.splits.search import Searcher
from gbdt_gpu.backends.layout import borders as borders_of
from gbdt_gpu.backends.records import CUT, ROW_SUMS, Problem


@jit
def _quantise(
    team: Team, labels: np.ndarray, weights: np.ndarray, scale: float, channels: np.ndarray
) -> None:
    """Leaves the zeros, which no round changes."""
    if lead(team, this_call()):
        return
    start, stop = part(team, len(labels))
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
    team: Team,
    sibling_pairs: np.ndarray,
    state: tuple[np.ndarray, np.ndarray, np.ndarray],
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each shard fills its line of `out`. Empty `labels` are not compared."""
    if lead(team, this_call()):
        return
    (channels, order, spans), own = state, out[team.worker]
    for index, sibling_pair in enumerate(sibling_pairs):
        rows = order[
            spans[team.worker, sibling_pair.node, 0] : spans[team.worker, sibling_pair.node, 1]
        ]
        pairs, first, second = channels[sibling_pair.channel], 0, 0
        for row in rows:
            first += pairs[row, 0]
            second += pairs[row, 1]
        own[index, 0], own[index, 1], own[index, 2] = first, second, len(rows)
        own[index, 3] = len(labels) > 0 and _varies(
            labels, order, spans[:, sibling_pair.node], rows
        )


class CpuImpurity:
    def __init__(
        self,
        bins: Bins,
        problem: Problem,
        state: tuple[np.ndarray, np.ndarray, np.ndarray],
        plant: Callable[[], None],
        searcher: Searcher,
        n_threads: int,
    ) -> None:
        """`state` is the workspace's gradients, order and spans."""
        assert problem.criterion is not None
        self._layout, self._problem, self._state = bins.layout, problem, state
        storage = small_nodes.storage_of(bins.layout, bins.tiles)
        self._source = small_nodes.Source(storage, bins.tiles, *state)
        self._searcher, self._threads, self._n_shards = searcher, n_threads, len(state[2])
        self._examine = cuts.examiner_for(problem.criterion, problem.n_summed_channels == 1)
        self._plant = plant
        state[0][: problem.n_summed_channels] = 0

    def quantise_classes(self, weights: np.ndarray, scale: float) -> None:
        team = threads.team(self._n_shards)
        _quantise(team, self._problem.labels, weights, scale, self._state[0])
        self._plant()

    def sum_rows(self, sibling_pairs: np.ndarray) -> np.ndarray:
        labels = self._problem.labels[: 0 if self._problem.n_classes else None]
        out = np.empty((self._n_shards, len(sibling_pairs), 4), np.int64)
        _sum_rows(threads.team(self._n_shards), sibling_pairs, self._state, labels, out)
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
        layout, spans = self._layout, self._state[2][:, sibling_pairs["node"]]
        # Listed features have no tiles.
        most = 0 if layout.n_sparse else small_nodes.MOST_ROWS
        is_small = np.add.reduce(spans[..., 1] - spans[..., 0]) <= most
        if len(large := sibling_pairs[~is_small]):
            self._searcher.build(large)
        first_cell = borders_of(layout.sizes[of_categories])
        wanted = sibling_pairs, borders, np.append(ordered, of_categories), apart, first_cell
        held = layout.offsets.copy(), *self._searcher.whole(large["slot"])
        batch = cuts.Batch(*wanted, is_small[borders[:-1]], *held)
        found = np.empty((len(borders) - 1, len(ordered)), CUT)
        cells = np.zeros((len(sibling_pairs), first_cell[-1], 2), np.int64)
        team = threads.team_for(self._threads, len(sibling_pairs) * layout.n_cells)
        room, counter = cuts.new_room(batch, team.size), np.zeros(1, np.int64)
        self._examine(team, (batch, self._source), room, counter, (found, cells))
        return found, cells
