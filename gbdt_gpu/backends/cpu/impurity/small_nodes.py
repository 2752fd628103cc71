"""A small node's histograms, one feature at a time.

Most nodes of a deep tree have far fewer rows than a feature has bins. Clearing and reading whole
histograms would cost many times the work on those rows, so a thread adds them to a scratch
histogram, notes which bins it touched, and clears only those.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gbdt_gpu.backends.cpu.runtime.compiling import inline, unsigned
from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import MISSING_BIN

MOST_ROWS = 256


class Source(NamedTuple):
    """What a small node's histograms are built from."""

    # For each place: where row 0 has its bin in the flat tiles; and its shift, size and default.
    storage: np.ndarray
    tiles: np.ndarray
    channels: np.ndarray
    order: np.ndarray
    spans: np.ndarray


def storage_of(layout: BinLayout, tiles: np.ndarray) -> np.ndarray:
    tile, within = np.divmod(layout.column_of, tiles.shape[2])
    origins = tile * tiles[0].size + within
    return np.column_stack([origins, layout.shifts, layout.sizes, layout.defaults])


@inline
def take_rows(source: Source, requests: np.ndarray, starts: np.ndarray, pairs: np.ndarray) -> int:
    """Count a node's rows, note where each starts in a tile, and copy its channels' pairs."""
    count, node, width = 0, requests[0].node, source.tiles.shape[2]
    for shard in range(len(source.spans)):
        for row in source.order[source.spans[shard, node, 0] : source.spans[shard, node, 1]]:
            starts[count] = np.int64(row) * width
            for channel in range(2 * len(requests)):
                value = source.channels[requests[channel >> 1].channel, row, channel & 1]
                pairs[2 * len(requests) * count + channel] = value
            count += 1
    return count


@inline
def take_bins(source: Source, place: int, starts: np.ndarray, bins: np.ndarray) -> None:
    """One feature's bins for the rows at `starts`. Its bundle's other bins are its default."""
    storage = source.storage[place]
    origin, shift, size, default = storage[0], storage[1], storage[2], storage[3]
    tiles = source.tiles.reshape(source.tiles.size)
    for index in range(len(starts)):
        bin_ = tiles[unsigned(origin + starts[index])] - shift
        bins[index] = bin_ if unsigned(bin_) < unsigned(size) else default


@inline
def list_marked(marks: np.ndarray, bins: np.ndarray) -> int:
    """List and count the present bins whose bits are set, and clear them all."""
    count = 0
    marks[0] &= ~(1 << MISSING_BIN)
    for index in range(len(marks)):
        word, marks[index] = marks[index], 0
        while word:
            bins[unsigned(count)] = 64 * index + trailing_zeros(word)
            word, count = word & (word - 1), count + 1
    return count
