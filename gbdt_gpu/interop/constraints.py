"""Monotone and interaction constraints, in a form that outlasts a change of columns' names."""

from collections.abc import Mapping, Sequence
from typing import Any

from gbdt_gpu.params.columns import positions, read_directions, read_groups

MONOTONE, INTERACTION = "monotone_constraints", "interaction_constraints"


def by_position(
    params: Mapping[str, Any], n_columns: int, names: Sequence[str] | None
) -> dict[str, Any]:
    """Those among `params` that constrain something: a direction for each column, and groups."""
    constraints: dict[str, Any] = {}
    directions = read_directions(MONOTONE, params.get(MONOTONE) or [])
    if isinstance(directions, dict):
        columns = positions(MONOTONE, directions, n_columns, names)
        by_column = dict(zip(columns, directions.values(), strict=True))
    else:  # XGBoost's list may stop short of the last column
        by_column = dict(enumerate(directions))
    if any(by_column.values()):
        constraints[MONOTONE] = [by_column.get(at, 0) for at in range(n_columns)]
    if groups := read_groups(INTERACTION, params.get(INTERACTION) or []):
        constraints[INTERACTION] = [
            positions(INTERACTION, group, n_columns, names) for group in groups
        ]
    return constraints
