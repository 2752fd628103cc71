"""Each feature's bins: how many it may have, where they end, and more for values found later.

The layouts here have every feature in its own place and column.
"""

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders, runs
from gbdt_gpu.backends.records import MISSING_BIN
from gbdt_gpu.data.binning.edges import UNSEEN, Cells, Distinct, distinct_of_pairs, find_cells
from gbdt_gpu.data.binning.sample import Sample

# A feature or a table is thin if fewer than this share of its values are filled.
THIN = 1 / 8
# The bins that thin features share, and those that each has beyond its share.
SHARED_BINS = 1 << 18
_OWN_BINS = 4


def bin_limits(sample: Sample, max_bin: int, exempt: np.ndarray) -> np.ndarray:
    """The most bins for each feature's present values.

    Every node's histogram has all bins, and 256 for each of 100,000 features would take 410 MB.
    So where thin features want too many, they get one for every 2, 4, 8, ... of their filled rows.
    """
    most = max_bin - 1  # one is for missing values
    limits = np.full(len(sample.filled), most)
    thin = (sample.filled < THIN * sample.n_rows) & ~exempt
    share = sample.filled[thin]
    if np.minimum(share, most).sum() > SHARED_BINS:
        wanted = np.minimum(sample.count_values()[thin], most)
        while np.minimum(share, wanted).sum() > SHARED_BINS:
            share = share // 2
            limits[thin] = np.minimum(_OWN_BINS + share, most)
    return limits


def _plain_layout(parts: list[Cells], blank: float) -> BinLayout:
    sizes, upper, levels = map(np.concatenate, zip(*parts, strict=True))
    offsets, every = borders(sizes), np.arange(len(sizes) + 1)
    defaults = np.full(len(sizes), MISSING_BIN)
    if blank == 0:
        defaults = 1 + np.add.reduceat(upper < 0, offsets[:-1], dtype=np.int64)
    return BinLayout(offsets, upper, levels, every[:-1], defaults, every)


def find_bins(sample: Sample, limits: np.ndarray, blank: float) -> BinLayout:
    return _plain_layout(sample.cells(limits), blank)


def _with_levels(
    layout: BinLayout, places: np.ndarray, owners: np.ndarray, values: np.ndarray
) -> Distinct:
    """The levels of some places, and more `values`, whose `owners` count among those places."""
    counts = layout.sizes[places] - 1
    levels = layout.exact_values[runs(layout.offsets[places] + 1, counts)]
    levels[levels == UNSEEN] = np.nan
    features = np.append(np.arange(len(places)).repeat(counts), owners)
    return distinct_of_pairs(len(places), features, np.append(levels, values), None)


def with_all_categories(
    layout: BinLayout, places: np.ndarray, counts: np.ndarray, blank: float
) -> BinLayout:
    """Give places of level numbers a bin for each from 1 to their count, seen or not."""
    if not len(places):
        return layout
    numbers = runs(np.ones_like(counts), counts).astype(np.float64)
    distinct = Distinct(borders(counts), numbers, np.ones(len(numbers), np.int64))
    return _with_cells(layout, places, find_cells(distinct, np.maximum(counts, 1)), blank)


def _with_cells(layout: BinLayout, places: np.ndarray, cells: Cells, blank: float) -> BinLayout:
    both = _plain_layout([Cells(layout.sizes, layout.upper, layout.exact_values), cells], blank)
    chosen = np.arange(layout.n_places)
    chosen[places] = layout.n_places + np.arange(len(places))
    changed = both.arranged(chosen, layout.first_place)
    return _plain_layout([Cells(changed.sizes, changed.upper, changed.exact_values)], blank)


def with_strays(
    layout: BinLayout, strays: np.ndarray, limits: np.ndarray, max_bin: int, blank: float
) -> BinLayout:
    """Give bins to the rare values that the sample missed in features that have few.

    Where a feature's limit has no room for all, the two nearest to zero get one, which sets
    zero apart from all others.
    """
    places, owners = np.unique(strays["feature"], return_inverse=True)
    values = strays["value"]
    crowded = np.diff(_with_levels(layout, places, owners, values).starts) > limits[places]
    taken, room = ~crowded[owners], max_bin - layout.sizes[places]
    for sign in (-1, 1):
        sizes = np.where(sign * values > 0, sign * values, np.nan)
        nearest = np.full(len(places), np.nan)
        np.fmin.at(nearest, owners, sizes)
        taken |= (sizes == nearest[owners]) & (room > 0)[owners]
        room -= ~np.isnan(nearest)
    distinct = _with_levels(layout, places, owners[taken], values[taken])
    cells = find_cells(distinct, np.full(len(places), max_bin - 1))
    return _with_cells(layout, places, cells, blank)
