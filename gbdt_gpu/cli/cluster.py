"""`gbdt-gpu train --scheduler`: the workers of a Dask cluster read the files, and train."""

import hashlib
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gbdt_gpu.api.model import Model
from gbdt_gpu.cli.summary import of_training
from gbdt_gpu.dask import training
from gbdt_gpu.dask.partitions import require_dask
from gbdt_gpu.dask.worker import Order
from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import Location, digest
from gbdt_gpu.io import pieces
from gbdt_gpu.io.job import Job, Reading
from gbdt_gpu.io.listing import find_files, partition_of
from gbdt_gpu.io.shares import Share, joined_readings, read_share
from gbdt_gpu.io.terminal import warn
from gbdt_gpu.training.checkpointing import CheckpointFile


class Table(NamedTuple):
    """Its blocks on the workers, and where they came from."""

    blocks: list[Any]
    path: Location
    job: Job
    n_rows: int
    # If there are any, its labels are their indices.
    classes: tuple[Any, ...] | None


def _block(share: Share) -> dict[str, Any]:
    return share.block


def _about(share: Share | None) -> tuple[int, Reading] | None:
    return (len(share.block["y"]), share.reading) if share else None


def _digest_of_file(file: Location) -> str:
    if isinstance(file, Path):
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()
    found = hashlib.sha256()
    for block in file.blocks():
        found.update(block)
    return found.hexdigest()


def _digest_of_reading(path: Location, job: Job) -> str:
    """All that decides the rows, beside the files' bytes and what a checkpoint knows anyway."""
    root, files = find_files(path)
    cells = [partition_of(file, root) for file in files]
    return digest(map(repr, (cells, job.hints, job.roles.recorded(), sorted(job.ignore))))


class Cluster:
    def __init__(self, address: str) -> None:
        self._client = require_dask().Client(address, set_as_default=False)
        if not self._client.nthreads():
            warn("the cluster has no workers yet, so the fit waits for one")
            self._client.wait_for_workers(1)

    def close(self) -> None:
        self._client.close()

    def _each(self, function: Callable[..., Any], arguments: list[tuple[Any, ...]]) -> list[Any]:
        return [self._client.submit(partial(function, *own), pure=False) for own in arguments]

    def read(self, path: Location, job: Job) -> tuple[Table, Reading]:
        client, path = self._client, path.absolute()
        count = max(1, len(client.nthreads()))
        if (found := pieces.find_pieces(path, job, count)) is None:
            reads = self._each(read_share, [(path, job, at, count) for at in range(count)])
        else:
            files = list(dict.fromkeys(piece.file for piece in found))
            schemas = client.gather(self._each(pieces.schema_of, [(file,) for file in files]))
            found = pieces.typed(found, dict(zip(files, schemas, strict=True)), job)
            if job.reading:
                labels = job.reading.objective, job.reading.classes
            else:
                surveys = self._each(pieces.survey_labels, [(piece, job) for piece in found])
                labels = pieces.settle_labels(path, found[0], client.gather(surveys), job)
            reads = self._each(pieces.read_piece, [(piece, job, *labels) for piece in found])
        about = client.gather(client.map(_about, reads))
        if not any(about):
            raise ValueError(f"{path} has no rows")
        sizes, readings = zip(*filter(None, about), strict=True)
        blocks = client.map(_block, [read for read, own in zip(reads, about, strict=True) if own])
        reading = job.reading or joined_readings(readings)
        classes = None if reading.classes is None else tuple(map(storable, reading.classes))
        return Table(blocks, path, job, sum(sizes), classes), reading

    def _digest(self, table: Table) -> str:
        """By the files, since the blocks depend on how many workers there happen to be."""
        tasks = self._each(_digest_of_file, [(file,) for file in find_files(table.path)[1]])
        return digest([_digest_of_reading(table.path, table.job), *self._client.gather(tasks)])

    def train(
        self,
        params: Mapping[str, Any],
        data: Table,
        valid: Mapping[str, Table],
        *,
        say: Callable[[str], None],
        init_model: Ensemble | None,
        checkpoint: CheckpointFile | None,
    ) -> Model:
        tables: dict[str | None, Table] = {None: data}
        tables.update(valid.items())
        sets = {name: own.blocks for name, own in tables.items()}
        digests = {name: self._digest(tables[name]) for name in tables} if checkpoint else None
        start = time.perf_counter()
        order = Order(
            user_params={"verbose": 1, **params},
            n_blocks={name: len(blocks) for name, blocks in sets.items()},
            init_model=init_model,
            classes=data.classes,
        )
        model, devices, _ = training.run(self._client, order, sets, checkpoint, digests)
        for line in of_training(model, devices, time.perf_counter() - start):
            say(line)
        return model
