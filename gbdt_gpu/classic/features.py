"""A binned table's two kinds of feature, ordered and categorical, and their splits."""

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders
from gbdt_gpu.classic.nodes import SummedNodes
from gbdt_gpu.data.binning.edges import midpoints
from gbdt_gpu.data.encoding.encoder import Encoding


class Features:
    """Each kind's places in the layout, in the order of the user's columns."""

    def __init__(self, layout: BinLayout, encoding: Encoding, n_columns: int) -> None:
        self.layout, sources = layout, encoding.sources(n_columns)[layout.features]
        places = np.lexsort((layout.features, sources))
        is_categorical = np.isin(sources[places], list(encoding.categories))
        self.ordered, self.categorical = places[~is_categorical], places[is_categorical]
        # The column of each place.
        self.columns = sources
        # Where each categorical feature begins among all their bins.
        self.first_bin = borders(layout.sizes[self.categorical])

    def split_at_cuts(
        self, nodes: SummedNodes, members: np.ndarray, places: np.ndarray, cuts: np.ndarray
    ) -> None:
        """Give nodes these CUTs, with thresholds halfway between the values that they have."""
        layout, split, has_next = self.layout, nodes.split, cuts["next_bin"] > 0
        bins = np.where(has_next, cuts["bin"], layout.sizes[places] - 1)
        below = layout.offsets[places] + bins
        above = np.where(has_next, layout.offsets[places] + cuts["next_bin"], below)
        low, high = layout.upper[below], layout.upper[above - has_next]
        ends = layout.exact_values[below], layout.exact_values[above]
        lower_end, upper_end = np.where(np.isnan(ends[0]), (low, high), ends)
        middle = midpoints(lower_end, upper_end)
        nodes.notes["threshold"][members] = np.clip(middle, low, high)
        split["feature"][members], split["bin"][members] = layout.features[places], bins
        split["missing_left"][members], split["categories"][members] = cuts["missing_left"], 0

    def split_by_sets(
        self, nodes: SummedNodes, members: np.ndarray, places: np.ndarray, sets: np.ndarray
    ) -> None:
        """Give nodes splits that send these sets of categories left, and missing values right."""
        split = nodes.split
        split["feature"][members] = self.layout.features[places]
        split["categories"][members] = sets
        split["bin"][members] = split["missing_left"][members] = 0
