"""Sums of gradients and hessians per bin.

A task is one family and one tile of features, and one thread builds, subtracts and scans it while
its cells are in cache. A task too large to leave to one thread is first cut into pieces by shard,
each with cells of its own, which the task then adds up.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.compiling import jit, unsigned
from gbdt_gpu.backends.cpu.intrinsics import add_row, claim, prefetch
from gbdt_gpu.backends.records import BinLayout

_LOOKAHEAD = 16
_TASKS_PER_THREAD = 4


class Rows(NamedTuple):
    """What histograms are built from."""

    tiles: np.ndarray
    # Where each tile's features begin among that tile's cells: (tiles, features of a tile + 1).
    offsets: np.ndarray
    # The first feature of each tile, and its first cell; each ends with the total.
    first_feature: np.ndarray
    first_cell: np.ndarray
    gradients: np.ndarray
    order: np.ndarray
    spans: np.ndarray  # (shards, nodes, 2)


def tile_borders(
    layout: BinLayout, tiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The first four fields of `Rows`."""
    n_tiles, _, width = tiles.shape
    features = width * np.arange(n_tiles + 1)[:, None] + np.arange(width + 1)
    features = np.minimum(features, layout.n_features)
    cells = layout.offsets[features]
    return tiles, cells - cells[:, :1], features[:, 0].copy(), cells[:, 0].copy()


class Plan(NamedTuple):
    """The histograms that a batch of families asks for."""

    planes: np.ndarray
    # The member of each family that is built from rows.
    built: np.ndarray
    # Family f has the pieces first_piece[f] to first_piece[f + 1], and `owner` maps them back.
    first_piece: np.ndarray
    owner: np.ndarray
    partial: np.ndarray  # (pieces, tiles, cells of a tile, 2)


def plan(
    rows: Rows, planes: np.ndarray, built: np.ndarray, sizes: np.ndarray, workers: int
) -> Plan:
    n_tiles, n_shards = len(rows.tiles), len(rows.spans)
    fair_size = max(1, int(sizes.sum()) * n_tiles // (workers * _TASKS_PER_THREAD))
    pieces = np.minimum(-(-sizes // fair_size), min(n_shards, workers))
    pieces[pieces == 1] = 0
    first_piece = np.zeros(len(built) + 1, np.int64)
    np.cumsum(pieces, out=first_piece[1:])
    owner = np.repeat(np.arange(len(built)), pieces)
    partial = np.empty((len(owner), n_tiles, rows.offsets.max(), 2), np.int64)
    return Plan(planes, built, first_piece, owner, partial)


@jit
def _from_rows(
    rows: Rows, plane: int, node: int, tile: int, shards: tuple[int, int], cells: np.ndarray
) -> None:
    flat = cells.ravel()
    for i in range(len(flat)):
        flat[i] = 0
    width = rows.first_feature[tile + 1] - rows.first_feature[tile]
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


@jit
def build_tile(rows: Rows, plan: Plan, family: int, tile: int, histogram: np.ndarray) -> None:
    """Fill one tile of a family's histogram, from its pieces if it has any."""
    cells = histogram[rows.first_cell[tile] : rows.first_cell[tile + 1]]
    first, stop = plan.first_piece[family], plan.first_piece[family + 1]
    if first == stop:
        shards = np.int64(0), len(rows.spans)
        _from_rows(rows, plan.planes[family], plan.built[family], tile, shards, cells)
    flat = cells.ravel()
    for piece in range(first, stop):
        part = plan.partial[piece, tile].ravel()
        for i in range(len(flat)):
            flat[i] = part[i] if piece == first else flat[i] + part[i]
