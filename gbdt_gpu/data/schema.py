"""Checks that a column is read as what it is: in training, and as in training afterwards."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.layout import BinLayout
from gbdt_gpu.data import times
from gbdt_gpu.data.columns import EXACT_LIMIT
from gbdt_gpu.data.edges import UNSEEN
from gbdt_gpu.data.inputs import Input
from gbdt_gpu.data.levels import Level
from gbdt_gpu.data.tables import HostTable


def _kind(levels: tuple[Level, ...] | None, time: str | None) -> str:
    if time:
        return times.DESCRIPTIONS[time]
    return "text" if levels and isinstance(levels[0], str) else "numbers"


def check_kinds(
    given: Input, levels: Mapping[int, tuple[Level, ...]], kinds: Mapping[int, str]
) -> None:
    """Against the `levels` and `kinds` of time of training. An empty column may be of any type."""
    for position in sorted({*given.coded, *given.times, *kinds}):
        known, own = levels.get(position), given.coded.get(position)
        wanted = _kind(known, kinds.get(position))
        found = _kind(own.levels if own else None, given.times.get(position))
        if known == () or (wanted == found and (own is None or known is not None)):
            continue
        if not own.levels if own else np.isnan(given.table.whole_column(position)[:]).all():
            continue
        if wanted == found:
            raise TypeError(f"{given.label(position)} was numeric in training, but is categorical")
        raise TypeError(f"{given.label(position)} held {wanted} in training, but holds {found}")


def refuse_merged_integers(given: Input, layout: BinLayout) -> None:
    """Past 2^53, float64 merges neighbours. That matters where each value would have had a bin."""
    sizes = np.abs(layout.levels)
    has_columns = isinstance(given.table, HostTable) and isinstance(given.table.source, tuple)
    largest = np.nextafter(UNSEEN, 0) if has_columns else 2.0**64  # a matrix has no longer integers
    cells = np.flatnonzero((sizes >= EXACT_LIMIT) & (sizes <= largest))
    for position in np.unique(layout.features[np.searchsorted(layout.offsets, cells) - 1]).tolist():
        if position < given.table.shape[1] and position not in given.coded:
            values = given.levels_of(position).levels
            for low, high in pairwise(values):
                if float(low) == float(high):
                    raise ValueError(
                        f"{given.label(position)} holds {low} and {high}, which float64 cannot "
                        "tell apart; subtract a constant, or name it in categorical_features"
                    )
