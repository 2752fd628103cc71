"""Join batches of `Dataset`'s arguments, through temporary files."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.foreign import on_device
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.groups_and_times import ARGUMENTS, as_column
from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.table.joining import ColumnPiece, joined
from gbdt_gpu.data.table.on_disk import ColumnWriter, SparseWriter, values_at
from gbdt_gpu.data.table.temporary_files import BlocksOnDisk
from gbdt_gpu.data.targets.identifiers import as_groups, queries_of_sizes
from gbdt_gpu.data.targets.numeric import as_columns, as_numbers, for_numpy
from gbdt_gpu.data.targets.targets import as_offsets
from gbdt_gpu.errors import naming
from gbdt_gpu.params import suggestion

_ARGUMENTS = ("X", "y", "weight", "base_margin", "qid", "group", "event", "groups", "time")
_FORMS = "(X, y), (X, y, weight), or a dict of Dataset's arguments"


def _unpickled(blocks: BlocksOnDisk, position: int) -> list[Any]:
    """What each batch has pickled for one column."""
    return [pickle.loads(piece.data) for piece in blocks.column(position)]


def _form(batch: InputTable) -> str:
    if isinstance(batch.table, SparseTable):
        return "is sparse"
    return "has named columns" if batch.names else "is dense, without names for its columns"


class _FeatureBatches:
    """Gathers batches of X on disk. Each is like the first, but named columns may be reordered."""

    def __init__(self, first: InputTable, number: int) -> None:
        """`first` must still be added."""
        self._names, self._width, self._is_frame = first.names, first.n_columns, first.is_frame
        self._form = _form(first)
        self._first = f"batch {number}"
        self._n_rows = 0
        self._store = SparseWriter() if isinstance(first.table, SparseTable) else BlocksOnDisk()
        # By position: what a column holds, and the batch that first showed it.
        self._kinds: dict[int, tuple[str, int]] = {}
        self._faults: dict[int, Exception] = {}
        self._is_all_text = True

    def _arranged(self, batch: InputTable) -> InputTable:
        if (form := _form(batch)) != self._form:
            raise ValueError(f"X {form}, but in {self._first} it {self._form}")
        names = set(batch.names or ())
        for name in sorted(names.symmetric_difference(self._names or ())):
            verb = "has" if name in names else "lacks"
            raise ValueError(f"X {verb} column {name!r}, unlike {self._first}")
        if (width := batch.n_columns) != self._width:
            raise ValueError(f"X has {width} columns, but in {self._first} it has {self._width}")
        return batch.arranged(self._names, width)

    def _pickled(self, batch: InputTable, number: int) -> Iterator[bytes]:
        for position in range(self._width):
            if isinstance(values := values_at(batch, position), Exception):
                self._faults.setdefault(position, type(values)(f"batch {number}: {values}"))
                yield b""
                continue
            piece = ColumnPiece.of(values, batch.n_rows)
            if kind := piece.kind:
                known, shown_in = self._kinds.setdefault(position, (kind, number))
                if kind != known:
                    raise TypeError(
                        f"{batch.label(position)} holds {kind}, but in batch {shown_in} it holds "
                        f"{known}; give it one type in all batches"
                    )
            yield pickle.dumps(piece, pickle.HIGHEST_PROTOCOL)

    def add(self, batch: InputTable, number: int) -> None:
        batch = self._arranged(batch)
        if isinstance(self._store, BlocksOnDisk):
            self._store.add(self._pickled(batch, number))
        else:
            self._store.add(batch.table)
        self._n_rows += batch.n_rows
        self._is_all_text &= batch.is_all_text

    def result(self) -> InputTable:
        if not isinstance(blocks := self._store, BlocksOnDisk):
            return blocks.result()
        builder = ColumnWriter(self._n_rows)
        for position in range(self._width):
            fault = self._faults.get(position)
            builder.add(fault or joined(_unpickled(blocks, position)))
        return replace(builder.result(self._names, self._is_frame), is_all_text=self._is_all_text)


def _arguments(batch: Any) -> dict[str, Any]:
    if isinstance(batch, tuple | list) and len(batch) in (2, 3):
        batch = dict(zip(_ARGUMENTS, batch, strict=False))
    if not isinstance(batch, Mapping):
        size = f" of {len(batch)}" if isinstance(batch, tuple | list) else ""
        raise TypeError(f"it must be {_FORMS}, got {type(batch).__name__}{size}")
    for name in (name for name in batch if name not in _ARGUMENTS):
        raise TypeError(f"{name!r} is no argument of Dataset{suggestion(str(name), _ARGUMENTS)}")
    for name in (name for name in "Xy" if batch.get(name) is None):
        raise TypeError(f"{name} is missing")
    return {name: batch[name] for name in _ARGUMENTS if batch.get(name) is not None}


def _is_empty(values: Any) -> bool:
    """Whether it has no rows. Such a batch may have any columns and types."""
    shape = (len(values),) if isinstance(values, list | tuple) else getattr(values, "shape", ())
    return tuple(shape[:1]) == (0,)


def _as_array(name: str, values: Any, n_rows: int) -> np.ndarray:
    """An argument shaped (rows, columns), with its length checked. `Dataset` checks its values."""
    if name == "group":
        queries_of_sizes(values, n_rows)
        return as_numbers(values, name).reshape(-1, 1)
    if name == "qid":
        as_groups(values, name, n_rows)
        if (array := on_device(values)) is not None:
            values = array.to_host()
        is_list = isinstance(values, list | tuple)
        return np.asarray(for_numpy(values), object if is_list else None).reshape(-1, 1)
    return (
        as_offsets(values, n_rows) if name == "base_margin" else as_columns(values, name, n_rows)
    ).T


class _TargetBatches:
    """The arguments beside X. They wait on disk too: so many small arrays would never be freed."""

    def __init__(self) -> None:
        self._blocks = BlocksOnDisk()
        self._widths: dict[str, int] = {}
        self._first = ""

    def add(self, arguments: Mapping[str, Any], n_rows: int, number: int) -> None:
        arrays = {name: _as_array(name, values, n_rows) for name, values in arguments.items()}
        widths = {name: array.shape[1] for name, array in arrays.items()}
        if not self._widths:
            self._widths, self._first = widths, f"batch {number}"
        for name in sorted(widths.keys() ^ self._widths.keys()):
            verb = "has" if name in widths else "lacks"
            raise ValueError(f"it {verb} {name}, unlike {self._first}; give it in all or in none")
        for name, width in widths.items():
            if width != (known := self._widths[name]):
                raise ValueError(f"{name} has {width} columns, but in {self._first} it has {known}")
        self._blocks.add(map(pickle.dumps, arrays.values()))

    def _joined(self, position: int) -> np.ndarray:
        pieces = _unpickled(self._blocks, position)
        # Ids of two kinds would be cast to one, which could merge them.
        is_mixed = len({piece.dtype.kind for piece in pieces}) > 1
        return np.concatenate(pieces, dtype=object if is_mixed else None)

    def result(self) -> dict[str, np.ndarray]:
        return {name: self._joined(position) for position, name in enumerate(self._widths)}


class _ColumnBatches:
    """Gathers the batches' groups or times. All have an array, or all name one column, or none."""

    def __init__(self, name: str, first: Any, number: int) -> None:
        self._name, self._form, self._first = name, self._form_of(first), f"batch {number}"
        self._column_name = first if isinstance(first, str) else None
        self._arrays: _FeatureBatches | None = None

    @staticmethod
    def _form_of(values: Any) -> str:
        return repr(values) if values is None or isinstance(values, str) else "an array"

    def add(self, values: Any, n_rows: int, number: int) -> None:
        if (form := self._form_of(values)) != self._form:
            raise ValueError(f"{self._name} is {form}, but in {self._first} it is {self._form}")
        if values is not None and not isinstance(values, str):
            column = as_column(values, self._name, n_rows)
            self._arrays = self._arrays or _FeatureBatches(column, number)
            self._arrays.add(column, number)

    def result(self) -> InputTable | str | None:
        return self._arrays.result() if self._arrays else self._column_name


def join_batches(batches: Iterable[Any]) -> dict[str, Any]:
    """The arguments of one `Dataset`."""
    if isinstance(batches, str | Mapping) or not isinstance(batches, Iterable):
        raise TypeError(f"batches must each be {_FORMS}, but they are a {type(batches).__name__}")
    features, targets = None, _TargetBatches()
    told: dict[str, _ColumnBatches] = {}
    for number, batch in enumerate(batches):
        with naming(f"batch {number}"):
            arguments = _arguments(batch)
            if _is_empty(X := arguments.pop("X")):
                if not _is_empty(arguments["y"]):
                    raise ValueError("X has no rows, but y has")
                continue
            table = as_input(X)
            features = features or _FeatureBatches(table, number)
            features.add(table, number)
            for name in ARGUMENTS:
                values = arguments.pop(name, None)
                told.setdefault(name, _ColumnBatches(name, values, number))
                told[name].add(values, table.n_rows, number)
            targets.add(arguments, table.n_rows, number)
    if features is None:
        raise ValueError("the batches have no rows; a generator can be read only once")
    columns = {name: batches.result() for name, batches in told.items()}
    return {"X": features.result(), **targets.result(), **columns}
