"""Sums of gradients and hessians per bin.

A task is one sibling_pair and one tile of columns, and one thread builds, subtracts and scans it while
its cells are in cache. A task too large to leave to one thread is first cut into pieces by shard,
each with cells of its own, which are then added up.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import add_rows, claim, move
from gbdt_gpu.backends.cpu.runtime.parallel import Team, lead, part, this_call
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NONE

_TASKS_PER_THREAD = 4
# To clear, share and merge a piece costs about as much as to hand a call to so many threads.
_PIECE_COST = 3


class Places(NamedTuple):
    """A BinLayout's fields of these names."""

    offsets: np.ndarray
    features: np.ndarray
    defaults: np.ndarray
    first_place: np.ndarray


class Rows(NamedTuple):
    """What histograms are built from."""

    places: Places
    tiles: np.ndarray
    # Where each tile's columns begin among that tile's cells: (tiles, columns of a tile + 1).
    offsets: np.ndarray
    # The first column of each tile, and its first cell; each ends with the total.
    first_column: np.ndarray
    first_cell: np.ndarray
    gradients: np.ndarray
    order: np.ndarray
    spans: np.ndarray  # (shards, nodes, 2)


def tile_borders(layout: BinLayout, tiles: np.ndarray) -> tuple[Any, ...]:
    """The fields of `Rows` before `gradients`."""
    n_tiles, _, width = tiles.shape
    columns = width * np.arange(n_tiles + 1)[:, None] + np.arange(width + 1)
    columns = np.minimum(columns, layout.n_columns)
    cells = layout.column_offsets[columns]
    places = Places(*(np.array(getattr(layout, name)) for name in Places._fields))
    return places, tiles, cells - cells[:, :1], columns[:, 0].copy(), cells[:, 0].copy()


class Plan(NamedTuple):
    """The histograms that a batch of sibling_pairs asks for."""

    sibling_pairs: np.ndarray
    # The member of each sibling_pair that is built from rows.
    built: np.ndarray
    # SiblingPair f has the pieces first_piece[f] to first_piece[f + 1].
    first_piece: np.ndarray
    partial: np.ndarray  # (pieces, tiles, cells of a tile, 2)


@inline
def _choose_member(sibling_pair: np.void, spans: np.ndarray) -> tuple[int, int]:
    """The member with fewer rows, and their number."""
    own = other = 0
    node = np.int64(sibling_pair["node"])
    sibling = node if sibling_pair["sibling"] == NONE else sibling_pair["sibling"]
    for shard in range(len(spans)):
        own += spans[shard, node, 1] - spans[shard, node, 0]
        other += spans[shard, sibling, 1] - spans[shard, sibling, 0]
    return sibling if other < own else node, min(own, other)  # type: ignore[return-value]


