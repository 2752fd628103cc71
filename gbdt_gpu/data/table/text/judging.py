"""What a column of text holds, judged by its distinct values: numbers, times or names.

Frames and text files differ only where a frame says more: digits that it keeps as text are codes,
and so are a few numbers beside a word.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text import amounts, dates
from gbdt_gpu.data.table.text.codes import are_codes, are_pairs, are_typos, have_one_width
from gbdt_gpu.data.table.text.numerals import are_numbers
from gbdt_gpu.data.table.text.texts import (
    AMOUNT,
    PROBE_SIZE,
    cleaned,
    count,
    matching,
    rather_numbers,
)

NUMBERS = "numbers"
# No quantity has a leading zero, or more digits than float64 holds.
_CODE = r"^(0\d+|\d{16,})$"
_YEAR = r"^(1[89]|20)\d\d$"
_AROUND_A_NUMBER = r"[\p{Sc}%()<>≤≥]"
# Fewer numbers than this lose little as categories, and fewer words among numbers are strays.
_MANY = 10


def _spread_sample(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    size = min(len(texts), PROBE_SIZE)
    return texts.take(np.arange(size) * len(texts) // max(1, size))


def _are_amounts(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Also those that cannot be read, such as <5 and 5 kg."""
    bare = pc.replace_substring_regex(amounts.as_plain_numbers(texts), _AROUND_A_NUMBER, "")
    return pc.or_(are_numbers(pc.utf8_trim_whitespace(bare)), matching(texts, AMOUNT))


def _are_readable_amounts(texts: pa.ChunkedArray) -> bool:
    """Whether all are numbers, and some have a currency, a percent sign or brackets."""
    if not count(amounts.are_amounts(texts)) or are_pairs(texts):
        return False
    return count(are_numbers(amounts.as_plain_numbers(texts))) == len(texts)


def are_mixed_ids(texts: pa.ChunkedArray) -> bool:
    """Whether many distinct values have digits but are no amounts, beside mostly bare integers."""
    is_amount = _are_amounts(texts)
    n_others = count(pc.and_not(matching(texts, r"\d"), is_amount))
    n_measured = count(is_amount) - count(matching(texts, r"^\d+$"))
    return n_others >= _MANY and 2 * n_measured <= len(texts)


def are_faulty_numbers(texts: pa.ChunkedArray, row_counts: np.ndarray, least: int = 1) -> bool:
    """Whether distinct values are amounts with a unit, or numbers beside a typo or a stray word.

    There must be at `least` so many numbers or amounts, unless the fault is a typo among decimals.
    """
    if are_pairs(texts):
        return False
    if _are_readable_amounts(texts):  # so their units differ, or their marks are in doubt
        return True
    texts = amounts.as_plain_numbers(texts)
    if not len(texts) or (len(texts) > _MANY and not rather_numbers(texts, row_counts)):
        return False
    if are_codes(texts, row_counts) or are_mixed_ids(texts):
        return False
    is_number = are_numbers(texts)
    has_decimals = count(matching(texts.filter(is_number), "[.,]")) > 0
    if has_decimals and are_typos(texts.filter(pc.invert(is_number))):
        return True
    is_amount = _are_amounts(texts)
    # Ranges and part numbers have no letters either, and outnumber the numbers among them.
    n_other_digits = count(pc.and_not(matching(texts, r"^\PL*\d\PL*$"), is_amount))
    return count(is_amount) >= max(least, n_other_digits) and rather_numbers(texts, row_counts)


def kind_of_text(
    distinct: pa.ChunkedArray, row_counts: np.ndarray, digits_are_codes: bool = True
) -> str | None:
    """NUMBERS, a kind of time as `dates.guess_kind` gives it, or None for categories.

    `distinct` has the column's distinct values, sorted. A column with a faulty value has the kind
    of the others, so that reading it fails and names the value.
    """
    if not count(matching(_spread_sample(distinct), r"\d")):
        return None
    texts = cleaned(distinct)
    texts, row_counts = texts.drop_null(), row_counts[texts.is_valid().to_numpy()]
    if time_kind := dates.guess_kind(_spread_sample(texts)):
        return time_kind
    if _are_readable_amounts(texts):
        return NUMBERS
    n_numbers, n_integers = count(are_numbers(texts)), count(matching(texts, r"^\d+$"))
    if n_integers == len(distinct) and digits_are_codes:
        return None
    if n_integers == n_numbers and count(matching(texts, _CODE)):
        return None
    if not 0 < n_numbers == len(texts):
        return NUMBERS if are_faulty_numbers(texts, row_counts, least=_MANY) else None
    # Beside a word for missing, integers may be counts. Ids are told by having one width.
    if digits_are_codes and n_integers == len(texts) and have_one_width(texts, least=4):
        return NUMBERS if count(matching(texts, _YEAR)) == len(texts) else None
    return None if are_codes(texts) else NUMBERS
