"""What a column of text holds, judged by its distinct values: numbers, times or names.

Frames and text files differ only where a frame says more: digits that it keeps as text are codes,
and so are a few numbers beside a word.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text import dates
from gbdt_gpu.data.table.text.cells import (
    AMOUNT,
    PROBE_CELLS,
    blanked,
    count,
    matching,
    rather_numbers,
    spelled_missing,
)
from gbdt_gpu.data.table.text.codes import are_codes, are_typos, have_one_width
from gbdt_gpu.data.table.text.numerals import are_numbers

NUMBERS = "numbers"
# No quantity has a leading zero, or more digits than float64 holds.
_CODE = r"^(0\d+|\d{16,})$"
_YEAR = r"^(1[89]|20)\d\d$"
_AROUND_A_NUMBER = r"[\p{Sc}%()<>≤≥]"
# Fewer numbers than this lose little as categories, and fewer words among numbers are strays.
_MANY = 10


def as_cells(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without spaces around them, and null where they spell a missing value."""
    trimmed = pc.utf8_trim_whitespace(texts)
    return blanked(trimmed, spelled_missing(trimmed))


def _spread_sample(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    size = min(len(texts), PROBE_CELLS)
    return texts.take(np.arange(size) * len(texts) // max(1, size))


def _are_amounts(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    bare = pc.utf8_trim_whitespace(pc.replace_substring_regex(cells, _AROUND_A_NUMBER, ""))
    return pc.or_(are_numbers(bare), matching(cells, AMOUNT))


def are_mixed_ids(cells: pa.ChunkedArray) -> bool:
    """Whether many distinct cells have digits but are no amounts, beside mostly bare integers."""
    is_amount = _are_amounts(cells)
    n_others = count(pc.and_not(matching(cells, r"\d"), is_amount))
    n_measured = count(is_amount) - count(matching(cells, r"^\d+$"))
    return n_others >= _MANY and 2 * n_measured <= len(cells)


def are_faulty_numbers(cells: pa.ChunkedArray, row_counts: np.ndarray, least: int = 1) -> bool:
    """Whether distinct cells are amounts with a unit, or numbers beside a typo or a stray word.

    There must be at `least` so many numbers or amounts, unless the fault is a typo among decimals.
    """
    if not len(cells) or (len(cells) > _MANY and not rather_numbers(cells, row_counts)):
        return False
    if are_codes(cells, row_counts) or are_mixed_ids(cells):
        return False
    is_number = are_numbers(cells)
    has_decimals = count(matching(cells.filter(is_number), "[.,]")) > 0
    if has_decimals and are_typos(cells.filter(pc.invert(is_number))):
        return True
    is_amount = _are_amounts(cells)
    # Ranges and part numbers have no letters either, and outnumber the numbers among them.
    n_other_digits = count(pc.and_not(matching(cells, r"^\PL*\d\PL*$"), is_amount))
    return count(is_amount) >= max(least, n_other_digits) and rather_numbers(cells, row_counts)


def kind_of_text(
    texts: pa.ChunkedArray, row_counts: np.ndarray, digits_are_codes: bool = True
) -> str | None:
    """NUMBERS, a kind of time as `dates.guess_kind` gives it, or None for categories.

    `texts` are the column's distinct values, sorted. A column with a faulty cell has the kind of
    the others, so that reading it fails and names the cell.
    """
    if not count(matching(_spread_sample(texts), r"\d")):
        return None
    cells = as_cells(texts)
    cells, row_counts = cells.drop_null(), row_counts[cells.is_valid().to_numpy()]
    if time_kind := dates.guess_kind(_spread_sample(cells)):
        return time_kind
    n_numbers, n_integers = count(are_numbers(cells)), count(matching(cells, r"^\d+$"))
    if n_integers == len(texts) and digits_are_codes:
        return None
    if n_integers == n_numbers and count(matching(cells, _CODE)):
        return None
    if not 0 < n_numbers == len(cells):
        return NUMBERS if are_faulty_numbers(cells, row_counts, least=_MANY) else None
    # Beside a word for missing, integers may be counts. Ids are told by having one width.
    if digits_are_codes and n_integers == len(cells) and have_one_width(cells, least=4):
        return NUMBERS if count(matching(cells, _YEAR)) == len(cells) else None
    return None if are_codes(cells) else NUMBERS
