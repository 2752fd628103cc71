"""Each feature's bins: how many it may have, where they end, and more for values found later.

The layouts here are unbundled: feature f is stored in column f.
"""

from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders, runs
from gbdt_gpu.backends.records import MISSING_BIN
from gbdt_gpu.data.binning.edges import UNSEEN, BinEdges, Distinct, distinct_of_pairs, find_edges
from gbdt_gpu.data.binning.sample import Sample
from gbdt_gpu.data.table.columns import EXACT_LIMIT
from gbdt_gpu.data.table.host_tables import HostTable
from gbdt_gpu.data.table.inputs import InputTable

# A feature or a table is thin if fewer than this share of its values are filled.
THIN = 1 / 8
# The bins that thin features share, and those that each has beyond its share.
SHARED_BINS = 1 << 18
_LEAST_BINS = 4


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
            limits[thin] = np.minimum(_LEAST_BINS + share, most)
    return limits


def unbundled_layout(parts: list[BinEdges], blank: float) -> BinLayout:
    sizes, upper, exact_values = map(np.concatenate, zip(*parts, strict=True))
    offsets = borders(sizes)
    positions = np.arange(len(sizes) + 1)
    defaults = np.full(len(sizes), MISSING_BIN)
    if blank == 0:
        defaults = 1 + np.add.reduceat(upper < 0, offsets[:-1], dtype=np.int64)
    return BinLayout(offsets, upper, exact_values, positions[:-1], defaults, positions)


def _with_exact_values(
    layout: BinLayout, features: np.ndarray, owners: np.ndarray, values: np.ndarray
) -> Distinct:
    """The exact values of some features, and more `values`, whose `owners` index those features."""
    counts = layout.sizes[features] - 1
    exact_values = layout.exact_values[runs(layout.offsets[features] + 1, counts)]
    exact_values[exact_values == UNSEEN] = np.nan
    all_owners = np.append(np.arange(len(features)).repeat(counts), owners)
    return distinct_of_pairs(len(features), all_owners, np.append(exact_values, values), None)


def with_all_categories(
    layout: BinLayout, features: np.ndarray, counts: np.ndarray, blank: float
) -> BinLayout:
    """Give features of category numbers a bin for each from 1 to their count, sampled or not."""
    if not len(features):
        return layout
    numbers = runs(np.ones_like(counts), counts).astype(np.float64)
    distinct = Distinct(borders(counts), numbers, np.ones(len(numbers), np.int64))
    return _with_edges(layout, features, find_edges(distinct, np.maximum(counts, 1)), blank)


def _with_edges(
    layout: BinLayout, features: np.ndarray, edges: BinEdges, blank: float
) -> BinLayout:
    earlier = BinEdges(layout.sizes, layout.upper, layout.exact_values)
    both = unbundled_layout([earlier, edges], blank)
    chosen = np.arange(layout.n_places)
    chosen[features] = layout.n_places + np.arange(len(features))
    changed = both.arranged(chosen, layout.first_place)
    return unbundled_layout([BinEdges(changed.sizes, changed.upper, changed.exact_values)], blank)


def with_strays(
    layout: BinLayout, strays: np.ndarray, limits: np.ndarray, max_bin: int, blank: float
) -> BinLayout:
    """Give bins to the rare values that the sample missed in features that have few.

    Where a feature's limit does not allow one for each, the two nearest to zero get one, which sets
    zero apart from all others.
    """
    features, owners = np.unique(strays["feature"], return_inverse=True)
    values = strays["value"]
    crowded = (
        np.diff(_with_exact_values(layout, features, owners, values).starts) > limits[features]
    )
    taken = ~crowded[owners]
    spare_bins = max_bin - layout.sizes[features]
    for sign in (-1, 1):
        sizes = np.where(sign * values > 0, sign * values, np.nan)
        nearest = np.full(len(features), np.nan)
        np.fmin.at(nearest, owners, sizes)
        taken |= (sizes == nearest[owners]) & (spare_bins > 0)[owners]
        spare_bins -= ~np.isnan(nearest)
    distinct = _with_exact_values(layout, features, owners[taken], values[taken])
    edges = find_edges(distinct, np.full(len(features), max_bin - 1))
    return _with_edges(layout, features, edges, blank)


def refuse_merged_integers(inputs: InputTable, layout: BinLayout) -> None:
    """Past 2^53, float64 merges neighbours. That matters where each value would have had a bin."""
    sizes = np.abs(layout.exact_values)
    has_columns = isinstance(inputs.table, HostTable) and isinstance(inputs.table.source, tuple)
    largest = np.nextafter(UNSEEN, 0) if has_columns else 2.0**64  # a matrix has no longer integers
    large = np.flatnonzero((sizes >= EXACT_LIMIT) & (sizes <= largest))
    for position in np.unique(layout.features[np.searchsorted(layout.offsets, large) - 1]).tolist():
        if position < inputs.n_columns and position not in inputs.coded:
            values = inputs.categories_of(position).categories
            for low, high in pairwise(values):
                if float(low) == float(high):
                    raise ValueError(
                        f"{inputs.label(position)} holds {low} and {high}, which float64 cannot "
                        "tell apart; subtract a constant, or name it in categorical_features"
                    )
