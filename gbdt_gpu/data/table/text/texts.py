"""Search and tidy a column of text, and say which of its values is at fault."""

from collections.abc import Callable, Mapping
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Takes regular expressions by name, and returns the names of those that some value in the rest of
# the table matches. That settles a column which is ambiguous by itself.
Survey = Callable[[Mapping[str, str]], set[str]]

# So many values are looked at first, to rule a reading out quickly.
PROBE_SIZE = 100
_MISSING = pa.array(
    [
        *("", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "(null)", "none", "?", ".", "\\n"),
        *("#n/a", "#na", "#n/a n/a", "<na>", "1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan"),
    ]
)
_DIGITS = r"^[^\pL]*\d([eE][+-]?\d+)?[^\pL]*$"
AMOUNT = r"^[-+]?\d[\d.,]*(\pZ\S{1,8}|[.,]\d+\pL{1,4})$"
# Up to so many amounts with a unit, such as "36 months", are rather categories.
_FEW_AMOUNTS = 20


class TextError(ValueError):
    """The value in `row` cannot be read. If the value is only ambiguous, `doubt` says why."""

    def __init__(self, row: int, doubt: str = "", remedy: str = "") -> None:
        super().__init__(row, doubt, remedy)
        self.row, self.doubt, self.remedy = row, doubt, remedy


def first(marks: pa.ChunkedArray) -> int | None:
    """The first row that is marked, if any is."""
    row: int = pc.index(marks, True).as_py()
    return row if row >= 0 else None


def count(marks: pa.ChunkedArray) -> int:
    return pc.sum(marks, min_count=0).as_py()  # type: ignore[no-any-return]


def matching(texts: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(texts, pattern)


def shown_in(texts: pa.ChunkedArray, signs: Mapping[str, str]) -> set[str]:
    """The names of the patterns that some value matches."""
    return {sign for sign, pattern in signs.items() if count(matching(texts, pattern))}


def cast(texts: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """Arrow goes on after a value that fails, and slowly, so a few are tried first."""
    try:
        texts[:PROBE_SIZE].cast(kind)
        return texts.cast(kind)
    except pa.ArrowInvalid:
        return None


def blanked(texts: pa.ChunkedArray, marks: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(marks, None, texts) if pc.any(marks).as_py() else texts


def spelled_missing(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.ascii_lower(texts), _MISSING)


def cleaned(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without spaces around them, and null where they spell a missing value."""
    trimmed = pc.utf8_trim_whitespace(texts)
    return blanked(trimmed, spelled_missing(trimmed))


def tidied(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    """One spelling for texts that look the same. Only the distinct ones pass through Python."""
    if pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        return texts
    distinct = pc.unique(texts).drop_null()
    tidy = [normalize("NFC", t).replace("\N{NO-BREAK SPACE}", " ") for t in distinct.to_pylist()]
    return pa.array(tidy, pa.string()).take(pc.index_in(texts, distinct))


def folded(words: pa.Array) -> pa.Array:
    """Equal for words that differ only in case, in the width of letters, or by a last period."""
    return pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(words, "NFKD")), ".")


def tally(texts: pa.ChunkedArray, in_order: bool = False) -> tuple[pa.ChunkedArray, np.ndarray]:
    """The distinct texts that are not null, and the number of rows of each."""
    counted = pc.value_counts(texts.drop_null())
    counted = counted.sort(by="values") if in_order else counted
    return pa.chunked_array([counted.field("values")]), counted.field("counts").to_numpy()


def rather_numbers(distinct: pa.ChunkedArray, counts: np.ndarray) -> bool:
    """Whether a column is more likely numbers with a fault than names, however common the fault."""
    digits, amounts = matching(distinct, _DIGITS).to_numpy(), matching(distinct, AMOUNT).to_numpy()
    if amounts.sum() > _FEW_AMOUNTS:
        digits = digits | amounts
    return bool(2 * counts[digits].sum() > counts.sum() or digits.mean() >= 0.8)
