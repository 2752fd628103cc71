"""Columns that became categories, but may not have been meant so."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text.cells import PROBE_CELLS, first, folded, matching
from gbdt_gpu.data.table.text.codes import are_codes
from gbdt_gpu.data.table.text.judging import are_mixed_ids, as_cells

_MONTH = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?"
    "|(sept?|oct|nov|dec)([eo]m?ber)?)"
)
_YEAR, _MONTH_NUMBER, _DAY = r"(1[6-9]|2[01])\d\d", "(0?[1-9]|1[0-2])", r"(0?[1-9]|[12]\d|3[01])"
_DATE = (
    rf"(?i)^(\pL+,? )?({_YEAR}[-/. ]{_MONTH_NUMBER}[-/. ]{_DAY}(\D|$)|\d\d?:\d\d"
    rf"|{_DAY}[-/. ]{_DAY}[-/. ]{_YEAR}|{_MONTH_NUMBER}[-/]{_YEAR}$|{_YEAR}/{_MONTH_NUMBER}$"
    rf"|{_YEAR}[01]\d[0-3]\d[-_ ][0-2]\d:?[0-5]\d"
    rf"|{_MONTH}\.?[-/ ']*\d|\d+[-/. ]*{_MONTH}($|\PL))"
)
_CURRENCY = r"USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL|kr|Rs|[A-Z]{0,2}\p{Sc}"
_PRICE = rf"^(({_CURRENCY})\.?\pZ?[-+]?\d[\d.,]*|\pL{{1,4}}\.?\pZ[-+]?\d[\d.,]*[.,]\d\d)$"
_NUMBER = r"^[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?$"
_BOOLEAN = "(?i)^(true|false)$"
# Up to so many values, categories can be told apart as well as numbers could.
_FEW_VALUES = 20


def _quoted(levels: pa.Array, at: int | None) -> str:
    return repr(levels[at].as_py()[:60])


def lookalikes(name: str, levels: pa.Array) -> Iterator[str]:
    alike = levels.take(pc.index_in(keys := folded(levels), keys))
    if (at := first(pc.not_equal(levels, alike))) is not None:
        pair = f"{_quoted(alike, at)} and {_quoted(levels, at)}"
        yield f"{pair} are two levels of {name!r}; if they mean one, spell them alike"


def _hold_codes(levels: pa.Array) -> bool:
    cells = as_cells(pa.chunked_array([levels])).drop_null()
    return are_codes(cells) or are_mixed_ids(cells)


def other_types(name: str, levels: pa.Array, file_name: str) -> Iterator[str]:
    """Where half of the first categories or more look like another type: if many, an error."""
    some = levels[:PROBE_CELLS]
    for pattern, noun, remedy in (
        (_NUMBER, "numbers", "if {odd} means no value, pass it in --missing"),
        (_BOOLEAN, "booleans", "if {odd} means no value, pass it in --missing"),
        (_DATE, "dates", "to read them so, pass --date-format"),
        (_PRICE, "amounts", "to read them as numbers, take the unit out"),
    ):
        found = matching(some, pattern)
        odd = first(pc.invert(found))
        if found.true_count >= max(2, len(some) / 2) and (odd is not None or "{" not in remedy):
            if pattern == _NUMBER and _hold_codes(levels):
                return
            example = _quoted(some, first(found))
            advice = (
                f"{remedy.format(odd=_quoted(some, odd or 0))}, or else name the column in "
                "--categorical-features"
            )
            if found.true_count > _FEW_VALUES:
                raise ValueError(
                    f"{file_name}: column {name!r} holds {noun} such as {example}, which as "
                    f"categories would lose their order; {advice}"
                )
            yield f"{name!r} is categorical, but holds {noun} such as {example}; {advice}"
            return
