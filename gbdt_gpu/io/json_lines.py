"""Read JSON Lines in blocks, as columns of text, so that values are judged as those of CSV are.

Arrow's reader needs each key to have one type, and does not say on which line it fails.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.io.csv.header import Header
from gbdt_gpu.io.csv.reader import Fields
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.parts import JSON_LINES_ENDING, Part
from gbdt_gpu.io.unpacking import open_text

BLOCK_CHARACTERS = 2 << 20
LONGEST_LINE = 16 << 20
# Every row gets a value for every key. With more keys than this, 1 in 100 must have been there.
_FEW_KEYS, _LEAST_FILLED = 1000, 0.01
_BLOCK_VALUES = 1 << 22
_ADVICE = "JSON Lines has one whole object on each line"

_Row = dict[str, Any]


class Keys(NamedTuple):
    names: list[str]
    lists: dict[str, str]  # for each key that has a list as a value, its first file and line


def _decoder(decimal_mark: str | None) -> json.JSONDecoder:
    """Numbers stay text, and objects become tuples of pairs, in which a repeated key shows."""
    fraction = (lambda text: text.replace(".", ",")) if decimal_mark == "," else str
    return json.JSONDecoder(
        object_pairs_hook=tuple, parse_float=fraction, parse_int=str, parse_constant=str
    )


def _flattened(pairs: tuple, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in pairs:
        if isinstance(value, tuple):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _parse(line: str, decoder: json.JSONDecoder) -> _Row:
    """The message of its ValueError follows the number of the line."""
    if len(line) > LONGEST_LINE:
        raise ValueError(f"is longer than the limit of {LONGEST_LINE:,} characters; {_ADVICE}")
    try:
        pairs = decoder.decode(line)
        if not isinstance(pairs, tuple):
            raise ValueError(f"is a JSON {'array' if type(pairs) is list else 'value'}; {_ADVICE}")
        pairs = tuple(_flattened(pairs)) if line.count("{") > 1 else pairs
    except json.JSONDecodeError as error:
        reason = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
        raise ValueError(f"is no whole JSON object ({reason}); {_ADVICE}") from error
    except RecursionError:
        raise ValueError("is nested too deeply") from None
    if len(row := dict(pairs)) < len(pairs):
        keys = sorted(key for key, _ in pairs)
        repeated = next(key for key, later in pairwise(keys) if key == later)
        raise ValueError(f"has the key {repeated[:60]!r} more than once")
    return row


def _rows(part: Part, hints: Hints) -> Iterator[tuple[int, str, _Row]]:
    """Each with the number and the text of its line. Comments above the first are skipped."""
    decoder, has_begun = _decoder(hints.decimal), False
    with open_text(part.content, part.name, hints.encoding) as text:
        for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1):
            line = line.lstrip("\N{BYTE ORDER MARK}") if len(line) <= LONGEST_LINE else line
            is_comment = not has_begun and line.startswith(("#", "//"))
            if len(line) <= LONGEST_LINE and (is_comment or not line.strip(" \t\n\x1a")):
                continue
            try:
                row, has_begun = _parse(line, decoder), True
            except ValueError as error:
                raise ValueError(f"{part.name}, line {number}, {error}") from error
            yield number, line, row


def _refuse_document(part: Part, only_line: str) -> None:
    """Such as pandas' to_json writes by default, with an object or a list for each column."""
    is_nested = re.search(r'":\s*[\[{]', only_line)
    if is_nested and not re.search(JSON_LINES_ENDING, part.name.lower()):
        raise ValueError(f"{part.name} is one JSON document, and not a table; {_ADVICE}")


def _merged(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """The keys of both. One that only `second` has comes after the key that it follows there."""
    followers: dict[str | None, list[str]] = {None: [], **{key: [] for key in first}}
    previous = None
    for key in second:
        if key in followers:
            previous = key
        else:
            followers[previous].append(key)
    return [name for key, added in followers.items() for name in (key, *added) if name is not None]


def find_keys(parts: Sequence[Part], hints: Hints) -> Keys:
    """The keys of all rows. Writers leave out nulls, so the fullest row settles their order."""
    names: list[str] = []
    known, only_null, lists = set[str](), set[str](), dict[str, str]()
    n_rows = n_values = most_keys = 0
    for part in parts:
        rows_before, line = n_rows, ""
        for number, line, row in _rows(part, hints):
            n_rows, n_values = n_rows + 1, n_values + len(row)
            if len(row) > most_keys or not known.issuperset(row):
                is_fullest, most_keys = len(row) > most_keys, max(most_keys, len(row))
                names = _merged(list(row), names) if is_fullest else _merged(names, list(row))
                only_null.update(row.keys() - known)
                known.update(row)
            if only_null:
                only_null -= {key for key in only_null & row.keys() if row[key] is not None}
            if len(names) > _FEW_KEYS and n_values < _LEAST_FILLED * n_rows * len(names):
                raise ValueError(
                    f"{part.name} has {len(names):,} different keys by line {number}, and each "
                    "row has few of them; save so sparse a table as LibSVM"
                )
            for key, value in row.items() if "[" in line else ():
                if isinstance(value, list):
                    lists.setdefault(key.strip(), f"{part.name}, line {number}")
        if n_rows == rows_before + 1:
            _refuse_document(part, only_line=line)
    if not names:
        raise ValueError(f"{parts[0].name} is empty; {_ADVICE}")
    # A null in place of a nested object is no column of its own.
    objects = {name[: dot.start()] for name in names for dot in re.finditer(r"\.", name)}
    return Keys([name for name in names if not (name in only_null and name in objects)], lists)


def _column(rows: Sequence[_Row], key: str) -> pa.ChunkedArray:
    values = [row.get(key) for row in rows]
    try:
        texts = pa.array(values, pa.string())
    except (pa.ArrowTypeError, UnicodeError):  # booleans, lists, or half of a surrogate pair
        spelled = (None if v is None else str(v).encode(errors="replace") for v in values)
        texts = pa.array(spelled, pa.string())
    return pa.chunked_array([pc.utf8_trim_whitespace(texts.fill_null(""))])


def read_fields(part: Part, hints: Hints, keys: Keys) -> Iterator[tuple[Header, Fields, bool]]:
    """As for a CSV file. A null and an absent key are each an empty field."""
    header = Header(separator=",", names=[name.strip() for name in keys.names], line=0)
    rows: list[_Row] = []
    lines: list[int] = []
    size = 0

    def block() -> Fields:
        return [_column(rows, key) for key in keys.names], np.array(lines, np.int64)

    for number, line, row in _rows(part, hints):
        if size >= BLOCK_CHARACTERS or len(rows) * len(keys.names) >= _BLOCK_VALUES:
            yield header, block(), False
            rows, lines, size = [], [], 0
        rows.append(row)
        lines.append(number)
        size += len(line)
    yield header, block(), True
