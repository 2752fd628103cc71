"""Tables whose rows are spread over several workers, in numbered blocks such as Dask's partitions.

`share_of` is the way in. It joins one worker's blocks, with column types that all workers agree on.
"""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.cuda.foreign import DeviceTable
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data.groups_and_times import ARGUMENTS, as_column, with_groups_and_times
from gbdt_gpu.data.raw_data import RawData, check_n_rows
from gbdt_gpu.data.table import sparse
from gbdt_gpu.data.table.categories import CategoryColumn
from gbdt_gpu.data.table.host_tables import from_matrix, on_host
from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.table.joining import ColumnPiece, joined
from gbdt_gpu.data.table.values import TypedColumn
from gbdt_gpu.data.targets.identifiers import as_groups
from gbdt_gpu.data.targets.shards import Shard
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.errors import naming

# Some rows, as the arguments of `Dataset`, less `group`.
Block = Mapping[str, Any]


class _ColumnType(NamedTuple):
    kind: str | None  # as `ColumnPiece.kind`
    time_kind: str | None
    is_categorical: bool


class _Outline(NamedTuple):
    """What the workers tell each other of a block."""

    width: int
    names: tuple[str, ...] | None
    is_sparse: bool
    # By position, for the columns that hold categories or times.
    types: dict[int, _ColumnType]
    is_frame: bool
    is_all_text: bool
    parsed: frozenset[int]


def _piece(block: InputTable, position: int) -> ColumnPiece:
    return ColumnPiece.of(block.column(position), block.n_rows)


def _outline(block: InputTable) -> _Outline:
    types = {}
    for position in {*block.coded, *block.times}:
        piece = _piece(block, position)
        types[position] = _ColumnType(piece.kind, piece.time_kind, piece.coded is not None)
    return _Outline(
        width=block.n_columns,
        names=block.names,
        is_sparse=isinstance(block.table, SparseTable),
        types=types,
        is_frame=block.is_frame,
        is_all_text=block.is_all_text,
        parsed=block.parsed,
    )


def _agreed(blocks: Mapping[int, InputTable], collective: Collective) -> _Outline:
    """The outline of the whole table. Blocks that do not go together are refused."""
    local = {index: _outline(block) for index, block in blocks.items()}
    outlines = sorted(ChainMap(*collective.gather(local)).items())
    first_index, first = outlines[0]
    types: dict[int, _ColumnType] = {}
    for index, other in outlines:
        if other[:3] != first[:3]:  # the width, the names, and whether it is sparse
            raise ValueError(f"partition {index} has other columns than partition {first_index}")
        for position, column_type in other.types.items():
            if position not in types or not types[position].kind:
                types[position] = column_type
    # A column that is blank wherever it seems to be more than numbers may be numbers elsewhere.
    for position in sorted(position for position in types if not types[position].kind):
        if collective.max(any(_piece(block, position).kind for block in blocks.values())):
            del types[position]
    for (index, block), (position, agreed) in product(blocks.items(), types.items()):
        if (kind := _piece(block, position).kind) not in (None, agreed.kind):
            raise TypeError(
                f"{block.label(position)} holds {kind} in partition {index}, "
                f"but {agreed.kind} in another"
            )
    return first._replace(
        types=types,
        is_all_text=all(other.is_all_text for _, other in outlines),
        parsed=frozenset().union(*(other.parsed for _, other in outlines)),
    )


