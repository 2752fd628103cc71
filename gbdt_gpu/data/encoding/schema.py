"""Checks that a column is read as what it is: in training, and as in training afterwards."""

from collections.abc import Mapping

import numpy as np

from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import Category
from gbdt_gpu.data.table.inputs import Input


def _kind(levels: tuple[Category, ...] | None, time: str | None) -> str:
    if time:
        return times.DESCRIPTIONS[time]
    return "text" if levels and isinstance(levels[0], str) else "numbers"


def check_kinds(
    given: Input, levels: Mapping[int, tuple[Category, ...]], kinds: Mapping[int, str]
) -> None:
    """Against the `levels` and `kinds` of time of training. An empty column may be of any type."""
    for position in sorted({*given.coded, *given.times, *kinds}):
        known, own = levels.get(position), given.coded.get(position)
        wanted = _kind(known, kinds.get(position))
        found = _kind(own.categories if own else None, given.times.get(position))
        if known == () or (wanted == found and (own is None or known is not None)):
            continue
        if not own.categories if own else np.isnan(given.table.whole_column(position)[:]).all():
            continue
        if wanted == found:
            raise TypeError(f"{given.label(position)} was numeric in training, but is categorical")
        raise TypeError(f"{given.label(position)} held {wanted} in training, but holds {found}")
