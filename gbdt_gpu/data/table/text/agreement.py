"""Check that a column's numbers have one unit, and that it is the unit of training."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text.amounts import first_row_by_unit
from gbdt_gpu.data.table.text.texts import TextError, first, matching
from gbdt_gpu.data.table.units import PERCENT, fraction_limit, percent_unit, sign_of

_FRACTIONS = "12.5% is read as 0.125"


def _first_without_percent_sign(texts: pa.ChunkedArray) -> int | None:
    """Zero is the same with the sign and without it."""
    return first(pc.and_not(matching(texts, "[1-9]"), matching(texts, r"[%\x{ff05}]")))


def only_unit(texts: pa.ChunkedArray) -> str | None:
    """The currency or percent sign of a column, if it has one. Amounts may lack the currency."""
    rows = first_row_by_unit(texts)
    if not rows:
        return None
    usual, *others = rows
    for other in others:
        doubt = f"is in {other}, while others are in {usual}"
        raise TextError(rows[other], doubt, "convert them to one unit")
    if usual == PERCENT and (row := _first_without_percent_sign(texts)) is not None:
        doubt = "has no percent sign, while others have one"
        raise TextError(row, doubt, f"give all of them the sign, or none ({_FRACTIONS})")
    return usual


def unit_to_keep(
    texts: pa.ChunkedArray, numbers: np.ndarray, earlier: str | None = None
) -> str | None:
    """For a model, from a training column and the `numbers` that were read from it."""
    rows = first_row_by_unit(texts)
    return percent_unit(numbers, earlier) if PERCENT in rows else next(iter(rows), earlier)


def require_trained_unit(
    texts: pa.ChunkedArray, trained: str | None, may_be_fractions: bool = False
) -> None:
    """A currency may come and go, since it changes no value. A percent sign does change it."""
    had_percent_sign = fraction_limit(trained) is not None
    for unit, row in first_row_by_unit(texts).items():
        if unit == PERCENT and not had_percent_sign:
            remedy = "write the number as training did, such as 12.5 or 0.125 for 12.5%"
            raise TextError(row, "has a percent sign, unlike in training", remedy)
        if trained and unit != sign_of(trained):
            doubt = f"is in {unit}, while training was in {sign_of(trained)}"
            raise TextError(row, doubt, "convert it")
    needs_sign = had_percent_sign and not may_be_fractions
    if needs_sign and (bare_row := _first_without_percent_sign(texts)) is not None:
        doubt = "has no percent sign, unlike in training"
        raise TextError(bare_row, doubt, f"write it with the sign ({_FRACTIONS})")
