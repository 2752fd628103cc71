"""Refuse the folders of Delta, Iceberg and similar tables.

Such a table keeps replaced, deleted and uncommitted rows in its Parquet files. Only its log says
which rows are live.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from gbdt_gpu.files import Location

_FORMAT_BY_LOG_FOLDER = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
    "metadata": "an Iceberg table",
    "snapshot": "a Paimon table",
}
# A folder with an everyday name is a log only if the name of a file in it has this part.
_LOG_FILES = {"metadata": ".metadata.json", "snapshot": "EARLIEST"}


def _refuse_logs(folder: Location, names: Iterable[str]) -> None:
    for name in names:
        log, sign = folder / name, _LOG_FILES.get(name)
        if log.is_dir() and (not sign or any(sign in file.name for file in log.iterdir())):
            raise ValueError(
                f"{folder} is {_FORMAT_BY_LOG_FOLDER[name]}, whose files may hold deleted or "
                "uncommitted rows; export its live rows as Parquet to another folder"
            )


def _folders_above(path: Location, depth: int = 0) -> Iterator[Location]:
    """Those whose paths have more than `depth` parts, the nearest first."""
    while len(path.parts) > depth + 1:
        yield (path := path.parent)


def refuse_table_formats(root: Location, files: Collection[Location]) -> None:
    """`files` lie below `root`, which may be above a table, at it, or one of its partitions."""
    inner = {folder for file in files for folder in _folders_above(file, len(root.parts))}
    for folder in (root, *sorted(inner, key=str)):
        with suppress(PermissionError):  # a pattern can pass through a folder that it cannot list
            names = (child.name for child in folder.iterdir())
            _refuse_logs(folder, (name for name in names if name in _FORMAT_BY_LOG_FOLDER))
    if any(file.suffix == ".parquet" for file in files):
        for folder in _folders_above(root.resolve()):
            with suppress(PermissionError):  # rights may begin at `root`
                _refuse_logs(folder, _FORMAT_BY_LOG_FOLDER)
