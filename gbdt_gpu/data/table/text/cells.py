"""Columns of text cells: searching them, tidying them, and saying which one is at fault."""

from collections.abc import Callable, Mapping
from unicodedata import normalize

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Takes regular expressions by name, and returns the names of those that some cell in the rest of
# the table matches. That settles a column which is ambiguous by itself.
Survey = Callable[[Mapping[str, str]], set[str]]

# So many cells are looked at first, to rule a reading out quickly.
PROBE_CELLS = 100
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


class CellError(ValueError):
    """The cell in `row` cannot be read. If the cell is only ambiguous, `doubt` says why."""

    def __init__(self, row: int, doubt: str = "", remedy: str = "") -> None:
        super().__init__(row, doubt, remedy)
        self.row, self.doubt, self.remedy = row, doubt, remedy


def first(marks: pa.ChunkedArray) -> int | None:
    """The first row that is marked, if any is."""
    row: int = pc.index(marks, True).as_py()
    return row if row >= 0 else None


def count(marks: pa.ChunkedArray) -> int:
    return pc.sum(marks, min_count=0).as_py()  # type: ignore[no-any-return]


def matching(cells: pa.ChunkedArray, pattern: str) -> pa.ChunkedArray:
    return pc.match_substring_regex(cells, pattern)


def shown_in(cells: pa.ChunkedArray, signs: Mapping[str, str]) -> set[str]:
    """The names of the patterns that some cell matches."""
    return {sign for sign, pattern in signs.items() if pc.any(matching(cells, pattern)).as_py()}


def cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """Arrow goes on after a cell that fails, and slowly, so a few are tried first."""
    try:
        cells[:PROBE_CELLS].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def blanked(cells: pa.ChunkedArray, marks: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.if_else(marks, None, cells) if pc.any(marks).as_py() else cells


def spelled_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.is_in(pc.ascii_lower(cells), _MISSING)


def tidied(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """One spelling for texts that look the same. Only the distinct ones pass through Python."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    distinct = pc.unique(cells).drop_null()
    tidy = [
        normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ") for text in distinct.to_pylist()
    ]
    return pa.array(tidy, pa.string()).take(pc.index_in(cells, distinct))


def folded(words: pa.Array) -> pa.Array:
    """Equal for words that differ only in case, in the width of letters, or by a last period."""
    return pc.utf8_rtrim(pc.utf8_lower(pc.utf8_normalize(words, "NFKD")), ".")


def mostly_digits(cells: pa.ChunkedArray) -> bool:
    """Whether text is more likely numbers with a fault than names, however common the fault."""
    counted = pc.value_counts(cells.drop_null())
    if not len(counted):
        return False
    return rather_numbers(counted.field("values"), counted.field("counts").to_numpy())


def rather_numbers(distinct: pa.Array | pa.ChunkedArray, counts: np.ndarray) -> bool:
    """`mostly_digits`, from a column's distinct cells and the number of rows of each."""
    digits, amounts = (
        matching(distinct, pattern).to_numpy(zero_copy_only=False) for pattern in (_DIGITS, AMOUNT)
    )
    if amounts.sum() > _FEW_AMOUNTS:
        digits = digits | amounts
    return bool(2 * counts[digits].sum() > counts.sum() or digits.mean() >= 0.8)
