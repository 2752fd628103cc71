"""The histograms' memory, in which each tile is either ordinary or packed (packed.py)."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.histograms import packed
from gbdt_gpu.backends.cpu.histograms.rows import Rows
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline, internal, view
from gbdt_gpu.backends.cpu.runtime.intrinsics import move


class Pool(NamedTuple):
    bins: np.ndarray  # (homes, bins, 2)
    # Where each slot lies in `bins`. Siblings change places here, and no bin is copied.
    homes: np.ndarray
    is_packed: np.ndarray  # (homes, tiles)


@view
def tile_bins_of(rows: Rows, pool: Pool, home: int, tile: int) -> np.ndarray:
    return pool.bins[home, rows.first_bin[tile] : rows.first_bin[tile + 1]]


@internal
def pack_tile(rows: Rows, pool: Pool, home: int, tile: int, words: np.ndarray) -> None:
    """Unless it is packed already."""
    if not pool.is_packed[home, tile]:
        pool.is_packed[home, tile], tile_bins = True, tile_bins_of(rows, pool, home, tile)
        packed.to_words(tile_bins, words)
        packed.pack(words, tile_bins)


@inline
def subtract_tile(
    rows: Rows, pool: Pool, child: int, parent: int, tile: int, words: np.ndarray
) -> None:
    """Take one home's tile from another's. The child is packed only if its parent is."""
    part, whole = tile_bins_of(rows, pool, child, tile), tile_bins_of(rows, pool, parent, tile)
    if pool.is_packed[parent, tile]:
        pack_tile(rows, pool, child, tile, words)
        packed.subtract_packed(part, whole)
        return
    part, whole = part.reshape(part.size), whole.reshape(whole.size)
    for i in range(len(part)):
        whole[i] -= part[i]


@allocating
def unpack_homes(rows: Rows, pool: Pool, homes: np.ndarray) -> None:
    """Give these histograms the ordinary form."""
    for home in homes:
        for tile in range(len(rows.tiles)):
            if pool.is_packed[home, tile]:
                tile_bins = tile_bins_of(rows, pool, home, tile)
                ordinary = np.empty(tile_bins.shape, np.int64)
                packed.unpack(packed.running_sums_in(tile_bins), np.int64(0), ordinary)
                move(tile_bins, 0, ordinary, 0, ordinary.size)
                pool.is_packed[home, tile] = False
