"""Dask's arrays and frames, as lists of partitions that go together row by row."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from gbdt_gpu import extras
from gbdt_gpu.dask.alignment import aligned

ARGUMENTS = ("X", "y", "weight", "base_margin", "qid", "event", "groups", "time")


def require_dask() -> Any:
    return extras.require("distributed", "dask", "a cluster")


def require_client(client: Any) -> None:
    if not isinstance(client, require_dask().Client):
        raise TypeError(f"client must be a distributed.Client, got {type(client).__name__}")
    if client.asynchronous:
        raise ValueError("client must not be asynchronous")


def by_rows(collection: Any, name: str, like: Any = None) -> Any:
    """With whole rows in each partition; and as `like` has them, where sizes are known."""
    import dask.array as da

    sizes = like.chunks[0] if isinstance(like, da.Array) and not np.isnan(like.shape[0]) else None
    if sizes and isinstance(collection, np.ndarray):
        collection = da.from_array(collection)
    if not hasattr(collection, "to_delayed") or not hasattr(collection, "npartitions"):
        raise TypeError(f"{name} must be a Dask array or frame, got {type(collection).__name__}")
    if not isinstance(collection, da.Array):
        return collection
    if collection.ndim not in ((2,) if like is None else (1, 2)):
        raise ValueError(
            f"{name} has the wrong number of dimensions: its shape is {collection.shape}"
        )
    if collection.ndim == 2 and len(collection.chunks[1]) > 1:
        collection = collection.rechunk({1: -1})
    if sizes and not np.isnan(collection.shape[0]):
        if collection.shape[0] != like.shape[0]:
            raise ValueError(f"X has {like.shape[0]} rows, but {name} has {collection.shape[0]}")
        collection = collection.rechunk({0: sizes})
    return collection


def _block(names: Sequence[str], *values: Any) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


def _parts(collection: Any) -> list[Any]:
    """Frames that are optimised apart get their own partitions, and their own shuffles of rows."""
    import dask.array as da

    if isinstance(collection, da.Array):
        return list(collection.to_delayed().ravel())
    return list(collection.to_delayed(optimize_graph=False))


def _has_known_rows(collection: Any) -> bool:
    import dask.array as da

    return isinstance(collection, da.Array) and not np.isnan(collection.shape[0])


def _persisted(client: Any, partitions: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    """In one graph, so that a frame that several arguments come from is computed once."""
    persisted = iter(client.persist([part for parts in partitions.values() for part in parts]))
    return {name: list(islice(persisted, len(parts))) for name, parts in partitions.items()}


def blocks_of(client: Any, arguments: Mapping[str, Any], *, persist: bool) -> list[Any]:
    """For each partition of X, a delayed dict of its rows of those `ARGUMENTS` that are not None.

    Partitions of unknown size are computed here, to count their rows. With `persist`, the cluster
    keeps them for the blocks.
    """
    from dask import delayed

    X = by_rows(arguments["X"], "X")
    column_names = {
        name: arguments[name] for name in ("groups", "time") if isinstance(arguments.get(name), str)
    }
    collections = {
        name: X if name == "X" else by_rows(value, name, like=X)
        for name, value in arguments.items()
        if value is not None and name not in column_names
    }
    partitions = {name: _parts(collection) for name, collection in collections.items()}
    if len(collections) > 1 and not all(map(_has_known_rows, collections.values())):
        partitions = aligned(client, _persisted(client, partitions) if persist else partitions)
    names = [*column_names, *partitions]
    # Not in a list or a dict: there `delayed` would drop the futures of persisted partitions.
    return [
        delayed(_block)(names, *column_names.values(), *parts)
        for parts in zip(*partitions.values(), strict=True)
    ]


def named_sets(valid: Any) -> dict[str, Mapping[str, Any]]:
    """From a list, or a dict by name, of (X, y), (X, y, weight) or dicts of `ARGUMENTS`."""
    if not isinstance(valid, Mapping):
        sets = [] if valid is None else [valid] if isinstance(valid, tuple) else valid
        valid = {f"valid_{index}": rows for index, rows in enumerate(sets)}
    by_name = {}
    for name, arguments in valid.items():
        if isinstance(arguments, tuple | list) and len(arguments) in (2, 3):
            arguments = dict(zip(ARGUMENTS, arguments, strict=False))
        if not (
            isinstance(name, str)
            and isinstance(arguments, Mapping)
            and {"X", "y"} <= set(arguments) <= set(ARGUMENTS)
        ):
            raise TypeError(
                f"validation set {name!r} must be (X, y), (X, y, weight), or a dict with X, y and "
                f"any of {', '.join(ARGUMENTS[2:])}"
            )
        by_name[name] = arguments
    return by_name