@jit
def plan_batch(
    sibling_pairs: np.ndarray,
    spans: np.ndarray,
    costs: tuple[int, int, int],
    limits: tuple[int, int],
    out: np.ndarray,
) -> int:
    """Return how many threads a batch is worth; and cut it so that no task is far over its share.

    The `costs` are those of a row (0 if none is to be read), a sibling_pair and a thread. The `limits`
    are the numbers of threads and tiles. The lines of `out` get each sibling_pair's `built`, its
    `first_piece`, and its number of rows.
    """
    (row_cost, sibling_pair_cost, thread_cost), (n_threads, n_tiles), total = costs, limits, 0
    for index, sibling_pair in enumerate(sibling_pairs):
        out[0, index], out[2, index] = _choose_member(sibling_pair, spans)
        total += out[2, index]
    workers = (total * row_cost + len(sibling_pairs) * sibling_pair_cost) // thread_cost
    workers = max(1, min(n_threads, workers))
    fair_size = max(1, total * n_tiles // (workers * _TASKS_PER_THREAD))
    for index in range(len(sibling_pairs) if row_cost else 0):
        affordable = out[2, index] * row_cost // (n_tiles * _PIECE_COST * thread_cost)
        pieces = min(-(-out[2, index] // fair_size), affordable, len(spans), workers)
        out[1, index + 1] = out[1, index] + pieces * (pieces > 1)
    return workers


@internal
def _from_rows(
    rows: Rows, channel: int, node: int, tile: int, shards: tuple[int, int], cells: np.ndarray
) -> None:
    flat = cells.reshape(cells.size)
    for i in range(len(flat)):
        flat[i] = 0
    width = rows.first_column[tile + 1] - rows.first_column[tile]
    bins, offsets, pairs = rows.tiles[tile], rows.offsets[tile, :width], rows.gradients[channel]
    for shard in range(shards[0], shards[1]):
        listed = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        add_rows(cells, offsets, bins, pairs, listed)


@jit
def build_pieces(team: Team, rows: Rows, plan: Plan, counter: np.ndarray) -> None:
    if lead(team, this_call()):
        return
    n_tiles, n_shards, sibling_pair = len(rows.tiles), len(rows.spans), 0
    while True:
        task = claim(counter)
        if task >= plan.first_piece[-1] * n_tiles:
            return
        piece, tile = divmod(task, n_tiles)
        while plan.first_piece[sibling_pair + 1] <= piece:
            sibling_pair += 1
        rank = piece - plan.first_piece[sibling_pair]
        count = plan.first_piece[sibling_pair + 1] - plan.first_piece[sibling_pair]
        shards = n_shards * rank // count, n_shards * (rank + 1) // count
        cells = plan.partial[piece, tile, : rows.first_cell[tile + 1] - rows.first_cell[tile]]
        _from_rows(
            rows,
            plan.sibling_pairs[sibling_pair].channel,
            plan.built[sibling_pair],
            tile,
            shards,
            cells,
        )


@jit
def merge_pieces(team: Team, plan: Plan) -> None:
    """Add up each sibling_pair's pieces in its first."""
    if lead(team, this_call()):
        return
    flat = plan.partial.reshape(len(plan.partial), -1)
    low, high = part(team, flat.shape[1])
    for sibling_pair in range(len(plan.built)):
        for piece in range(plan.first_piece[sibling_pair] + 1, plan.first_piece[sibling_pair + 1]):
            total, own = flat[plan.first_piece[sibling_pair], low:high], flat[piece, low:high]
            for i in range(len(total)):
                total[i] += own[i]


@inline
def sum_cells(cells: np.ndarray, first: int, stop: int) -> tuple[int, int]:
    gradient = hessian = 0
    for cell in range(first, stop):
        gradient += cells[unsigned(cell), 0]
        hessian += cells[unsigned(cell), 1]
    return gradient, hessian


@inline
def restore_default(
    cells: np.ndarray, first: int, stop: int, default: int, total: tuple[int, int]
) -> None:
    """Make a feature's cells add up to the node's total."""
    own = sum_cells(cells, first, stop)
    cells[first + default, 0] += total[0] - own[0]
    cells[first + default, 1] += total[1] - own[1]


@internal
def build_tile(rows: Rows, plan: Plan, sibling_pair: int, tile: int, histogram: np.ndarray) -> None:
    """Fill one tile of a sibling_pair's histogram, from its merged pieces if it has any."""
    cells = histogram[rows.first_cell[tile] : rows.first_cell[tile + 1]]
    piece = plan.first_piece[sibling_pair]
    if piece == plan.first_piece[sibling_pair + 1]:
        shards = np.int64(0), len(rows.spans)
        _from_rows(
            rows,
            plan.sibling_pairs[sibling_pair].channel,
            plan.built[sibling_pair],
            tile,
            shards,
            cells,
        )
    else:
        move(cells, 0, plan.partial[piece, tile], 0, cells.size)
    offsets, _, defaults, first_place = rows.places
    for column in range(rows.first_column[tile], rows.first_column[tile + 1]):
        low, high = first_place[column], first_place[column + 1]
        if high - low > 1:
            total = sum_cells(histogram, offsets[low], offsets[high])
            for place in range(low, high):
                restore_default(
                    histogram, offsets[place], offsets[place + 1], defaults[place], total
                )
