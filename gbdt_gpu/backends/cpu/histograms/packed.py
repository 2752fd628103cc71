"""Histograms of narrow gradients, in half the bytes and ready to be scanned.

Over fewer than PACKED_ROWS rows, a bin's two sums fit 32 bits each. Rows are then added to *words*,
a thread's scratch of one int64 for each bin: the hessian in the low half, which never carries, and
the gradient in the high one. One addition serves both.

A tile of such a node is *packed* in the pool. The start of its usual space then holds two rows of
int32: the running sums of its bins' gradients, and of their hessians. They run on from feature to
feature and wrap around, which any difference undoes. Running sums subtract as sums do, so only the
sibling that is built from rows pays for making them.
"""

import numpy as np

from gbdt_gpu.backends.cpu.runtime import lanes
from gbdt_gpu.backends.cpu.runtime.compiling import inline, unsigned, view
from gbdt_gpu.backends.cpu.runtime.lanes import WORDS
from gbdt_gpu.backends.records import NARROW_BITS

PACKED_ROWS = 1 << (31 - NARROW_BITS)
# Loops take whole vectors, and so reach past a tile's bins. In a smaller tile, they would leave it.
FEWEST_BINS = WORDS


@view
def running_sums_in(tile_bins: np.ndarray) -> np.ndarray:
    """A view of a packed tile, shaped (2, bins rounded up to whole vectors)."""
    length = min((len(tile_bins) + WORDS - 1) // WORDS * WORDS, tile_bins.size)
    return tile_bins.reshape(tile_bins.size).view(np.int32)[: 2 * length].reshape(2, length)


@inline
def spill(words: np.ndarray, tile_bins: np.ndarray) -> None:
    """Add the words to an ordinary histogram, and leave zeros behind."""
    flat = tile_bins.reshape(tile_bins.size)
    for bin_ in range(len(tile_bins)):
        flat[2 * bin_] += words[bin_] >> 32
        flat[2 * bin_ + 1] += words[bin_] & 0xFFFFFFFF
        words[bin_] = 0


@inline
def to_words(tile_bins: np.ndarray, words: np.ndarray) -> None:
    flat = tile_bins.reshape(tile_bins.size)
    for bin_ in range(len(tile_bins)):
        words[bin_] = (flat[2 * bin_] << 32) + flat[2 * bin_ + 1]


@inline
def pack(words: np.ndarray, tile_bins: np.ndarray) -> None:
    """Write the words' running sums to a tile, and leave zeros behind."""
    halves, running = words.view(np.int32), running_sums_in(tile_bins)
    gradients_before = hessians_before = lanes.full(np.int32(0))
    for bin_ in range(0, len(tile_bins), WORDS):
        low, high = lanes.load(halves, 2 * bin_), lanes.load(halves, 2 * bin_ + WORDS)
        hessians, gradients = lanes.unzip(low, high)
        gradients, hessians = lanes.running_sums(gradients), lanes.running_sums(hessians)
        lanes.store(running[0], bin_, gradients_before + gradients)
        lanes.store(running[1], bin_, hessians_before + hessians)
        gradients_before = gradients_before + lanes.last(gradients)
        hessians_before = hessians_before + lanes.last(hessians)
        lanes.store(halves, 2 * bin_, 0)
        lanes.store(halves, 2 * bin_ + WORDS, 0)


@inline
def subtract_packed(part: np.ndarray, whole: np.ndarray) -> None:
    part, whole = running_sums_in(part), running_sums_in(whole)
    for index in range(0, part.size, WORDS):
        lanes.store(whole, index, lanes.load(whole, index) - lanes.load(part, index))


@inline
def sums_before(running: np.ndarray, bin_: int) -> tuple[np.int32, np.int32]:
    if bin_ == 0:
        return np.int32(0), np.int32(0)
    return running[0, unsigned(bin_ - 1)], running[1, unsigned(bin_ - 1)]


@inline
def unpack(running: np.ndarray, first: int, histogram: np.ndarray) -> None:
    """Fill an ordinary histogram with the bins from `first` on."""
    flat, stop = histogram.reshape(histogram.size), first + len(histogram)
    gradients, hessians = running[0, first:stop], running[1, first:stop]
    gradient, hessian = sums_before(running, first)
    flat[0], flat[1] = np.int32(gradients[0] - gradient), np.int32(hessians[0] - hessian)
    for bin_ in range(len(histogram) - 1):
        flat[2 * bin_ + 2] = np.int32(gradients[bin_ + 1] - gradients[bin_])
        flat[2 * bin_ + 3] = np.int32(hessians[bin_ + 1] - hessians[bin_])
