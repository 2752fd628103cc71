"""The file of a binned dataset: a zip archive, described in docs/model-format.md.

It is untrusted, so every bin is checked before a compiled loop sees it.
"""

import json
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders
from gbdt_gpu.backends.records import BIN_COUNT, NARROW_BIN, WIDE_BIN
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.data.encoding.encoder import SETS
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.fields import array, field, require
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import PathLike

FORMAT, VERSION = "gbdt_gpu dataset", 1
BLOCK_BYTES = 16 << 20
_LAYOUT = {"offsets": "<i8", "upper": "<f8", "levels": "<f8", "features": "<i8"}
_LAYOUT |= {"defaults": "<i8", "first_place": "<i8"}
_TARGETS = {"labels": "<f8", "weights": "<f8", "offsets": "<f8", "queries": "<i8"}
# Some rows' columns, shaped (columns, rows); and their entries.
Block = tuple[np.ndarray, SparseBins]


def _rows_of(block: Block, start: int, stop: int) -> Block:
    starts = block[1].starts[start : stop + 1]
    return block[0][:, start:stop], SparseBins(
        starts - starts[0], block[1].cells[starts[0] : starts[-1]]
    )


def write(
    file: BinaryIO,
    schema: Ensemble,
    targets: Targets,
    digest: str,
    layout: BinLayout,
    pages: Iterable[tuple[np.ndarray, SparseBins | None]],
) -> None:
    """`schema` has no trees, and its `params` are those that the bins depend on."""
    sizes, step = list[int](), max(1, BLOCK_BYTES // layout.n_columns)
    with zipfile.ZipFile(file, "w") as archive:

        def put(name: str, values: Any, dtype: Any) -> None:
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                member.write(np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8).data)

        for columns, entries in pages:
            n_rows = columns.shape[1]
            page = columns, entries or SparseBins(np.zeros(n_rows + 1, int), np.empty(0, np.uint32))
            for start in range(0, n_rows, step):
                own, (starts, cells) = _rows_of(page, start, start + step)
                put(f"{len(sizes)}/columns", own, layout.bin_type.newbyteorder("<"))
                if layout.n_sparse:
                    put(f"{len(sizes)}/counts", np.diff(starts), "<u4")
                    put(f"{len(sizes)}/cells", cells, "<u4")
                sizes.append(own.shape[1])
        for (name, dtype), values in zip(_LAYOUT.items(), layout.arrays, strict=True):
            put(f"layout/{name}", values, dtype)
        for name, dtype in _TARGETS.items():
            if (values := getattr(targets, name)) is not None:
                put(f"targets/{name}", values, dtype)
        header = {"format": FORMAT, "version": VERSION, "blocks": sizes, "digest": digest}
        archive.writestr(zipfile.ZipInfo("schema.json"), storage.to_bytes(schema))
        header["censored"] = targets.censored
        archive.writestr(zipfile.ZipInfo("header.json"), json.dumps(header))


def _check_layout(layout: BinLayout, schema: Ensemble) -> None:
    sizes, features, firsts = layout.sizes, layout.features, layout.first_place
    width = schema.encoding.width(schema.n_features)
    require(0 < len(features) == len(sizes) == len(layout.defaults), "its layout is incomplete")
    holds = layout.offsets[0] == 0 and 2 <= sizes.min() <= sizes.max() <= BIN_COUNT[WIDE_BIN]
    require(
        holds and layout.n_bins == len(layout.upper) == len(layout.exact_values),
        "its bins are odd",
    )
    require(
        np.isnan(layout.upper).sum() == np.isnan(layout.upper[layout.offsets[:-1]]).sum(),
        "an edge is NaN",
    )
    distinct = len(np.unique(features)) == len(features)
    require(distinct and 0 <= features.min() <= features.max() < width, "a feature is out of range")
    require(((layout.defaults >= 0) & (layout.defaults < sizes)).all(), "a default is out of range")
    rising = len(firsts) > 1 and firsts[0] == 0 and (firsts[1:] > firsts[:-1]).all()
    require(rising and firsts[-1] <= len(features), "its columns are out of order")
    bundles = np.diff(layout.column_offsets)[np.diff(firsts) > 1]
    of_categories = np.isin(
        features, [own.feature for own in schema.encoding.lookups if own.kind == SETS]
    )
    require(
        np.append(bundles, sizes[of_categories]).max(initial=0) <= BIN_COUNT[NARROW_BIN],
        "a column has too many bins",
    )


