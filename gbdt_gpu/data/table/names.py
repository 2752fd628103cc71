"""Finding a model's columns in a table, where another library may have rewritten their names."""

import ast
from collections import defaultdict
from collections.abc import Sequence


def flattened(name: str) -> str:
    """XGBoost's name for a column of a pandas MultiIndex: "('a', 'b')" is "a b"."""
    if not (name.startswith("(") and name.endswith(")")):
        return name
    try:
        parts = ast.literal_eval(name)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return name
    is_label = isinstance(parts, tuple) and len(parts) > 1 and str(parts) == name
    return " ".join(map(str, parts)) if is_label else name


def matching_names(model_names: Sequence[str], table_names: Sequence[str]) -> list[str]:
    """The table's name for each of a model's columns; or the model's, if the table lacks it.

    LightGBM writes `_` for a space, XGBoost flattens a MultiIndex, and neither keeps the original.
    So a name that the table lacks belongs to the one spare column that they would rewrite to it.
    """
    absent = set(model_names).difference(table_names)
    candidates = defaultdict(list)
    for name in set(table_names).difference(model_names) if absent else ():
        if rewritten := {name.replace(" ", "_"), flattened(name)} & absent:
            candidates[min(rewritten)].append(name)
    matches = {name: columns[0] for name, columns in candidates.items() if len(columns) == 1}
    return [matches.get(name, name) for name in model_names]
