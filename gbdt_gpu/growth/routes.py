"""From a feature's SPLIT to the ROUTE that divides rows by the column that stores it."""

from functools import cache

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.backends.records import BIN_COUNT, MISSING_BIN, ROUTE


@cache
def _threshold_sets(bin_type: np.dtype) -> np.ndarray:
    """ROUTE's `goes_left` for every threshold, by 2 * (last bin to go left) + missing_left."""
    sets = np.repeat(np.tri(BIN_COUNT[bin_type], dtype=bool)[:, None], 2, axis=1)
    sets[:, 0, MISSING_BIN] = False
    return np.packbits(sets.reshape(2 * len(sets), -1), axis=1, bitorder="little").view("<u4")


def _in_bundles(layout: BinLayout, places: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Sets of features' bins as sets of their bundles' bins. Others' bins go with the default."""
    bits = np.unpackbits(sets.view(np.uint8), axis=1, bitorder="little")
    shifts = layout.offsets[places] - layout.column_offsets[layout.column_of[places]]
    bins = np.arange(bits.shape[1]) - shifts[:, None]
    own = (bins >= 0) & (bins < layout.sizes[places, None])
    bits = np.take_along_axis(bits, np.where(own, bins, layout.defaults[places, None]), axis=1)
    return np.packbits(bits, axis=1, bitorder="little").view("<u4")


def split_routes(
    layout: BinLayout, nodes: np.ndarray, left: np.ndarray, splits: np.ndarray
) -> np.ndarray:
    places, levels = layout.place_of.take(splits["feature"]), splits["levels"]
    sets = _threshold_sets(layout.bin_type).take(2 * splits["bin"] + splits["missing_left"], axis=0)
    if np.count_nonzero(levels):
        by_set = levels.any(axis=1)
        sets[by_set, : levels.shape[1]] = levels[by_set]
    if layout.has_bundles and len(bundled := layout.bundled[places].nonzero()[0]):
        sets[bundled] = _in_bundles(layout, places[bundled], sets[bundled])
    routes = np.empty(len(nodes), ROUTE[layout.bin_type])
    routes["node"], routes["left"] = nodes, left
    routes["column"], routes["goes_left"] = layout.column_of[places], sets
    return routes


def leaf_routes(layout: BinLayout, count: int) -> np.ndarray:
    routes = np.zeros(count, ROUTE[layout.bin_type])
    routes["node"] = routes["left"] = np.arange(count)
    routes["goes_left"] = _threshold_sets(layout.bin_type)[-1]
    return routes
