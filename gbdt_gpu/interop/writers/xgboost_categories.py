"""The levels that XGBoost keeps from 3.1 on, to recode a frame's category columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.data.table.categories import Category
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.stand_ins import with_stand_ins
from gbdt_gpu.interop.writers.codes import Codes
from gbdt_gpu.interop.writers.source import converted_columns, named

# XGBoost's number for an array of int64.
_INT64_ARRAY = 15
# It orders text by signed bytes.
_SIGNED = bytes(byte ^ 0x80 for byte in range(256))


def _fits(level: Category) -> bool:
    return isinstance(level, str) or (isinstance(level, int) and -(2**63) <= level < 2**63)


def _column(categories: Sequence[Any]) -> tuple[dict[str, Any], list[int]]:
    """Its entry, and the codes in the order of their values."""
    if categories and not isinstance(categories[0], str):
        values = np.array(categories, np.int64)
        return {"type": _INT64_ARRAY, "values": values}, np.argsort(values).tolist()
    texts = [level.encode() for level in categories]
    offsets = np.cumsum([0, *map(len, texts)] if texts else [], dtype=np.int32)
    order = sorted(range(len(texts)), key=lambda code: texts[code].translate(_SIGNED))
    # A list, since XGBoost 2 cannot read past an array of int8.
    return {"offsets": offsets, "values": np.frombuffer(b"".join(texts), np.int8).tolist()}, order


def recoded(ensemble: Ensemble, codes: Mapping[int, Codes]) -> dict[int, Codes]:
    """The columns whose levels are stored. One that was imported as bare codes goes back so."""
    bare = ensemble.encoding.code_columns
    return {at: own for at, own in codes.items() if not (own.plain and at in bare)}


def _refusing_categories(n_columns: int) -> dict[str, Any]:
    """For a model without categories, to which text might be passed as a pandas category.

    XGBoost would score that category's codes, since it compares a frame's types with its own only
    if it counts a category. So one is counted, and every column is listed as numeric.
    """
    return {
        "enc": [_column(())[0]] * n_columns,
        "feature_segments": np.array([0] * n_columns + [1], np.int32),
        "sorted_idx": np.zeros(1, np.int32),
    }


def categories_document(ensemble: Ensemble, codes: Mapping[int, Codes]) -> dict[str, Any]:
    levels = ensemble.encoding.categories
    if unfit := [at for at, own in levels.items() if not all(map(_fits, own))]:
        raise ValueError(
            f"XGBoost's levels are text or 64-bit integers, unlike those of "
            f"{named(ensemble, unfit)}; export to ONNX, or train on them as text or as plain "
            "numbers"
        )
    stored = {
        at: with_stand_ins(column.categories, are_numbers=ensemble.encoding.holds_numbers(at))
        for at, column in recoded(ensemble, codes).items()
    }
    if not stored and converted_columns(ensemble):
        return _refusing_categories(ensemble.n_features)
    columns = [_column(stored.get(at, ())) for at in range(ensemble.n_features if stored else 0)]
    sizes = [len(order) for _, order in columns]
    return {
        "enc": [entry for entry, _ in columns],
        "feature_segments": np.cumsum([0, *sizes] if sizes else [], dtype=np.int32),
        "sorted_idx": np.array([code for _, order in columns for code in order], np.int32),
    }
