"""What a frame's column of text holds, judged by its distinct values: numbers, times or names.

The rules are those for a text file's column. They differ only where a frame says more than a file:
digits that it keeps as text are codes, and so are such things as ranges and phone numbers.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.text import dates
from gbdt_gpu.data.text.cells import (
    AMOUNT,
    PROBE_CELLS,
    blanked,
    matching,
    rather_numbers,
    spelled_missing,
)
from gbdt_gpu.data.text.numerals import are_numbers

NUMBERS = "numbers"
# No quantity has a leading zero, or more digits than float64 holds.
_CODE = r"^(0\d+|\d{16,})$"
_AROUND_A_NUMBER = r"[\p{Sc}%()<>≤≥]"
# Fewer numbers than this lose little as categories, and fewer words among numbers are strays.
_MANY = 10


def as_cells(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without spaces around them, and null where they spell a missing value."""
    trimmed = pc.utf8_trim_whitespace(texts)
    return blanked(trimmed, spelled_missing(trimmed))


def _count(marks: pa.ChunkedArray) -> int:
    return pc.sum(marks, min_count=0).as_py()  # type: ignore[no-any-return]


def _spread_sample(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    size = min(len(texts), PROBE_CELLS)
    return texts.take(np.arange(size) * len(texts) // max(1, size))


def _are_faulty_numbers(cells: pa.ChunkedArray, row_counts: np.ndarray, n_integers: int) -> bool:
    """Such as amounts with a unit, or numbers beside a stray word."""
    bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, _AROUND_A_NUMBER, ""))
    n_amounts = _count(pc.or_(are_numbers(bare), matching(cells, AMOUNT)))
    are_ids = len(cells) - n_amounts >= _MANY and 2 * (n_amounts - n_integers) <= len(cells)
    return n_amounts >= _MANY and not are_ids and rather_numbers(cells, row_counts)


def kind_of_text(
    texts: pa.ChunkedArray, row_counts: np.ndarray, digits_are_codes: bool = True
) -> str | None:
    """NUMBERS, a kind of time as `dates.guess_kind` gives it, or None for categories.

    `texts` are the column's distinct values, sorted. A column with a faulty cell has the kind of
    the others, so that reading it fails and names the cell.
    """
    if not _count(matching(_spread_sample(texts), r"\d")):
        return None
    cells = as_cells(texts)
    cells, row_counts = cells.drop_null(), row_counts[cells.is_valid().to_numpy()]
    if time_kind := dates.guess_kind(_spread_sample(cells)):
        return time_kind
    n_numbers, n_integers = _count(are_numbers(cells)), _count(matching(cells, r"^\d+$"))
    if n_integers == len(texts) and digits_are_codes:
        return None
    if n_integers == n_numbers and _count(matching(cells, _CODE)):
        return None
    if 0 < n_numbers == len(cells) or _are_faulty_numbers(cells, row_counts, n_integers):
        return NUMBERS
    return None
