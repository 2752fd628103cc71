"""Check that a new table's columns hold the same kinds of value as in training."""

from collections.abc import Mapping

import numpy as np

from gbdt_gpu.data.table import times
from gbdt_gpu.data.table.categories import Category
from gbdt_gpu.data.table.inputs import Input


def _kind(categories: tuple[Category, ...] | None, time_kind: str | None) -> str:
    if time_kind:
        return times.DESCRIPTIONS[time_kind]
    return "text" if categories and isinstance(categories[0], str) else "numbers"


def check_kinds(
    inputs: Input, categories: Mapping[int, tuple[Category, ...]], time_kinds: Mapping[int, str]
) -> None:
    """Against the categories and kinds of time of training. An empty column may be of any type."""
    whole_column = inputs.table.whole_column
    for position in sorted({*inputs.coded, *inputs.times, *time_kinds}):
        known, coded = categories.get(position), inputs.coded.get(position)
        wanted = _kind(known, time_kinds.get(position))
        actual = _kind(coded.categories if coded else None, inputs.times.get(position))
        if known == () or (wanted == actual and (coded is None or known is not None)):
            continue
        if not coded.categories if coded else np.isnan(whole_column(position)[:]).all():
            continue
        if wanted == actual:
            raise TypeError(f"{inputs.label(position)} was numeric in training, but is categorical")
        raise TypeError(f"{inputs.label(position)} held {wanted} in training, but holds {actual}")
