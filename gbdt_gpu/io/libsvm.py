"""Read LibSVM files as sparse matrices. An index is a column's position, counted from 0."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from gbdt_gpu.io.parts import Part
from gbdt_gpu.io.terminal import warn
from gbdt_gpu.io.unpacking import open_text

BLOCK_BYTES = 8 << 20
_QUERY = re.compile(r"\s*[^\s#]+[ \t]+qid:([^\s#]+)")
_UNLABELLED = re.compile(r"\s*\w+:")


class SparseBlock(NamedTuple):
    features: Any
    labels: np.ndarray
    queries: list[str | None]
    file: str
    lines: list[int]


def _rows(text: IO[str], needs_labels: bool) -> Iterator[tuple[int, str]]:
    """Each with its line. Without labels, a row of zeros is a blank line, so those count too."""
    unlabelled = False
    blanks: list[tuple[int, str]] = []
    for number, line in enumerate(text, 1):
        if not line.strip():
            blanks.append((number, "0"))
        elif row := line.partition("#")[0].strip():
            unlabelled = not needs_labels and bool(_UNLABELLED.match(row))
            yield from blanks if unlabelled else ()
            yield number, f"0 {row}" if unlabelled else row
            blanks = []
    yield from blanks if unlabelled else ()


class _Block:
    """A file for scikit-learn's reader, which does not say at which line it fails."""

    def __init__(self, text: IO[str], rows: Iterator[tuple[int, str]]) -> None:
        self.read, self._rows = text.read, rows  # it knows a file by `read`, but only iterates
        self.lines: list[int] = []
        # scikit-learn's list of these takes time by the square of their number.
        self.queries: list[str | None] = []
        self.is_last = self.is_parsing = False

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        for number, row in self._rows:
            query = _QUERY.match(row)
            self.lines.append(number)
            self.queries.append(query[1] if query else None)
            self.is_parsing = True
            yield row.encode(errors="replace")
            self.is_parsing = False
            size += len(row)
            if size >= BLOCK_BYTES:
                return
        self.is_last = True


def _blocks_of(part: Part, encoding: str | None, needs_labels: bool) -> Iterator[SparseBlock]:
    from sklearn.datasets import load_svmlight_file  # slow to import

    with open_text(part.content, part.name, encoding) as text:
        rows = _rows(text, needs_labels)
        while True:
            block = _Block(text, rows)
            try:
                features, labels = load_svmlight_file(block, zero_based=True)
            except (ValueError, OverflowError, IndexError) as error:
                if not block.is_parsing:
                    raise
                raise ValueError(
                    f"{part.name}, line {block.lines[-1]}, cannot be read as LibSVM "
                    f"({str(error)[:200]}); "
                    "a line is a label and then INDEX:VALUE pairs with rising indices"
                ) from error
            yield SparseBlock(features, labels, block.queries, part.name, block.lines)
            if block.is_last:
                return


def read_blocks(
    parts: Sequence[Part], encoding: str | None, width: int | None, needs_labels: bool
) -> Iterator[SparseBlock]:
    """At least one. Each has a model's `width`; or without that, ends at its own last index."""
    warned = False
    for part in parts:
        for block in _blocks_of(part, encoding, needs_labels):
            if width is not None:
                if block.features.shape[1] > width and not warned:
                    fault = f"has indices from {width} on, which the model lacks"
                    warn(f"{part.name} {fault}; they are ignored")
                    warned = True
                block.features.resize(block.features.shape[0], width)
            yield block


def _check_labels(block: SparseBlock, ranked: bool) -> None:
    name = block.file
    for row in np.flatnonzero(~np.isfinite(block.labels)):
        raise ValueError(f"{name}: the label on line {block.lines[row]} is {block.labels[row]}")
    for line, query in zip(block.lines, block.queries, strict=True):
        if (query is not None) != ranked:
            raise ValueError(
                f"{name}, line {line}, has {'no' if ranked else 'a'} qid, unlike the first row; "
                "give one in every row or in none"
            )


def read_labelled(
    parts: Sequence[Part],
    encoding: str | None,
    width: int | None,
    name: str,
    take: Callable[[Any], None],
) -> tuple[np.ndarray, np.ndarray | None]:
    """Labels, and query ids if the rows have them. `take` gets each block of features."""
    labels: list[np.ndarray] = []
    queries: list[str | None] = []
    for block in read_blocks(parts, encoding, width, needs_labels=True):
        if block.lines:
            labels.append(block.labels)
            queries += block.queries
            _check_labels(block, queries[0] is not None)
            take(block.features)
    if not labels:
        raise ValueError(f"{name} has no rows")
    return np.concatenate(labels), None if queries[0] is None else np.array(queries, object)


def stacked(blocks: Sequence[Any]) -> Any:
    from scipy.sparse import vstack  # slow to import

    width = max(block.shape[1] for block in blocks)
    for block in blocks:
        block.resize(block.shape[0], width)
    return vstack(blocks, format="csr")
