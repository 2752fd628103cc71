"""Where a text file's table begins: below which comments, and with what header and separator."""

import re
from collections.abc import Collection

from gbdt_gpu.io.csv.header import SPACES, Header, find_header, first_records
from gbdt_gpu.io.csv.missing_header import looks_like_data
from gbdt_gpu.io.csv.sample import sample_columns
from gbdt_gpu.io.csv.spaces import find_spaced_header, is_spaced
from gbdt_gpu.io.hints import Hints

_COMMENT = re.compile(r"\s*(#+|%+|//+|--(?=\s))")


def _any_header(lines: list[str], hints: Hints, name: str, features: Collection[str]) -> Header:
    usual = find_header(lines, hints, name)
    if hints.separator not in (None, SPACES):
        return usual
    spaced = find_spaced_header(lines, hints.header_line)
    is_better = spaced and (hints.separator or is_spaced(lines, usual, spaced, features))
    return spaced if spaced and is_better else usual


def _n_comment_lines(lines: list[str]) -> int:
    """At the top, with any blank lines among them. If there is nothing else, they are rows."""
    n_lines = 0
    for number, line in enumerate(lines, 1):
        if _COMMENT.match(line):
            n_lines = number
        elif line.strip():
            return n_lines
    return 0


def _fields(line: str, separator: str) -> list[str]:
    return next((record.fields for record in first_records([line], separator, skipped=0)), [])


def _names_in_comment(line: str, first_row: Header, features: Collection[str]) -> list[str]:
    """NumPy writes "# " before a header. In "#,name" and "# of rooms", it is part of a name."""
    names = _fields(line, first_row.separator)
    bare = _fields(_COMMENT.sub("", line, count=1), first_row.separator)
    if len(bare) != len(first_row.names) or names[0] in features:
        return names
    is_marked = len(names) > len(bare) or re.fullmatch(r"#+ +\S+", names[0])
    return bare if is_marked else names


def _without_header(header: Header, lines: list[str], n_comments: int) -> Header:
    """With --header-line 0. A row may begin with a value such as #ff0000."""
    width = len(header.names)
    for number, line in enumerate(lines[:n_comments]):
        is_remark = not line.strip() or re.match(rf"{_COMMENT.pattern}\s", line)
        if not is_remark and len(_fields(line, header.separator)) == width:
            n_comments = number
            break
    return Header(header.separator, list(map(str, range(width))), line=0, n_comments=n_comments)


def find_start(lines: list[str], hints: Hints, name: str, features: Collection[str]) -> Header:
    """From a file's first `lines`. `features` are the names that a model has, if there is one."""
    n_comments = 0 if hints.header_line else _n_comment_lines(lines)
    uncommented = ["\n"] * n_comments + lines[n_comments:]
    header = _any_header(uncommented, hints, name, features)._replace(n_comments=n_comments)
    if hints.header_line == 0:
        return _without_header(header, lines, n_comments)
    if not n_comments or (features and {*features} <= {*header.names}):
        return header
    # The last comment is the header if it fits the line below it, and that is a row.
    names = _names_in_comment(lines[n_comments - 1], header, features)
    is_named = bool(features) and {*features} <= {*names}
    if len(names) == len(header.names) and not header.has_row_names:
        sample = sample_columns(lines, header, hints.missing)
        if is_named or looks_like_data(header, sample, hints.missing):
            return Header(header.separator, names, line=n_comments, n_comments=n_comments - 1)
    return header
