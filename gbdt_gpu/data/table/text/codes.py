"""Tell codes from quantities: postcodes, versions, phone numbers, diagnoses, grades and sizes."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text.numerals import are_numbers
from gbdt_gpu.data.table.text.texts import AMOUNT, PROBE_SIZE, count, matching

_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IP_ADDRESS = rf"^{_OCTET}(\.{_OCTET}){{3}}$"
_PHONE, _LOCAL_PHONE = r"^\+[1-9](\pZ?\d){7,14}$", r"^\+?\d(\pZ?\d){6,}$"
_VERSION = r"^\d+(\.(0|[1-9]\d*))?$"
# Most columns of quantities are known at once by a value of another form.
_MAY_BE_CODE = rf"{_VERSION}|{_IP_ADDRESS}|{_LOCAL_PHONE}"
_HINT_OF_CODE = r"^0\d|^\+|\.\d+0$|\.\d+\."

_TYPO = r"^[-+]?([\d.,]*\d[.,]?[oOlI][\d.,]*|[oOlI][.,]?\d[\d.,]*|\d+[a-z.,][.,]\d+)$"
_PREFIXED = r"^[A-Z]{1,3}-?\d+(\.\d+)?[A-Z]?$"
_SUFFIXED, _MAGNITUDE = r"^\d+(-?[A-Z]{1,2}|-\d+)$", r"\d[KMB]$"
# Capitals before a digit, as in SW1A 1AA, 2A004, STON/O2. 3101282 and SC/Paris 2123; or a1234.
_MIXED = r"^(\d*[A-Z][A-Z\d./ #-]*\d[A-Z]{0,3}|[A-Z]{2,}[./]\pL+ \d+|[a-z]{1,3}-?\d{3,})$"
# A house's number, a postcode with its end masked, and an id in several parts.
_WITH_ENDING = r"^(\d+[a-c]|\d{2,}x{2,}|\d{3,}([-/]\d{2,})+[-/]\d{3,}|\d{4,}/\d+)$"
# What a code may have, and a remark such as ERR 404 has not.
_NO_REMARK = r"\d[A-Z]|\d{5}"
_DUTCH_POSTCODE = r"^[1-9]\d{3} [A-Z]{2}$"
_STEP, _OPEN_END = r"^\d+([.,][05]0?)?$", r"^\d+\pZ?\+$"
_LABEL = rf"^(\d?[A-Z]{{1,4}}|Pre-?K|\d+[A-Z]|\d+\pZ?[-\x{{2013}}/]\pZ?\d+)$|{_OPEN_END}"
# A scale has at most so many steps: beside any word that recurs, beside a label such as XL, and
# beside nothing but an open end such as 90+.
_STEPS_BESIDE_WORDS, _STEPS_BESIDE_LABELS, _STEPS_BESIDE_OPEN_END = 20, 50, 120


def _all_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    return bool(pc.all(matching(texts, pattern)).as_py())


def _are_versions(numbers: pa.ChunkedArray) -> bool:
    """1.1 beside 1.10, where the second part counts through the teens and is never like 05."""
    if not (_all_match(numbers, _VERSION) and count(matching(numbers, r"\.1\d$"))):
        return False
    shortened = pc.utf8_rtrim(numbers.filter(matching(numbers, r"\.\d+0$")), "0")
    # One 12.10 among many measurements with one decimal is a slip.
    are_long_often = 20 * count(matching(numbers, r"\.\d\d")) >= len(numbers)
    return are_long_often and count(pc.is_in(numbers, shortened)) > 0


def _are_padded_ids(numbers: pa.ChunkedArray) -> bool:
    """Such as 02134, or 007 beside 7. Hours and months may be padded too, but are shorter."""
    if not _all_match(numbers, r"^\d+$"):
        return False
    merge = len(pc.unique(pc.utf8_ltrim(numbers, "0"))) < len(numbers)
    return merge or count(matching(numbers, r"^0\d{4}")) > 0


def _codes_spelled_as_numbers(distinct: pa.ChunkedArray) -> bool:
    if 2 * count(matching(distinct, _IP_ADDRESS)) > len(distinct):
        return True
    numbers = distinct.filter(are_numbers(distinct))
    are_phones = count(matching(numbers, _PHONE)) > 0 and _all_match(numbers, _LOCAL_PHONE)
    return are_phones or _are_versions(numbers) or _are_padded_ids(numbers)


def numbers_are_codes(texts: pa.ChunkedArray) -> bool:
    """For a whole column that can be read as numbers. It is quick where they clearly are."""
    if count(pc.invert(matching(texts[:PROBE_SIZE], _MAY_BE_CODE))):
        return False
    if not count(matching(texts, _HINT_OF_CODE)):
        return False
    return _codes_spelled_as_numbers(pa.chunked_array([pc.unique(texts).drop_null()]))


def have_one_width(integers: pa.ChunkedArray, least: int) -> bool:
    shortest, longest = (end.as_py() for end in pc.min_max(pc.utf8_length(integers)).values())
    return bool(shortest and least <= shortest == longest)


def are_typos(texts: pa.ChunkedArray) -> bool:
    """Whether all are numbers but for a slip, as in 1o.2 or 12..5."""
    return _all_match(texts, _TYPO)


def are_pairs(texts: pa.ChunkedArray) -> bool:
    """Such as (1,2), which an accountant would not write for -1.2."""
    return _all_match(texts, r"^\(\d+,\d+\)$") and count(matching(texts, r",\d\)")) > 0


def _are_dutch_postcodes(texts: pa.ChunkedArray) -> bool:
    """1012 AB. In 1200 KG the letters would hardly vary."""
    letters = pc.utf8_slice_codeunits(texts.filter(matching(texts, _DUTCH_POSTCODE)), -2)
    return len(pc.unique(letters)) > 3


def _are_tickets(numbers: pa.ChunkedArray, others: pa.ChunkedArray) -> bool:
    """PC 17599 or K1A 0B1 beside integers. One alone needs long numbers of one width."""
    if not _all_match(numbers, r"^\d+$"):
        return False
    is_code = matching(others, f"{_MIXED}|{_WITH_ENDING}")
    codes = others.filter(pc.and_not(is_code, matching(others, _TYPO)))
    if len(codes) != 1:
        return len(codes) > 1
    return have_one_width(numbers, least=5) and _all_match(codes, _NO_REMARK)


def _are_lettered_codes(numbers: pa.ChunkedArray, others: pa.ChunkedArray) -> bool:
    """V58.61 beside 250.01, or 85123A beside 71053. One alone needs numbers of one width."""
    if count(matching(numbers, r"^[-+]|,|\.\d{4}")):
        return False
    lettered = others.filter(matching(others, _PREFIXED))
    if _all_match(numbers, r"^\d+$"):
        suffixed = others.filter(matching(others, _SUFFIXED))
        if not _all_match(suffixed, _MAGNITUDE):
            lettered = pa.chunked_array([*lettered.chunks, *suffixed.chunks], others.type)
    if not len(lettered):
        return False
    whole_parts = pc.replace_substring_regex(numbers, r"\..*", "")
    return len(lettered) > 1 or have_one_width(whole_parts, least=3)


def _are_a_scale(numbers: pa.ChunkedArray, others: pa.ChunkedArray, others_recur: bool) -> bool:
    """A few whole or half steps, some of which have names: K, 1, 2 or 8, 8.5, XL."""
    if not _all_match(numbers, _STEP):
        return False
    if _all_match(others, _OPEN_END):
        return len(numbers) <= _STEPS_BESIDE_OPEN_END
    if _all_match(others, _LABEL):
        return len(numbers) <= _STEPS_BESIDE_LABELS
    are_words = not count(matching(others, rf"{AMOUNT}|^#|[\p{{Sc}}%]"))
    return others_recur and are_words and len(numbers) <= _STEPS_BESIDE_WORDS


def are_codes(distinct: pa.ChunkedArray, row_counts: np.ndarray | None = None) -> bool:
    """Whether a column's distinct values are codes, though some or all of them spell numbers."""
    if _codes_spelled_as_numbers(distinct) or _are_dutch_postcodes(distinct):
        return True
    is_other = pc.invert(are_numbers(distinct))
    numbers, others = distinct.filter(pc.invert(is_other)), distinct.filter(is_other)
    if not len(numbers) or not len(others) or are_typos(others):
        return False
    if _are_lettered_codes(numbers, others) or _are_tickets(numbers, others):
        return True
    others_recur = row_counts is not None and row_counts[is_other.to_numpy()].max() > 1
    return _are_a_scale(numbers, others, others_recur)
