"""`gbdt-gpu train --scheduler`: the workers of a Dask cluster read the files, and train."""

import hashlib
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from gbdt_gpu.api.model import Model
from gbdt_gpu.cli.summary import of_training
from gbdt_gpu.dask import training
from gbdt_gpu.dask.partitions import require_dask
from gbdt_gpu.dask.worker import Order
from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import Location, digest, read_chunks
from gbdt_gpu.io import pieces, unlabelled
from gbdt_gpu.io.listing import find_files, partition_of
from gbdt_gpu.io.options import Layout, ReadOptions
from gbdt_gpu.io.shares import Share, joined_layouts, read_share
from gbdt_gpu.io.terminal import warn
from gbdt_gpu.training.checkpointing import CheckpointFile


class Table(NamedTuple):
    """A table's blocks on the workers, and where they came from."""

    blocks: list[Any]
    path: Location
    options: ReadOptions
    n_rows: int
    classes: tuple[Any, ...] | None  # if there are any, the labels are their indices


def _block(share: Share) -> dict[str, Any]:
    return share.block


def _size_and_layout(share: Share | None) -> tuple[int, Layout] | None:
    return (len(share.block["y"]), share.layout) if share else None


def _digest_of_file(file: Location) -> str:
    checksum = hashlib.sha256()
    for block in read_chunks(file):
        checksum.update(block)
    return checksum.hexdigest()


class Cluster:
    def __init__(self, address: str) -> None:
        self._client = require_dask().Client(address, set_as_default=False)
        if not self._client.nthreads():
            warn("the cluster has no workers yet, so the fit waits for one")
            self._client.wait_for_workers(1)

    def close(self) -> None:
        self._client.close()

    def _submit(self, function: Callable[..., Any], items: Iterable[Any], *args: Any) -> list[Any]:
        """Have the workers call `function(item, *args)` for each item, and return the futures."""
        return [self._client.submit(partial(function, item, *args), pure=False) for item in items]

    def _read_shares(self, path: Location, options: ReadOptions) -> list[Any]:
        gather, n_workers = self._client.gather, max(1, len(self._client.nthreads()))
        if (parts := pieces.find_pieces(path, options, n_workers)) is None:
            return self._submit(read_share, range(n_workers), n_workers, path, options)
        files = list(dict.fromkeys(piece.file for piece in parts))
        schemas = dict(zip(files, gather(self._submit(pieces.schema_of, files)), strict=True))
        parts = pieces.typed(parts, schemas, options.hints)
        surveys = gather(self._submit(pieces.survey_labels, parts, options))
        count = unlabelled.joined([survey.rows for survey in surveys])
        notes = unlabelled.allow_or_refuse(count, options)
        parts = [piece._replace(notes=[*piece.notes, *notes]) for piece in parts]
        if options.layout:
            objective, classes = options.layout.objective, options.layout.classes
        else:
            objective, classes = pieces.settle_labels(path, parts[0], surveys, options)
        return self._submit(pieces.read_piece, parts, options, objective, classes)

    def read(self, path: Location, options: ReadOptions) -> tuple[Table, Layout]:
        """As `read_whole`, but the rows stay on the workers."""
        shares = self._read_shares(path := path.absolute(), options)
        summaries = self._client.gather(self._client.map(_size_and_layout, shares))
        if not any(summaries):
            raise ValueError(f"{path} has no rows")
        sizes, layouts = zip(*filter(None, summaries), strict=True)
        blocks = self._client.map(_block, list(compress(shares, summaries)))
        layout = options.layout or joined_layouts(layouts)
        classes = None if layout.classes is None else tuple(map(storable, layout.classes))
        return Table(blocks, path, options, sum(sizes), classes), layout

    def _digest(self, table: Table) -> str:
        """Of the files and how they are read. The blocks would depend on the number of workers."""
        (root, files), options = find_files(table.path), table.options
        partitions = [partition_of(file, root) for file in files]
        reading = partitions, options.hints, options.roles.recorded(), sorted(options.ignore)
        told = [options.group, options.time] * ((options.group or options.time) is not None)
        told += [options.hints.sheet] * (options.hints.sheet is not None)
        contents = self._client.gather(self._submit(_digest_of_file, files))
        return digest([digest(map(repr, [*reading, *told])), *contents])

    def train(
        self,
        params: Mapping[str, Any],
        data: Table,
        valid: Mapping[str, Table],
        init_model: Ensemble | None,
        checkpoint: CheckpointFile | None,
    ) -> Model:
        tables: dict[str | None, Table] = {None: data}
        tables.update(valid.items())
        sets = {name: table.blocks for name, table in tables.items()}
        digests = {name: self._digest(tables[name]) for name in tables} if checkpoint else None
        start = time.perf_counter()
        order = Order(
            user_params={"verbose": 1, **params},
            n_blocks={name: len(blocks) for name, blocks in sets.items()},
            init_model=init_model,
            classes=data.classes,
        )
        model, devices, _ = training.run(self._client, order, sets, checkpoint, digests)
        print(of_training(model, devices, time.perf_counter() - start))
        return model
