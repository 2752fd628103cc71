"""From a feature's SPLIT to the ROUTE that divides rows by the column that stores it."""

from functools import cache

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import BIN_COUNT, ROUTE


@cache
def _bins_below(bin_type: np.dtype) -> np.ndarray:
    """ROUTE's `goes_left` for the bins below each number."""
    count = BIN_COUNT[bin_type]
    sets = np.tri(count + 1, count, -1, dtype=bool)
    return np.packbits(sets, axis=1, bitorder="little").view("<u4")


def _threshold_sets(layout: BinLayout, places: np.ndarray, splits: np.ndarray) -> np.ndarray:
    """Bins 1 to `bin` go left, or from MISSING_BIN, which is 0. Others' go with the default."""
    below = _bins_below(layout.bin_type)
    low, high = 1 - splits["missing_left"], 1 + splits["bin"]
    if not layout.has_bundles:
        return below.take(high, axis=0) ^ below.take(low, axis=0)
    shifts, defaults = layout.shifts[places], layout.defaults[places]
    sets = below.take(shifts + high, axis=0) ^ below.take(shifts + low, axis=0)
    own = below.take(shifts + layout.sizes[places], axis=0) ^ below.take(shifts, axis=0)
    return sets | ~own * ((low <= defaults) & (defaults < high))[:, None]


def _level_sets(layout: BinLayout, places: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Sets of features' bins as sets of their columns' bins. Others' go with the default."""
    bits = np.unpackbits(levels.astype("<u4").view(np.uint8), axis=1, bitorder="little")
    if layout.has_bundles and layout.bundled[places].any():
        bins = np.arange(bits.shape[1]) - layout.shifts[places, None]
        own = (bins >= 0) & (bins < layout.sizes[places, None])
        bits = np.take_along_axis(bits, np.where(own, bins, layout.defaults[places, None]), axis=1)
    return np.packbits(bits, axis=1, bitorder="little").view("<u4")


def split_routes(
    layout: BinLayout, nodes: np.ndarray, left: np.ndarray, splits: np.ndarray
) -> np.ndarray:
    places, levels = layout.place_of.take(splits["feature"]), splits["levels"]
    sets = _threshold_sets(layout, places, splits)
    if np.count_nonzero(levels):
        by_set = levels.any(axis=1)
        sets[by_set, : levels.shape[1]] = _level_sets(layout, places[by_set], levels[by_set])
    routes = np.empty(len(nodes), ROUTE[layout.bin_type])
    routes["node"], routes["left"] = nodes, left
    routes["column"], routes["goes_left"] = layout.column_of[places], sets
    return routes


def leaf_routes(layout: BinLayout, count: int) -> np.ndarray:
    routes = np.zeros(count, ROUTE[layout.bin_type])
    routes["node"] = routes["left"] = np.arange(count)
    routes["goes_left"] = _bins_below(layout.bin_type)[-1]
    return routes
