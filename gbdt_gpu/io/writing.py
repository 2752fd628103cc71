"""Write results, block by block, as CSV, TSV, Parquet or Arrow."""

import bz2
import gzip
import lzma
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gbdt_gpu.data.table.text.texts import matching
from gbdt_gpu.files import Location, PathLike, atomic_write, locate, remove_drafts, require_writable
from gbdt_gpu.io.listing import find_files

_FORMULA_START = r"^([\s\pZ]*[=+\-@\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]|[\t\r\n])"
_SIGNED_NUMBER = r"^[+-]\d*[.,]?\d+([eE][+-]?\d+)?$"
# Each wraps a file in a stream, and leaves the file open when the stream is closed.
_COMPRESSORS: dict[str, Callable[[BinaryIO], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0),
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb", preset=1),
    ".zst": lambda file: pa.CompressedOutputStream(
        os.fdopen(file.fileno(), "wb", closefd=False), "zstd"
    ),
}
_WRITERS = {
    **dict.fromkeys((".parquet", ".pq"), pyarrow.parquet.ParquetWriter),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), pa.ipc.new_file),
}
_NOT_WRITTEN = ".zip", ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".json", ".jsonl", ".ndjson"


def _is_among(path: Location, others: Iterable[Location]) -> bool:
    files = (file for other in others if type(other) is type(path) for file in find_files(other)[1])
    return any(path.samefile(file) if isinstance(path, Path) else path == file for file in files)


def check_output(output: PathLike, inputs: Iterable[PathLike | None]) -> None:
    """Refuse, before any long work, a path that cannot be written or that would lose an input."""
    require_writable(path := locate(output))
    if path.is_file() and _is_among(path, map(locate, filter(None, inputs))):
        raise ValueError(f"cannot write {path}: it is also an input; choose another name")


def _format_ending(path: Location) -> str:
    """Such as ".csv", for both a.csv and a.csv.gz."""
    name = Path(path.name.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSORS else name).suffix


def check_table_name(path: Location) -> None:
    ending = path.suffix.lower()
    is_compressed_binary = ending in _COMPRESSORS and _format_ending(path) in _WRITERS
    if is_compressed_binary or _format_ending(path) in _NOT_WRITTEN:
        raise ValueError(f"cannot write {path}: end it in .csv, .tsv, .csv.gz, .parquet or .arrow")


def _inert(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet would run text that begins like a formula, but not after an apostrophe."""
    runs = pc.and_not(matching(text, _FORMULA_START), matching(text, _SIGNED_NUMBER))
    return pc.if_else(runs, pc.binary_join_element_wise("'", text, ""), text)


def _for_text(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column
    try:
        text = column.cast(pa.string())
    except pa.ArrowException as error:
        raise ValueError(
            f"column {name!r} holds {column.type}, which text cannot; write Parquet instead"
        ) from error
    return column if pa.types.is_boolean(column.type) else _inert(text)


def _write_text(tables: Iterable[pa.Table], file: BinaryIO, path: Location) -> None:
    delimiter = "\t" if _format_ending(path) == ".tsv" else ","
    with _COMPRESSORS.get(path.suffix.lower(), nullcontext)(file) as stream:
        for index, table in enumerate(tables):
            columns = list(map(_for_text, table.column_names, table.columns))
            names = _inert(pa.array(table.column_names, pa.string())).to_pylist()
            options = pyarrow.csv.WriteOptions(include_header=index == 0, delimiter=delimiter)
            pyarrow.csv.write_csv(pa.table(columns, names), stream, options)


@contextmanager
def _leaving_no_draft(path: Location) -> Iterator[None]:
    """The draft beside `path` holds kept columns of the data, and may take long to write."""

    def terminate(number: int, frame: object) -> None:
        remove_drafts(path)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
        os._exit(128 + number)  # a container's first process survives the signal

    remove_drafts(path)  # of a run that ended in kill -9
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    fatal = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


def write_tables(tables: Iterator[pa.Table], path: Location) -> None:
    """There is at least one table. If any fails, an earlier file at `path` stays as it was."""
    first = next(tables)
    tables = chain([first], tables)
    # Arrow's writers call `file` only from this thread.
    with _leaving_no_draft(path), atomic_write(path) as file:
        if (writer := _WRITERS.get(path.suffix.lower())) is None:
            _write_text(tables, file, path)
            return
        with writer(file, first.schema) as opened:
            for table in tables:
                opened.write_table(table)
