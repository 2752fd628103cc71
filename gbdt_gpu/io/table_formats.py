"""Refuse the folders of Delta, Iceberg and similar tables.

Such a table keeps replaced, deleted and uncommitted rows in its Parquet files. Only its log says
which rows are live.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from gbdt_gpu.files import Location


class _TableFormat(NamedTuple):
    description: str
    # Where the log's folder has an everyday name: a part of the name of a file in it.
    log_file: str | None = None


_FORMAT_BY_LOG_FOLDER = {
    "_delta_log": _TableFormat("a Delta table"),
    ".hoodie": _TableFormat("a Hudi table"),
    "_spark_metadata": _TableFormat("the output of a Spark stream"),
    "metadata": _TableFormat("an Iceberg table", log_file=".metadata.json"),
    "snapshot": _TableFormat("a Paimon table", log_file="EARLIEST"),
}


def _refuse_logs(folder: Location, names: Iterable[str]) -> None:
    for name in names:
        table_format, log = _FORMAT_BY_LOG_FOLDER[name], folder / name
        if not log.is_dir():
            continue
        sign = table_format.log_file
        if sign is None or any(sign in file.name for file in log.iterdir()):
            raise ValueError(
                f"{folder} is {table_format.description}, whose files may hold deleted or "
                "uncommitted rows; export its live rows as Parquet to another folder"
            )


def _folders_above(path: Location) -> Iterator[Location]:
    """The nearest first, up to the bucket or the file system's root."""
    while len(path.parts) > 1:
        yield (path := path.parent)


def refuse_table_formats(root: Location, files: Collection[Location]) -> None:
    """`files` lie below `root`, which may be above a table, at it, or one of its partitions."""
    depth = len(root.parts)
    inner = {
        folder for file in files for folder in _folders_above(file) if len(folder.parts) > depth
    }
    for folder in (root, *sorted(inner, key=str)):
        with suppress(PermissionError):  # a pattern can pass through a folder that it cannot list
            names = (entry.name for entry in folder.iterdir())
            _refuse_logs(folder, filter(_FORMAT_BY_LOG_FOLDER.__contains__, names))
    if any(file.suffix == ".parquet" for file in files):
        for folder in _folders_above(root.resolve()):
            with suppress(PermissionError):  # rights may begin at `root`
                _refuse_logs(folder, _FORMAT_BY_LOG_FOLDER)
