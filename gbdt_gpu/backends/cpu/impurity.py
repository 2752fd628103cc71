"""What the classic criteria need of a CPU workspace."""

from collections.abc import Callable

import numpy as np

from gbdt_gpu.backends.cpu import cuts, threads
from gbdt_gpu.backends.cpu.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.search import Searcher
from gbdt_gpu.backends.cpu.teams import Team, lead, part, this_call
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import CUT, ROW_SUMS, Problem

# What a cell costs to scan, in histogram additions.
_CELL_COST = 4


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
        layout: BinLayout,
        problem: Problem,
        state: tuple[np.ndarray, np.ndarray, np.ndarray],
        plant: Callable[[], None],
        searcher: Searcher,
        n_threads: int,
    ) -> None:
        """`state` is the workspace's gradients, order and spans."""
        assert problem.criterion is not None
        self._offsets, self._problem, self._state = layout.offsets.copy(), problem, state
        self._searcher, self._threads, self._n_shards = searcher, n_threads, len(state[2])
        self._plant, self._find = plant, cuts.finder_for(problem.criterion)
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

    def read_cells(self, families: np.ndarray, cells: np.ndarray) -> np.ndarray:
        pool, homes = self._searcher.whole(families["slot"])
        return pool.reshape(-1, 2).take(homes[families["slot"], None] * pool.shape[1] + cells, 0)

    def find_cuts(
        self, families: np.ndarray, borders: np.ndarray, places: np.ndarray, apart: bool
    ) -> np.ndarray:
        held = self._searcher.whole(families["slot"])
        batch = cuts.Batch(families, borders, places, apart, self._offsets, *held)
        team = threads.team_for(self._threads, _CELL_COST * len(families) * held[0].shape[1])
        found = np.zeros((len(borders) - 1, len(places)), CUT)
        self._find(team, batch, np.zeros(1, np.int64), found)
        return found
