"""A binned table's two kinds of feature, ordered ones and those of levels, and their splits."""

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders
from gbdt_gpu.classic.nodes import SummedNodes
from gbdt_gpu.data.binning.edges import midpoints
from gbdt_gpu.data.encoding.encoder import Encoding


class Features:
    """Each kind is in the order of the user's columns, and a column's features lie together."""

    def __init__(self, layout: BinLayout, encoding: Encoding, n_columns: int) -> None:
        self.layout, sources = layout, encoding.sources(n_columns)[layout.features]
        places = np.lexsort((layout.features, sources))
        of_categories = np.isin(sources[places], list(encoding.categories))
        self.ordered, self.of_categories = places[~of_categories], places[of_categories]
        # The column of each place.
        self.columns = sources
        # Where each feature of levels begins among all their cells.
        self.first_cell = borders(layout.sizes[self.of_categories])

    def cut(
        self, nodes: SummedNodes, members: np.ndarray, places: np.ndarray, cuts: np.ndarray
    ) -> None:
        """Give nodes these CUTs, with thresholds halfway between the values that they have."""
        layout, split, both = self.layout, nodes.split, cuts["next_bin"] > 0
        bins = np.where(both, cuts["bin"], layout.sizes[places] - 1)
        below = layout.offsets[places] + bins
        above = np.where(both, layout.offsets[places] + cuts["next_bin"], below)
        low, high = layout.upper[below], layout.upper[above - both]
        ends = layout.exact_values[below], layout.exact_values[above]
        middle = midpoints(*np.where(np.isnan(ends[0]), (low, high), ends))
        nodes.notes["threshold"][members] = np.clip(middle, low, high)
        split["feature"][members], split["bin"][members] = layout.features[places], bins
        split["missing_left"][members], split["categories"][members] = cuts["missing_left"], 0

    def set_apart(
        self, nodes: SummedNodes, members: np.ndarray, places: np.ndarray, words: np.ndarray
    ) -> None:
        """Give nodes splits that send these sets of levels left, and missing values right."""
        split = nodes.split
        split["feature"][members], split["categories"][members] = (
            self.layout.features[places],
            words,
        )
        split["bin"][members] = split["missing_left"][members] = 0
