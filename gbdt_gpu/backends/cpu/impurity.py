"""What the classic criteria need of a CPU workspace."""

from collections.abc import Callable

import numpy as np

from gbdt_gpu.backends.cpu import cuts, small_nodes, threads
from gbdt_gpu.backends.cpu.binning import Bins
from gbdt_gpu.backends.cpu.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.search import Searcher
from gbdt_gpu.backends.cpu.teams import Team, lead, part, this_call
from gbdt_gpu.backends.layout import borders as borders_of
from gbdt_gpu.backends.records import CUT, ROW_SUMS, Problem


@jit
def _quantise(
    team: Team, labels: np.ndarray, weights: np.ndarray, scale: float, planes: np.ndarray
) -> None:
    """Leaves the zeros, which no round changes."""
    if lead(team, this_call()):
        return
    start, stop = part(team, len(labels))
    for row in range(unsigned(start), unsigned(stop)):
        label = np.int64(labels[row])
        planes[label >> 1, row, label & 1] = max(np.rint(weights[row] * scale), 1.0)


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
    families: np.ndarray,
    state: tuple[np.ndarray, np.ndarray, np.ndarray],
    labels: np.ndarray,
    out: np.ndarray,
) -> None:
    """Each shard fills its line of `out`. Empty `labels` are not compared."""
    if lead(team, this_call()):
        return
    (planes, order, spans), own = state, out[team.worker]
    for index, family in enumerate(families):
        rows = order[spans[team.worker, family.node, 0] : spans[team.worker, family.node, 1]]
        pairs, first, second = planes[family.plane], 0, 0
        for row in rows:
            first += pairs[row, 0]
            second += pairs[row, 1]
        own[index, 0], own[index, 1], own[index, 2] = first, second, len(rows)
        own[index, 3] = len(labels) > 0 and _varies(labels, order, spans[:, family.node], rows)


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
        self._examine = cuts.examiner_for(problem.criterion, problem.n_summed_planes == 1)
        self._plant = plant
        state[0][: problem.n_summed_planes] = 0

    def quantise_classes(self, weights: np.ndarray, scale: float) -> None:
        team = threads.team(self._n_shards)
        _quantise(team, self._problem.labels, weights, scale, self._state[0])
        self._plant()

    def sum_rows(self, families: np.ndarray) -> np.ndarray:
        labels = self._problem.labels[: 0 if self._problem.n_classes else None]
        out = np.empty((self._n_shards, len(families), 4), np.int64)
        _sum_rows(threads.team(self._n_shards), families, self._state, labels, out)
        sums = np.add.reduce(out).view(ROW_SUMS).ravel()
        sums["varies"] = sums["varies"] > 0
        return sums  # type: ignore[no-any-return]

    def examine(
        self,
        families: np.ndarray,
        borders: np.ndarray,
        ordered: np.ndarray,
        of_levels: np.ndarray,
        apart: bool,
    ) -> tuple[np.ndarray, np.ndarray]:
        layout, spans = self._layout, self._state[2][:, families["node"]]
        # Listed features have no tiles.
        most = 0 if layout.n_listed else small_nodes.MOST_ROWS
        is_small = np.add.reduce(spans[..., 1] - spans[..., 0]) <= most
        if len(large := families[~is_small]):
            self._searcher.build(large)
        first_cell = borders_of(layout.sizes[of_levels])
        wanted = families, borders, np.append(ordered, of_levels), apart, first_cell
        held = layout.offsets.copy(), *self._searcher.whole(large["slot"])
        batch = cuts.Batch(*wanted, is_small[borders[:-1]], *held)
        found = np.empty((len(borders) - 1, len(ordered)), CUT)
        cells = np.zeros((len(families), first_cell[-1], 2), np.int64)
        team = threads.team_for(self._threads, len(families) * layout.n_cells)
        room, counter = cuts.new_room(batch, team.size), np.zeros(1, np.int64)
        self._examine(team, (batch, self._source), room, counter, (found, cells))
        return found, cells
