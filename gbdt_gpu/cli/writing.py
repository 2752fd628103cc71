"""Write results as CSV or Parquet."""

import os
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gbdt_gpu.files import atomic_write

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"


def check_output(path: Path, *inputs: Path) -> None:
    """Refuse, before any long work, a path that cannot be written or that would lose an input."""
    if path.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
        raise ValueError(f"cannot write {path}: it is also an input; choose another name")
    if path.exists() and not path.is_file():
        return
    folder = path.resolve().parent
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        fault = "is not writable" if folder.is_dir() else "does not exist"
        raise ValueError(f"cannot write {path}: the folder {folder} {fault}")


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet would run text that begins like a formula, but not after an apostrophe."""
    if not pa.types.is_string(column.type):
        return column
    return pc.replace_substring_regex(column, _FORMULA_START, r"'\1")


def write_table(table: pa.Table, path: Path) -> None:
    with atomic_write(path) as file:
        if path.suffix.lower() in (".parquet", ".pq"):
            pyarrow.parquet.write_table(table, file)
        else:
            pyarrow.csv.write_csv(
                pa.table(list(map(_inert, table.columns)), table.column_names), file
            )
