"""Rows of a text file that are no data: totals at its end, and its header once more."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.reading.csv_header import Header
from gbdt_gpu.reading.terminal import warn

_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt):?", re.I)
_SUMMARY = re.compile(r"(average|avg|mean|median|count|std|min(imum)?|max(imum)?)\.?:?", re.I)
_ADVICE = "delete it, or move it up if it is data"
# In fewer rows, one is too easily the sum of the others by chance.
_LEAST_SUMMED = 10


def refuse_repeated_header(
    columns: list[pa.ChunkedArray], lines: np.ndarray, header: Header, name: str
) -> None:
    """As where files were joined. A row of data may equal the header, but then such are common."""
    if len(columns) < 2 or all(own.isdecimal() or not own for own in header.names):
        return
    alike, counts = np.ones(len(lines), bool), []
    for column, own in zip(columns[::-1], header.names[::-1], strict=True):
        spellings = [own, f"\N{BYTE ORDER MARK}{own}", f'\N{BYTE ORDER MARK}"{own}"']
        found = pc.is_in(column, pa.array(spellings))
        if not pc.any(found).as_py():
            return
        alike &= found.to_numpy()
        counts.append(pc.sum(found).as_py())
    if alike.sum() == min(counts) <= max(1, len(lines) // 3):
        raise ValueError(
            f"{name}, line {lines[alike.argmax()]}, repeats the header; delete it, "
            "or pass the files apart in a folder"
        )


def _caption(table: pa.Table, row: int) -> str | None:
    """The row's first cell that is not empty, if it names a summary and no row above has it."""
    for column in table.columns:
        if cell := column[row].as_py():
            named = _TOTAL.fullmatch(cell) or _SUMMARY.fullmatch(cell)
            return cell if named and pc.index(column, cell).as_py() == row else None
    return None


def refuse_captions(table: pa.Table, lines: np.ndarray, name: str) -> None:
    """Among a file's last rows. A word such as Average could be a level too."""
    found, row = [], len(table) - 1
    while row > 0 and (caption := _caption(table, row)):
        found.append(caption)
        row -= 1
    if found:
        fault = f"{name}, line {lines[row + 1]}, begins with {found[-1]!r} and looks like a row of"
        if any(map(_TOTAL.fullmatch, found)):
            raise ValueError(f"{fault} totals; {_ADVICE}")
        warn(f"{fault} statistics; {_ADVICE}")


def _ends_in_sum(values: np.ndarray) -> bool:
    above, last = values[:-1], values[-1]
    with np.errstate(all="ignore"):
        return bool(abs(np.nansum(above) / last - 1) < 1e-4 and not (abs(above) >= abs(last)).any())


def refuse_sums(columns: Iterable[np.ndarray], files: Mapping[str, slice]) -> None:
    """A last row in which at least half of the numbers are their columns' sums.

    `files` has the rows of each file, by the place of its last.
    """
    files = {place: rows for place, rows in files.items() if rows.stop - rows.start > _LEAST_SUMMED}
    votes: dict[str, list[bool]] = {place: [] for place in files}
    for column in columns:
        for place, rows in files.items():
            if abs(column[rows.stop - 1]) > 0:
                votes[place].append(_ends_in_sum(column[rows]))
    for place, own in votes.items():
        if 2 * sum(own) >= len(own) > 0:
            raise ValueError(f"{place}, holds the totals of the rows above it; {_ADVICE}")
