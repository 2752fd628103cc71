"""Notes and warnings on categories that may not have been meant as such."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text.amounts import CURRENCY
from gbdt_gpu.data.table.text.codes import are_codes
from gbdt_gpu.data.table.text.judging import are_mixed_ids
from gbdt_gpu.data.table.text.texts import PROBE_SIZE, cleaned, first, folded, matching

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
# In an unknown currency, cents after a space, or grouped thousands, tell it from a code like R12.5.
_PRICE = (
    rf"^({CURRENCY}\.?\pZ?[-+]?\d[\d.,]*|\pL{{1,4}}\.?\pZ[-+]?\d[\d.,]*[.,]\d\d"
    r"|\pL{1,4}\.?\pZ?\d{1,3}(,\d{3})+(\.\d\d)?)$"
)
_NUMBER = r"^[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?$"
_BOOLEAN = "(?i)^(true|false)$"
# Up to so many values, categories can be told apart as well as numbers could.
_FEW_VALUES = 20


def _quoted(words: pa.Array, index: int | None) -> str:
    return repr(words[index].as_py()[:60])


def _first_lookalike(words: pa.Array, categories: pa.Array) -> Iterator[tuple[str, str]]:
    """The first word that looks like a category but is spelled otherwise, and that category."""
    alike = categories.take(pc.index_in(folded(words), folded(categories)))
    if (index := first(pc.not_equal(words, alike))) is not None:
        yield _quoted(words, index), _quoted(alike, index)


def lookalikes(name: str, categories: pa.Array) -> Iterator[str]:
    advice = "if they mean one, spell them alike"
    for later, earlier in _first_lookalike(categories, categories):
        yield f"{earlier} and {later} are two categories of {name!r}; {advice}"


def near_misses(
    unseen: pa.Array, categories: pa.Array, same_numbers: Mapping[str, str]
) -> Iterator[str]:
    """`same_numbers` pairs unseen words such as 2134 with categories such as 02134."""
    advice = "it is another category unless it is spelled alike"
    numbers = ((repr(word), repr(category)) for word, category in same_numbers.items())
    for word, category in chain(_first_lookalike(unseen, categories), islice(numbers, 1)):
        yield f"has {word} where training had {category}; {advice}"


def _hold_codes(categories: pa.Array) -> bool:
    texts = cleaned(pa.chunked_array([categories])).drop_null()
    return are_codes(texts) or are_mixed_ids(texts)


def other_types(name: str, categories: pa.Array, file_name: str) -> list[str]:
    """A note if half of the first categories or more look like another type; if many, an error."""
    some = categories[:PROBE_SIZE]
    for pattern, noun, remedy in (
        (_NUMBER, "numbers", "if {odd} means no value, pass it in --missing"),
        (_BOOLEAN, "booleans", "if {odd} means no value, pass it in --missing"),
        (_DATE, "dates", "to read them so, pass --date-format"),
        (_PRICE, "amounts", "to read them as numbers, take the unit out"),
    ):
        matches = matching(some, pattern)
        odd = first(pc.invert(matches))
        if matches.true_count < max(2, len(some) / 2) or (odd is None and "{odd}" in remedy):
            continue
        if pattern == _NUMBER and _hold_codes(categories):
            break
        holds = f"holds {noun} such as {_quoted(some, first(matches))}"
        advice = remedy.format(odd=_quoted(some, odd or 0))
        advice += ", or else name the column in --categorical-features"
        if matches.true_count > _FEW_VALUES:
            harm = "which as categories would lose their order"
            raise ValueError(f"{file_name}: column {name!r} {holds}, {harm}; {advice}")
        return [f"{name!r} is categorical, but {holds}; {advice}"]
    return []
