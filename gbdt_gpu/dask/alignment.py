"""Give labels, weights and offsets the partitions of X, where Dask does not know their sizes.

Rows are paired by position, as in one process. Where the indexes say that the rows at a position
are different rows, either pairing could be the one that was meant, so that is an error.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

_HASH_MODULUS = 2**64


class _IndexSummary(NamedTuple):
    """Enough of a partition's index to compare whole indexes, however they are partitioned."""

    hash_sum: int
    # The sum of each label's hash times its position in the partition.
    positional_hash_sum: int
    # The first label, if the labels are consecutive integers.
    range_start: int | None


class _PartitionSummary(NamedTuple):
    n_rows: int
    index_summary: _IndexSummary | None


class _WholeIndex(NamedTuple):
    unordered_hash: int
    ordered_hash: int
    # Whether it only counts the rows, through the whole frame or afresh in each partition.
    is_row_count: bool


def _summarise(partition: Any) -> _PartitionSummary:
    import pandas as pd

    n_rows = partition.shape[0]
    if not n_rows or not isinstance(partition, pd.DataFrame | pd.Series | pd.Index):
        return _PartitionSummary(n_rows, None)
    index = partition if isinstance(partition, pd.Index) else partition.index
    hashes = pd.util.hash_pandas_object(index).to_numpy()
    is_range = index.dtype.kind in "iu" and not index.hasnans and (np.diff(index) == 1).all()
    summary = _IndexSummary(
        hash_sum=int(hashes.sum()),
        positional_hash_sum=int(hashes @ np.arange(n_rows, dtype=np.uint64)),
        range_start=int(index[0]) if is_range else None,
    )
    return _PartitionSummary(n_rows, summary)


def _borders(summaries: Sequence[_PartitionSummary]) -> list[int]:
    """The first row of each partition, and then the number of rows."""
    return list(accumulate((summary.n_rows for summary in summaries), initial=0))


def _whole_index(summaries: Sequence[_PartitionSummary]) -> _WholeIndex | None:
    """None for an array."""
    starts = _borders(summaries)[:-1]
    parts = [(start, index) for start, (_, index) in zip(starts, summaries, strict=True) if index]
    if not parts:
        return None
    ordered = sum(index.positional_hash_sum + start * index.hash_sum for start, index in parts)
    return _WholeIndex(
        unordered_hash=sum(index.hash_sum for _, index in parts) % _HASH_MODULUS,
        ordered_hash=ordered % _HASH_MODULUS,
        is_row_count=all(index.range_start in (0, start) for start, index in parts),
    )


def _require_same_rows(
    name: str, summaries: Sequence[_PartitionSummary], x_summaries: Sequence[_PartitionSummary]
) -> None:
    borders, x_borders = _borders(summaries), _borders(x_summaries)
    if borders[-1] != x_borders[-1]:
        raise ValueError(f"X has {x_borders[-1]} rows, but {name} has {borders[-1]}")
    index, x_index = _whole_index(summaries), _whole_index(x_summaries)
    if index is None or x_index is None or index.ordered_hash == x_index.ordered_hash:
        return
    if index.is_row_count and x_index.is_row_count:
        return
    if index.unordered_hash == x_index.unordered_hash:
        fault = f"{name} has the index of X in another order"
    elif borders != x_borders and not (index.is_row_count or x_index.is_row_count):
        fault = f"{name} has other partitions than X, and another index"
    else:
        return
    raise ValueError(
        f"{fault}, so it is unclear which rows go together; take both from one frame, or call "
        "reset_index(drop=True) on both to pair them by position"
    )


def _rows(partition: Any, start: int, stop: int) -> Any:
    return getattr(partition, "iloc", partition)[start:stop]


def _concatenated(*pieces: Any) -> Any:
    import pandas as pd

    is_pandas = isinstance(pieces[0], pd.DataFrame | pd.Series)
    return pd.concat(pieces) if is_pandas else np.concatenate(pieces)


def _repartitioned(partitions: Sequence[Any], borders: list[int], wanted: list[int]) -> list[Any]:
    """Delayed partitions at the `wanted` borders."""
    from dask import delayed

    if borders == wanted:
        return list(partitions)
    result, source = [], 0
    for start, stop in pairwise(wanted):
        pieces, row = [], start
        while row < stop:
            while borders[source + 1] <= row:
                source += 1
            first, end = borders[source], min(stop, borders[source + 1])
            pieces.append(delayed(_rows)(partitions[source], row - first, end - first))
            row = end
        pieces = pieces or [delayed(_rows)(partitions[source], 0, 0)]
        # Not in a list: there `delayed` would drop the futures of persisted partitions.
        result.append(delayed(_concatenated)(*pieces))
    return result


def aligned(client: Any, partitions: Mapping[str, Sequence[Any]]) -> dict[str, list[Any]]:
    """Each argument's delayed partitions, cut as those of "X" are. This computes them all."""
    from dask import delayed

    tasks = {name: list(map(delayed(_summarise), parts)) for name, parts in partitions.items()}
    summaries = client.compute(delayed(tasks)).result()
    for name in partitions:
        _require_same_rows(name, summaries[name], summaries["X"])
    x_borders = _borders(summaries["X"])
    return {
        name: _repartitioned(parts, _borders(summaries[name]), x_borders)
        for name, parts in partitions.items()
    }
