"""Find the categories for which CatBoost's one-hot splits have only hashes."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from gbdt_gpu.data.table.categories import loose_spelling
from gbdt_gpu.data.table.hashed_categories import catboost_hash, hashed_name
from gbdt_gpu.ensemble.checks import require

_INTEGER = re.compile(r"0|-?[1-9]\d{0,18}", re.A)


def _by_hash(categories: Iterable[Any]) -> dict[int, Any]:
    """CatBoost hashes a number's digits, takes True for 1, and has no category for NaN or None."""
    present = (value for value in categories if value is not None and value == value)
    whole = (int(v) if isinstance(v, bool | float) and v % 1 == 0 else v for v in present)
    return {catboost_hash(str(value)): value for value in whole}


def _of_one_type(by_hash: dict[int, Any]) -> dict[int, Any]:
    if any(isinstance(value, str) for value in by_hash.values()):
        return {key: str(value) for key, value in by_hash.items()}
    return by_hash


def pooled_categories(texts: Iterable[str]) -> dict[int, str]:
    """By hash, the categories that a file lists. It does not say which column has which."""
    return _by_hash(texts)


def _from_pool(hashes: Collection[int], pooled: dict[int, str]) -> dict[int, Any]:
    """With those that differ only in case, which would otherwise be taken for the same."""
    spellings = {loose_spelling(pooled[key]) for key in hashes if key in pooled}
    by_hash = {key: text for key, text in pooled.items() if loose_spelling(text) in spellings}
    are_integers = all(map(_INTEGER.fullmatch, by_hash.values()))
    return {key: int(text) for key, text in by_hash.items()} if are_integers else by_hash


def categories_by_hash(
    hashes: Collection[int], named: Sequence[Any] | None, pooled: dict[int, str], label: str
) -> dict[int, Any]:
    """A column's categories: those that the user `named`, those of the file, or else hashes.

    `hashes` are those of the column's splits.
    """
    if named is None:
        is_pooled = all(key in pooled for key in hashes)
        return (
            _from_pool(hashes, pooled) if is_pooled else {k: hashed_name(k) for k in sorted(hashes)}
        )
    by_hash = _of_one_type(_by_hash(named))
    n_unknown = len(set(hashes) - by_hash.keys())
    require(
        not n_unknown, f"categories lacks {n_unknown} of the values that {label} had in training"
    )
    return by_hash
