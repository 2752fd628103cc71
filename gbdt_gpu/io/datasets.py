"""`read_dataset`: the command's reading of files, for Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.files import PathLike, locate
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.job import Job, Reading
from gbdt_gpu.io.labelled import read_whole
from gbdt_gpu.io.roles import NoTargetError, Roles
from gbdt_gpu.params import parse_params


class FileDataset(Dataset):
    """If it has `classes`, its labels are their indices."""

    def __init__(self, data: RawData, reading: Reading, job: Job) -> None:
        self.training_data = replace(
            data, default_objective=reading.objective, categorical_features=job.declared
        )
        self._reading, self._job = reading, job

    def job_for_more_files(self, job: Job) -> Job:
        """`job`, to read other files as this one was read. It is no part of the API."""
        return Job(
            hints=job.hints.following(self.training_data.notation),
            roles=job.roles if job.roles.names else self._job.roles,
            ignore=job.ignore or self._job.ignore,
            reading=self._reading._replace(notes=()),
        )

    @property
    def objective(self) -> str:
        """The one that was given, or that the labels suggest."""
        return self._reading.objective

    @property
    def classes(self) -> tuple[Any, ...] | None:
        return self.training_data.classes

    @property
    def notes(self) -> list[str]:
        """What had to be assumed."""
        return list(self._reading.notes)


def _texts(given: Any) -> list[str]:
    """From none, one or several."""
    several = isinstance(given, list | tuple | set | np.ndarray)
    return [] if given is None else list(map(str, given if several else [given]))


def _following(like: Any, job: Job) -> Job:
    if job.objective or job.declared:
        raise ValueError("with like, objective and categorical_features are settled already")
    if isinstance(like := getattr(like, "model_", like), Model):
        return job.beside(like)
    if not isinstance(like, FileDataset):
        raise TypeError(
            f"like must be a Model or come from read_dataset, got {type(like).__name__}"
        )
    return like.job_for_more_files(job)


def read_dataset(
    source: PathLike,
    target: str | Sequence[str] | None = None,
    *,
    weight: str | None = None,
    base_margin: str | None = None,
    exposure: str | None = None,
    qid: str | None = None,
    event: str | None = None,
    ignore: str | Sequence[str] | None = None,
    objective: str | None = None,
    categorical_features: Sequence[str | int] | None = None,
    like: Dataset | Model | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_line: int | None = None,
    missing: Any = None,
    date_order: str | None = None,
    date_format: Mapping[str, str] | None = None,
) -> FileDataset:
    """Read a file, folder or pattern as `gbdt-gpu train` does, without holding it in memory.

    The arguments are that command's flags. `objective` and `categorical_features` say how to
    read, and `train` takes both from it. With `like`, a model or an earlier result, the columns and
    classes are read as it has them, as a validation set must be.

    The result also has `objective`, `classes` and `notes`. Its features are kept in a temporary
    file, in TMPDIR.
    """
    hints = Hints.parse(
        separator, decimal, encoding, header_line, _texts(missing), date_order, date_format
    )
    roles = Roles(_texts(target), weight, base_margin, exposure, qid, event)
    declared = parse_params({"categorical_features": categorical_features}).categorical_features
    job, path = Job(hints, roles, _texts(ignore), objective, declared or ()), locate(source)
    job = job if like is None else _following(like, job)
    try:
        read, reading = read_whole(path, job, on_disk=True)
    except NoTargetError:
        raise ValueError(f"name the column of {path} to predict in target") from None
    return FileDataset(read, reading, job)
