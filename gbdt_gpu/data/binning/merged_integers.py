"""Refuse long integers that bins would merge."""

from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.data.binning.edges import UNSEEN
from gbdt_gpu.data.table.columns import EXACT_LIMIT
from gbdt_gpu.data.table.host_tables import HostTable
from gbdt_gpu.data.table.inputs import Input


def refuse_merged_integers(given: Input, layout: BinLayout) -> None:
    """Past 2^53, float64 merges neighbours. That matters where each value would have had a bin."""
    sizes = np.abs(layout.exact_values)
    has_columns = isinstance(given.table, HostTable) and isinstance(given.table.source, tuple)
    largest = np.nextafter(UNSEEN, 0) if has_columns else 2.0**64  # a matrix has no longer integers
    cells = np.flatnonzero((sizes >= EXACT_LIMIT) & (sizes <= largest))
    for position in np.unique(layout.features[np.searchsorted(layout.offsets, cells) - 1]).tolist():
        if position < given.table.shape[1] and position not in given.coded:
            values = given.categories_of(position).categories
            for low, high in pairwise(values):
                if float(low) == float(high):
                    raise ValueError(
                        f"{given.label(position)} holds {low} and {high}, which float64 cannot "
                        "tell apart; subtract a constant, or name it in categorical_features"
                    )
