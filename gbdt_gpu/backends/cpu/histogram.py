"""Sums of gradients and hessians per bin.

A task is one family and one tile of columns, and one thread builds, subtracts and scans it while
its cells are in cache. A task too large to leave to one thread is first cut into pieces by shard,
each with cells of its own, which the task then adds up.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.compiling import inline, jit, unsigned
from gbdt_gpu.backends.cpu.intrinsics import add_row, claim, prefetch
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import NONE

_LOOKAHEAD = 16
_TASKS_PER_THREAD = 4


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
    """The histograms that a batch of families asks for."""

    planes: np.ndarray
    # The member of each family that is built from rows.
    built: np.ndarray
    # Family f has the pieces first_piece[f] to first_piece[f + 1], and `owner` maps them back.
    first_piece: np.ndarray
    owner: np.ndarray
    partial: np.ndarray  # (pieces, tiles, cells of a tile, 2)


def smaller_members(
    families: np.ndarray, spans: np.ndarray, build: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The member of each family with fewer rows, and the number to `build` from."""
    node, sibling = families["node"], families["sibling"]
    sibling = np.where(sibling == NONE, node, sibling)
    own = spans[:, (node, sibling)]
    sizes = (own[..., 1] - own[..., 0]).sum(axis=0)
    return np.where(sizes[1] < sizes[0], sibling, node), sizes.min(axis=0) * build


def plan(
    rows: Rows, families: np.ndarray, built: np.ndarray, sizes: np.ndarray, workers: int
) -> Plan:
    n_tiles, n_shards = len(rows.tiles), len(rows.spans)
    fair_size = max(1, int(sizes.sum()) * n_tiles // (workers * _TASKS_PER_THREAD))
    pieces = np.minimum(-(-sizes // fair_size), min(n_shards, workers))
    pieces[pieces == 1] = 0
    first_piece = np.zeros(len(built) + 1, np.int64)
    np.cumsum(pieces, out=first_piece[1:])
    owner = np.repeat(np.arange(len(built)), pieces)
    partial = np.empty((len(owner), n_tiles, rows.offsets.max(), 2), np.int64)
    return Plan(families["plane"].copy(), built, first_piece, owner, partial)


@jit
def _from_rows(
    rows: Rows, plane: int, node: int, tile: int, shards: tuple[int, int], cells: np.ndarray
) -> None:
    flat = cells.reshape(cells.size)
    for i in range(len(flat)):
        flat[i] = 0
    width = rows.first_column[tile + 1] - rows.first_column[tile]
    bins, offsets, pairs = rows.tiles[tile], rows.offsets[tile, :width], rows.gradients[plane]
    stride = bins.shape[1]
    for shard in range(shards[0], shards[1]):
        listed = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        for i in range(len(listed)):
            ahead = np.int64(listed[unsigned(min(i + _LOOKAHEAD, len(listed) - 1))])
            prefetch(bins, ahead * stride)
            prefetch(bins, ahead * stride + width - 1)
            prefetch(pairs, ahead * 2)
            row = listed[i]
            add_row(cells, offsets, bins, row * stride, pairs[row, 0], pairs[row, 1])


@jit
def build_pieces(rows: Rows, plan: Plan, counter: np.ndarray) -> None:
    n_tiles, n_shards = len(rows.tiles), len(rows.spans)
    while True:
        task = claim(counter)
        if task >= len(plan.owner) * n_tiles:
            return
        piece, tile = divmod(task, n_tiles)
        family = plan.owner[piece]
        rank = piece - plan.first_piece[family]
        count = plan.first_piece[family + 1] - plan.first_piece[family]
        shards = n_shards * rank // count, n_shards * (rank + 1) // count
        cells = plan.partial[piece, tile, : rows.first_cell[tile + 1] - rows.first_cell[tile]]
        _from_rows(rows, plan.planes[family], plan.built[family], tile, shards, cells)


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


@jit
def build_tile(rows: Rows, plan: Plan, family: int, tile: int, histogram: np.ndarray) -> None:
    """Fill one tile of a family's histogram, from its pieces if it has any."""
    cells = histogram[rows.first_cell[tile] : rows.first_cell[tile + 1]]
    first, stop = plan.first_piece[family], plan.first_piece[family + 1]
    if first == stop:
        shards = np.int64(0), len(rows.spans)
        _from_rows(rows, plan.planes[family], plan.built[family], tile, shards, cells)
    flat = cells.reshape(cells.size)
    for piece in range(first, stop):
        part = plan.partial[piece, tile].reshape(-1)
        for i in range(len(flat)):
            flat[i] = part[i] if piece == first else flat[i] + part[i]
    offsets, _, defaults, first_place = rows.places
    for column in range(rows.first_column[tile], rows.first_column[tile + 1]):
        low, high = first_place[column], first_place[column + 1]
        if high - low > 1:
            total = sum_cells(histogram, offsets[low], offsets[high])
            for place in range(low, high):
                restore_default(
                    histogram, offsets[place], offsets[place + 1], defaults[place], total
                )
