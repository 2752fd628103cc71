"""The columns that are no features, such as the target and the weights, and how to read them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.table.sentinels import are_sentinels
from gbdt_gpu.data.table.text.texts import first
from gbdt_gpu.files import PathLike
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.io.casting import nearest_floats
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.objectives import STORED

_OFFSETS = {"base-margin", "exposure"}


class NoTargetError(ValueError):
    """Only a LibSVM file can do without a named target."""


def _refuse_rows(
    file: TableFile, name: str, rule: str, values: np.ndarray, bad: np.ndarray
) -> None:
    for row in np.flatnonzero(bad).tolist():
        raise file.fault(name, rule, row, str(values[row]))


def complete(file: TableFile, column: pa.ChunkedArray, name: str) -> np.ndarray:
    """The values of a column in which none may be missing."""
    rule = "have a value in every row"
    if (row := first(pc.is_null(column, nan_is_null=True))) is not None:
        raise file.fault(name, rule, row, "none")
    values: np.ndarray = column.to_numpy()
    if (row := first(pa.array(are_sentinels(values, file.source.hints.missing)))) is not None:
        raise file.fault(name, rule, row, f"{values[row]}, as in --missing")
    return values


def numbers(file: TableFile, name: str, advice: str = "correct it") -> np.ndarray:
    return complete(file, nearest_floats(file.numbers(name, advice)), name)


@dataclass(frozen=True)
class Roles:
    """The names of the columns, as the flags give them."""

    target: Sequence[str] = ()
    weight: str | None = None
    base_margin: str | None = None
    exposure: str | None = None
    qid: str | None = None
    event: str | None = None
    drop_missing_labels: bool = False

    def recorded(self) -> dict[str, tuple[str, ...]]:
        """The columns by the name of their flag, as a model file keeps them."""
        return {
            role.replace("_", "-"): (names,) if isinstance(names, str) else tuple(names)
            for role, names in asdict(self).items()
            if (names or names == "") and role != "drop_missing_labels"
        }

    @property
    def names(self) -> set[str]:
        return {name for names in self.recorded().values() for name in names}

    @property
    def weights_and_offsets(self) -> list[str]:
        return [name for name in (self.weight, self.base_margin, self.exposure) if name is not None]

    def filled(self, recorded: Mapping[str, Sequence[str]], present: Collection[str]) -> "Roles":
        """With the columns of training where none are named, if they are `present`."""
        named = set(self.recorded())
        taken = named | _OFFSETS if named & _OFFSETS else named
        defaults: dict[str, Any] = {
            role.replace("-", "_"): names if role == "target" else names[0]
            for role, names in recorded.items()
            if role not in taken and set(names) <= set(present)
        }
        return replace(self, **defaults)

    def require_target(self, path: PathLike) -> None:
        if not self.target:
            raise NoTargetError(f"name the column of {path} to predict in --target")

    def require(self, file: TableFile) -> None:
        for flag, names in self.recorded().items():
            file.require(names, f"--{flag}")

    def require_offsets(self, model: Model) -> None:
        if model.ensemble.has_offsets and not _OFFSETS & self.recorded().keys():
            advice = "name their column in --exposure or --base-margin"
            raise ValueError(f"the model was trained with offsets; {advice}")

    def refuse_for_libsvm(self, path: PathLike) -> None:
        for flag in self.recorded():
            raise ValueError(f"{path} is a LibSVM file, which takes no --{flag}")

    def offsets(self, file: TableFile, objective: str) -> np.ndarray | None:
        """What each row adds to its raw score: its base margin and the log of its exposure."""
        offsets = None if self.base_margin is None else numbers(file, self.base_margin)
        if self.exposure is None:
            return offsets
        if STORED[objective].loss.response is not exp:
            raise ValueError(f"--exposure needs an objective with a log link, not {objective}")
        sizes = numbers(file, self.exposure)
        are_bad = (sizes <= 0) | np.isinf(sizes)
        _refuse_rows(file, self.exposure, "be finite and above 0", sizes, are_bad)
        return safe_log(sizes) + (0.0 if offsets is None else offsets)  # type: ignore[no-any-return]

    def others(self, file: TableFile, objective: str) -> dict[str, Any]:
        """`Dataset`'s arguments, beside X and y."""
        arguments = {"base_margin": self.offsets(file, objective)}
        if self.weight is not None:
            arguments["weight"] = weights = numbers(file, self.weight)
            are_bad = (weights < 0) | np.isinf(weights)
            _refuse_rows(file, self.weight, "be finite and at least 0", weights, are_bad)
        if self.event is not None:
            arguments["event"] = numbers(file, self.event, "make it 0 or 1")
        if self.qid is not None:
            arguments["qid"] = complete(file, file.categories(self.qid), self.qid)
        return arguments
