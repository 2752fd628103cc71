"""The categories that XGBoost keeps from 3.1 on, to recode a frame's category columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdt_gpu.data.table.categories import Category
from gbdt_gpu.interop.stand_ins import with_stand_ins
from gbdt_gpu.interop.writers.codes import Codes
from gbdt_gpu.interop.writers.source import converted_columns
from gbdt_gpu.interop.writers.splits import ColumnModel

# XGBoost's number for an array of int64.
_INT64_ARRAY = 15
# It orders text by signed bytes.
_SIGNED = bytes(byte ^ 0x80 for byte in range(256))


def _fits(value: Category) -> bool:
    return isinstance(value, str) or (isinstance(value, int) and -(2**63) <= value < 2**63)


def _column(categories: Sequence[Any]) -> tuple[dict[str, Any], list[int]]:
    """Its document, and the codes in the order of their values."""
    if categories and not isinstance(categories[0], str):
        values = np.array(categories, np.int64)
        return {"type": _INT64_ARRAY, "values": values}, np.argsort(values).tolist()
    texts = [value.encode() for value in categories]
    offsets = np.cumsum([0, *map(len, texts)] if texts else [], dtype=np.int32)
    order = sorted(range(len(texts)), key=lambda code: texts[code].translate(_SIGNED))
    # A list, since XGBoost 2 cannot read past an array of int8.
    return {"offsets": offsets, "values": np.frombuffer(b"".join(texts), np.int8).tolist()}, order


def stored_codes(model: ColumnModel) -> dict[int, Codes]:
    """For the columns whose categories are stored. One that was imported as codes goes back so."""
    imported = model.encoding.code_columns
    return {at: codes for at, codes in model.codes.items() if not (codes.plain and at in imported)}


def _refusing_categories(n_columns: int) -> dict[str, Any]:
    """For a model without categories, to which text might be passed as a pandas category.

    XGBoost would score that category's codes, since it compares a frame's types with its own only
    if it counts a category. So one is counted, and every column is marked as numeric.
    """
    return {
        "enc": [_column(())[0]] * n_columns,
        "feature_segments": np.array([0] * n_columns + [1], np.int32),
        "sorted_idx": np.zeros(1, np.int32),
    }


def categories_document(model: ColumnModel) -> dict[str, Any]:
    encoding, n_columns = model.encoding, model.ensemble.n_features
    if unfit := [at for at, values in encoding.categories.items() if not all(map(_fits, values))]:
        raise ValueError(
            f"XGBoost's categories are text or 64-bit integers, unlike those of "
            f"{model.named(unfit)}; export to ONNX, or train on them as text or as plain numbers"
        )
    stored = {
        at: with_stand_ins(codes.categories, are_numbers=encoding.holds_numbers(at))
        for at, codes in stored_codes(model).items()
    }
    if not stored and converted_columns(model.ensemble):
        return _refusing_categories(n_columns)
    columns = [_column(stored.get(at, ())) for at in range(n_columns if stored else 0)]
    sizes = [len(order) for _, order in columns]
    return {
        "enc": [document for document, _ in columns],
        "feature_segments": np.cumsum([0, *sizes] if sizes else [], dtype=np.int32),
        "sorted_idx": np.array([code for _, order in columns for code in order], np.int32),
    }
