"""`read_dataset`: the command's reading of files, for Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import typer

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model
from gbdt_gpu.data.classes import storable
from gbdt_gpu.files import PathLike, locate
from gbdt_gpu.params import parse_params
from gbdt_gpu.reading.features import Schema
from gbdt_gpu.reading.hints import Hints
from gbdt_gpu.reading.labelled import Reading, read_known, read_new
from gbdt_gpu.reading.roles import Roles


class FileDataset(Dataset):
    """If it has `classes`, its labels are their indices."""

    _reading: Reading
    _roles: Roles
    _ignored: Sequence[str]

    @property
    def objective(self) -> str:
        """The one that was given, or that the labels suggest."""
        return self._reading.objective

    @property
    def classes(self) -> tuple[Any, ...] | None:
        return self._classes

    @property
    def notes(self) -> list[str]:
        """What had to be assumed."""
        return list(self._reading.notes)


def _texts(given: Any) -> list[str]:
    """From none, one or several."""
    several = isinstance(given, list | tuple | set | np.ndarray)
    return [] if given is None else list(map(str, given if several else [given]))


def _following(
    like: Any, hints: Hints, roles: Roles, ignore: Sequence[str]
) -> tuple[Reading, Hints, Roles, Sequence[str]]:
    if isinstance(like := getattr(like, "model_", like), Model):
        reading = Reading(Schema.of_model(like), like.objective, like.classes)
        return reading, hints.beside(like), roles, ignore
    if not isinstance(like, FileDataset):
        raise TypeError(
            f"like must be a Model or come from read_dataset, got {type(like).__name__}"
        )
    hints = hints.following(like._notation)
    roles = roles if roles.names else like._roles
    return like._reading._replace(notes=()), hints, roles, ignore or like._ignored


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
    read; give the latter to `train` too. With `like`, a model or an earlier result, the columns and
    classes are read as it has them, as a validation set must be.

    The result also has `objective`, `classes` and `notes`. Its features are kept in a temporary
    file, in TMPDIR.
    """
    if header_line is not None and (not isinstance(header_line, int) or header_line < 0):
        raise ValueError(f"header_line must be a line's number, or 0, got {header_line!r}")
    flags = {"separator": separator, "decimal": decimal, "encoding": encoding}
    flags |= {"date_order": date_order}
    hints = Hints.take(
        {**flags, "header_line": header_line, "missing": _texts(missing), "date_format": None}
    )
    hints, path = replace(hints, date_formats=dict(date_format or {})), locate(source)
    roles = Roles(_texts(target), weight, base_margin, exposure, qid, event)
    ignored: Sequence[str] = _texts(ignore)
    declared = parse_params({"categorical_features": categorical_features}).categorical_features
    try:
        if like is None:
            read, reading = read_new(path, hints, roles, ignored, objective, declared or (), True)
        elif objective or declared:
            raise ValueError("with like, objective and categorical_features are settled already")
        else:
            reading, hints, roles, ignored = _following(like, hints, roles, ignored)
            read = read_known(path, hints, roles, reading, ignored, True)
    except typer.BadParameter:
        raise ValueError(f"name the column of {path} to predict in target") from None
    dataset = FileDataset.__new__(FileDataset)
    vars(dataset).update(vars(read), _reading=reading, _roles=roles, _ignored=ignored)
    dataset._objective = reading.objective
    dataset._classes = None if reading.classes is None else tuple(map(storable, reading.classes))
    return dataset