class BinnedFile:
    def __init__(self, file: BinaryIO, source: PathLike) -> None:
        self._source = source
        with self._reading("is no saved dataset, or is cut short"):
            self._archive = zipfile.ZipFile(file)
            header = json.loads(self._bytes("header.json"))
            require(field(header, "format", str) == FORMAT, "it has another format")
        storage.refuse_later(header, VERSION, source)
        with self._reading():
            self.digest, sizes = (
                field(header, "digest", str),
                array(header, "blocks", np.dtype(int)),
            )
            require(
                0 < sizes.min() <= sizes.max() < 2**31 > sizes.sum(), "'blocks' is out of range"
            )
            self._borders = borders(sizes)
            self.schema = storage.from_bytes(self._bytes("schema.json"), "its schema")
            self.layout = BinLayout(*(self._array(f"layout/{n}", t) for n, t in _LAYOUT.items()))
            _check_layout(self.layout, self.schema)
            self.targets = self._targets(int(self._borders[-1]), field(header, "censored", bool))
            listed = [own for own in self._archive.infolist() if own.filename.endswith("/cells")]
            self.n_entries = sum(own.file_size for own in listed) // 4

    @contextmanager
    def _reading(self, fault: str = "is damaged") -> Iterator[None]:
        try:
            yield
        except (
            ValueError,
            ArithmeticError,
            LookupError,
            EOFError,
            RuntimeError,
            OSError,
            zipfile.BadZipFile,
        ) as error:
            raise ValueError(f"{self._source} {fault}: {error}") from error

    def _bytes(self, name: str) -> bytes:
        """The archive checks each member's CRC."""
        require(self._archive.getinfo(name).compress_type == zipfile.ZIP_STORED, "it is compressed")
        with self._archive.open(name) as member:
            return b"".join(iter(lambda: member.read(BLOCK_BYTES), b""))

    def _array(self, name: str, dtype: Any) -> np.ndarray:
        return np.frombuffer(self._bytes(name), dtype).astype(np.dtype(dtype).newbyteorder("="))

    def _targets(self, n_rows: int, censored: bool) -> Targets:
        names = set(self._archive.namelist())
        labels, weights, offsets, queries = (
            self._array(f"targets/{name}", dtype).reshape(-1, n_rows).T
            if f"targets/{name}" in names or name == "labels"
            else None
            for name, dtype in _TARGETS.items()
        )
        own = Targets.read(n_rows, labels, weights, offsets, queries, None)
        require(own.weights is None or own.weights.all(), "a weight is zero")
        return Targets(own.labels, own.weights, own.offsets, own.queries, censored)

    def _block(self, index: int) -> Block:
        layout, n_rows = self.layout, int(self._borders[index + 1] - self._borders[index])
        columns = self._array(f"{index}/columns", layout.bin_type.newbyteorder("<"))
        columns = columns.reshape(layout.n_columns, n_rows)
        require(
            (columns.max(axis=1) < np.diff(layout.column_offsets)).all(), "a bin is out of range"
        )
        if not layout.n_sparse:
            return columns, SparseBins(np.zeros(n_rows + 1, np.int64), np.empty(0, np.uint32))
        counts, cells = (self._array(f"{index}/{name}", "<u4") for name in ("counts", "cells"))
        require(len(counts) == n_rows and counts.sum() == len(cells), "its entries are incomplete")
        whole = cells + layout.column_offsets[-1]
        require(whole.max(initial=0) < layout.n_bins, "an entry is out of range")
        places = np.searchsorted(layout.offsets, whole, "right") - 1
        rising = np.diff(np.arange(n_rows).repeat(counts) * layout.n_places + places) > 0
        usual = whole == (layout.offsets[:-1] + layout.defaults)[places]
        require(rising.all() and not usual.any(), "a row's entries are out of order")
        return columns, SparseBins(borders(counts), cells)

    def read(self, rows: slice) -> Block:
        columns = np.empty((self.layout.n_columns, rows.stop - rows.start), self.layout.bin_type)
        counts, cells = [], []
        for index, (first, stop) in enumerate(pairwise(self._borders.tolist())):
            if (low := max(first, rows.start)) < (high := min(stop, rows.stop)):
                with self._reading():
                    own, entries = _rows_of(self._block(index), low - first, high - first)
                columns[:, low - rows.start : high - rows.start] = own
                counts.append(np.diff(entries.starts))
                cells.append(entries.cells)
        return columns, SparseBins(borders(np.concatenate(counts)), np.concatenate(cells))
