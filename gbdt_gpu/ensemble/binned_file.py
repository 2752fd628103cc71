"""The file of a binned dataset: a zip archive, described in docs/model-format.md.

It is untrusted, so every bin is checked before a compiled loop sees it.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, BinaryIO
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders
from gbdt_gpu.backends.records import BIN_COUNT, NARROW_BIN, WIDE_BIN
from gbdt_gpu.backends.sparse import SparseBins
from gbdt_gpu.data.encoding.encoder import SETS
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.ensemble import storage
from gbdt_gpu.ensemble.checks import convert, require
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import PathLike

FORMAT, VERSION = "gbdt_gpu dataset", 1
BLOCK_BYTES = 16 << 20
# The members' names and types. Those of the layout are in the order of BinLayout's arrays.
_LAYOUT = {"offsets": "<i8", "upper": "<f8", "levels": "<f8", "features": "<i8"}
_LAYOUT |= {"defaults": "<i8", "first_place": "<i8"}
_TARGETS = {"labels": "<f8", "weights": "<f8", "offsets": "<f8", "queries": "<i8"}
# What zipfile and NumPy raise for a damaged archive.
_FAULTS = ValueError, ArithmeticError, LookupError, EOFError, RuntimeError, OSError, BadZipFile
# Some rows' dense bins, shaped (columns, rows); and their sparse bins.
Block = tuple[np.ndarray, SparseBins]


def _no_sparse_bins(n_rows: int) -> SparseBins:
    return SparseBins(np.zeros(n_rows + 1, np.int64), np.empty(0, np.uint32))


def _rows_of(block: Block, start: int, stop: int) -> Block:
    dense, (starts, bins) = block
    starts = starts[start : stop + 1]
    return dense[:, start:stop], SparseBins(starts - starts[0], bins[starts[0] : starts[-1]])


def write(
    file: BinaryIO,
    schema: Ensemble,
    targets: Targets,
    digest: str,
    layout: BinLayout,
    pages: Iterable[tuple[np.ndarray, SparseBins | None]],
) -> None:
    """`schema` has no trees, and its `params` are those that the bins depend on."""
    sizes, block_rows = list[int](), max(1, BLOCK_BYTES // layout.n_columns)
    with ZipFile(file, "w") as archive:

        def put(name: str, values: Any, dtype: Any) -> None:
            with archive.open(ZipInfo(name), "w", force_zip64=True) as member:
                member.write(np.ascontiguousarray(values, dtype).reshape(-1).view(np.uint8).data)

        for columns, sparse in pages:
            page = columns, sparse or _no_sparse_bins(columns.shape[1])
            for start in range(0, columns.shape[1], block_rows):
                dense, (starts, bins) = _rows_of(page, start, start + block_rows)
                put(f"{len(sizes)}/columns", dense, layout.bin_type.newbyteorder("<"))
                if layout.n_sparse:
                    put(f"{len(sizes)}/counts", np.diff(starts), "<u4")
                    put(f"{len(sizes)}/cells", bins, "<u4")
                sizes.append(dense.shape[1])
        for (name, dtype), values in zip(_LAYOUT.items(), layout.arrays, strict=True):
            put(f"layout/{name}", values, dtype)
        for name, dtype in _TARGETS.items():
            if (values := getattr(targets, name)) is not None:
                put(f"targets/{name}", values, dtype)
        archive.writestr(ZipInfo("schema.json"), storage.to_bytes(schema))
        header = {"format": FORMAT, "version": VERSION, "blocks": sizes, "digest": digest}
        header["censored"] = targets.censored
        archive.writestr(ZipInfo("header.json"), json.dumps(header))


def _check_layout(layout: BinLayout, schema: Ensemble) -> None:
    sizes, features, firsts = layout.sizes, layout.features, layout.first_place
    width = schema.encoding.width(schema.n_features)
    require(0 < len(features) == len(sizes) == len(layout.defaults), "its layout is incomplete")
    in_range = layout.offsets[0] == 0 and 2 <= sizes.min() <= sizes.max() <= BIN_COUNT[WIDE_BIN]
    require(in_range, "a feature's number of bins is out of range")
    require(layout.n_bins == len(layout.upper) == len(layout.exact_values), "a bin has no edge")
    # Only a feature's first bin, which is for missing values, may have NaN for its edge.
    require(not np.isnan(np.delete(layout.upper, layout.offsets[:-1])).any(), "an edge is NaN")
    distinct = len(np.unique(features)) == len(features)
    require(distinct and 0 <= features.min() <= features.max() < width, "a feature is out of range")
    require(((layout.defaults >= 0) & (layout.defaults < sizes)).all(), "a default is out of range")
    rising = len(firsts) > 1 and firsts[0] == 0 and (firsts[1:] > firsts[:-1]).all()
    require(rising and firsts[-1] <= len(features), "its columns are out of order")
    bundle_sizes = np.diff(layout.column_offsets)[np.diff(firsts) > 1]
    set_features = [lookup.feature for lookup in schema.encoding.lookups if lookup.kind == SETS]
    narrow_sizes = np.append(bundle_sizes, sizes[np.isin(features, set_features)])
    require(narrow_sizes.max(initial=0) <= BIN_COUNT[NARROW_BIN], "a column has too many bins")


class BinnedFile:
    """Its header, schema, layout and targets are read at once, and its bins when asked for."""

    def __init__(self, file: BinaryIO, source: PathLike) -> None:
        from gbdt_gpu.ensemble.schema import DatasetHeader  # only reading needs msgspec

        self._source = source
        with self._reading("is no saved dataset, or is cut short"):
            self._archive = ZipFile(file)
            document = convert(json.loads(self._bytes("header.json")), dict)
            require(document.get("format") == FORMAT, "it has another format")
        storage.refuse_later_version(document, VERSION, source)
        with self._reading():
            header = convert(document, DatasetHeader)
            require(sum(header.blocks) < 2**31, "'blocks' is out of range")
            self.digest, self._borders = header.digest, borders(np.array(header.blocks))
            self.schema = storage.from_bytes(self._bytes("schema.json"), "its schema")
            self.layout = BinLayout(*(self._array(f"layout/{n}", t) for n, t in _LAYOUT.items()))
            _check_layout(self.layout, self.schema)
            self.targets = self._targets(sum(header.blocks), header.censored)
            sparse = [info for info in self._archive.infolist() if info.filename.endswith("/cells")]
            self.n_sparse_values = sum(info.file_size for info in sparse) // 4

    @contextmanager
    def _reading(self, fault: str = "is damaged") -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            raise ValueError(f"{self._source} {fault}: {error}") from error

    def _bytes(self, name: str) -> bytes:
        """The archive checks each member's CRC."""
        require(self._archive.getinfo(name).compress_type == ZIP_STORED, "it is compressed")
        with self._archive.open(name) as member:
            return b"".join(iter(lambda: member.read(BLOCK_BYTES), b""))

    def _array(self, name: str, dtype: Any) -> np.ndarray:
        return np.frombuffer(self._bytes(name), dtype).astype(np.dtype(dtype).newbyteorder("="))

    def _targets(self, n_rows: int, censored: bool) -> Targets:
        labels, weights, offsets, queries = (
            self._array(f"targets/{name}", dtype).reshape(-1, n_rows).T
            if f"targets/{name}" in self._archive.namelist() or name == "labels"
            else None
            for name, dtype in _TARGETS.items()
        )
        checked = Targets.read(n_rows, labels, weights, offsets, queries, None)
        require(checked.weights is None or checked.weights.all(), "a weight is zero")
        return Targets(checked.labels, checked.weights, checked.offsets, checked.queries, censored)

    def _block(self, index: int, n_rows: int) -> Block:
        layout = self.layout
        dense = self._array(f"{index}/columns", layout.bin_type.newbyteorder("<"))
        dense = dense.reshape(layout.n_columns, n_rows)
        require((dense.max(axis=1) < np.diff(layout.column_offsets)).all(), "a bin is out of range")
        if not layout.n_sparse:
            return dense, _no_sparse_bins(n_rows)
        counts, bins = (self._array(f"{index}/{name}", "<u4") for name in ("counts", "cells"))
        require(len(counts) == n_rows and counts.sum() == len(bins), "sparse bins are lacking")
        # The sparse bins are numbered after all the dense ones.
        numbers = bins + layout.column_offsets[-1]
        require(numbers.max(initial=0) < layout.n_bins, "a sparse bin is out of range")
        places = np.searchsorted(layout.offsets, numbers, "right") - 1
        rising = np.diff(np.arange(n_rows).repeat(counts) * layout.n_places + places) > 0
        is_default = numbers == (layout.offsets[:-1] + layout.defaults)[places]
        require(rising.all() and not is_default.any(), "a row's sparse bins are out of order")
        return dense, SparseBins(borders(counts), bins)

    def read(self, rows: slice) -> Block:
        columns = np.empty((self.layout.n_columns, rows.stop - rows.start), self.layout.bin_type)
        counts, sparse_bins = [], []
        for index, (first, stop) in enumerate(pairwise(self._borders.tolist())):
            if (low := max(first, rows.start)) < (high := min(stop, rows.stop)):
                with self._reading():
                    block = self._block(index, stop - first)
                dense, (starts, bins) = _rows_of(block, low - first, high - first)
                columns[:, low - rows.start : high - rows.start] = dense
                counts.append(np.diff(starts))
                sparse_bins.append(bins)
        return columns, SparseBins(borders(np.concatenate(counts)), np.concatenate(sparse_bins))