def _joined_table(blocks: Mapping[int, InputTable], collective: Collective) -> InputTable:
    """From the blocks that have rows, by their rising numbers. Some worker must have one."""
    blocks = dict(blocks)
    for index, block in blocks.items():
        block.require_readable()
        if isinstance(block.table, DeviceTable):
            blocks[index] = replace(block, table=on_host(block.table))
    outline = _agreed(blocks, collective)
    tables: list[Any] = [block.table for block in blocks.values()]
    if outline.is_sparse:
        from scipy.sparse import csr_array, vstack

        matrices = [table.matrix for table in tables] or [csr_array((0, outline.width))]
        return InputTable(sparse.from_scipy(vstack(matrices, "csr")))
    if not outline.types and all(isinstance(table.source, np.ndarray) for table in tables):
        matrices = [table.source for table in tables] or [np.empty((0, outline.width), np.float32)]
        matrix = np.concatenate(matrices) if matrices[1:] else matrices[0]
        return InputTable(from_matrix(matrix), outline.names, is_frame=outline.is_frame)

    def column(position: int) -> TypedColumn:
        pieces = [_piece(block, position) for block in blocks.values()]
        _, time_kind, is_categorical = outline.types.get(position, (None, None, False))
        if is_categorical:  # even if this worker has no category of it
            pieces.append(ColumnPiece(0, None, CategoryColumn((), np.empty(0, np.int32))))
        else:
            pieces = [piece._replace(coded=None) for piece in pieces]
        return TypedColumn(joined(pieces).data, time_kind)

    n_rows = sum(block.n_rows for block in blocks.values())
    inputs = InputTable.of_columns(map(column, range(outline.width)), n_rows, outline.names)
    return replace(
        inputs, is_frame=outline.is_frame, is_all_text=outline.is_all_text, parsed=outline.parsed
    )


def _joined_targets(parts: list[Targets], ids: list[Any], shard: Shard) -> Targets:
    """`ids` has each part's qid, or None. A worker without parts takes the others' shapes."""

    def form(part: Targets) -> tuple[Any, ...]:
        arrays = part.labels, part.weights, part.offsets
        shapes = tuple(None if array is None else array.shape[:-1] for array in arrays)
        return shapes, part.censored, part.queries is not None

    forms = set().union(*shard.collective.gather(set(map(form, parts))))
    if len(forms) > 1:
        raise ValueError("the partitions differ in their columns of labels, weights or offsets")
    shapes, censored, has_queries = forms.pop()
    labels, weights, offsets = (
        None
        if shape is None
        else np.concatenate([np.empty((*shape, 0)), *(getattr(part, name) for part in parts)], -1)
        for name, shape in zip(("labels", "weights", "offsets"), shapes, strict=True)
    )
    assert labels is not None
    queries = None
    if has_queries:  # each part has numbered only its own ids
        all_ids = np.concatenate(list(map(np.ravel, ids))) if ids else ()
        queries = as_groups(all_ids, "qid", labels.shape[1], shard.collective)
    return Targets(labels, weights, offsets, queries, censored, shard)


def _joined_column(
    name: str, blocks: Mapping[int, Block], inputs: Mapping[int, InputTable], collective: Collective
) -> InputTable | str | None:
    """The blocks' groups or times: None, the name of a column of X, or a table of their own."""
    columns, column_names = {}, set()
    for index, features in inputs.items():
        if isinstance(values := blocks[index].get(name), str):
            column_names.add(values)
        elif values is not None:
            with naming(f"partition {index}"):
                columns[index] = as_column(values, name, features.n_rows)
    if collective.max(bool(columns)):
        return _joined_table(columns, collective)
    return min(set().union(*collective.gather(column_names)), default=None)


def share_of(blocks: Mapping[int, Block], n_blocks: int, collective: Collective) -> RawData:
    """Every worker calls this with its own blocks, by their numbers. It may have none."""
    inputs, targets = {}, []
    for index, block in sorted(blocks.items()):
        with naming(f"partition {index}"):
            features = as_input(block["X"])
            if n_rows := features.n_rows:
                inputs[index] = features
                others = {name: block[name] for name in block.keys() - {"X", *ARGUMENTS}}
                targets.append(Targets.read(n_rows, **others))
            elif len(block["y"]):
                raise ValueError(f"X has 0 rows, but y has {len(block['y'])}")
    shard = Shard.agree(collective, list(inputs), list(map(len, targets)), n_blocks)
    check_n_rows(shard.total)
    joined = _joined_targets(targets, [blocks[index].get("qid") for index in inputs], shard)
    table = _joined_table(inputs, collective)
    told = {name: _joined_column(name, blocks, inputs, collective) for name in ARGUMENTS}
    return RawData.of(table, with_groups_and_times(joined, table, **told))
