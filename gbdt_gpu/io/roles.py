"""The columns that are no features, and how each is read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.table.sentinels import are_sentinels
from gbdt_gpu.files import Location
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.io.casting import nearest_floats
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.objectives import Objective

_OFFSETS = {"base-margin", "exposure"}


class NoTargetError(ValueError):
    """Only a LibSVM file can do without a named target."""


def complete(file: TableFile, column: pa.ChunkedArray, name: str) -> np.ndarray:
    row = pc.index(pc.is_null(column, nan_is_null=True), True).as_py()
    if row >= 0:
        raise file.fault(name, "have a value in every row", row, "none")
    values: np.ndarray = column.to_numpy()
    if (marked := are_sentinels(values, file.source.hints.missing)).any():
        row = int(marked.argmax())
        raise file.fault(name, "have a value in every row", row, f"{values[row]}, as in --missing")
    return values


def numbers(file: TableFile, name: str, advice: str) -> np.ndarray:
    return complete(file, nearest_floats(file.numbers(name, advice)), name)


@dataclass(frozen=True)
class Roles:
    target: Sequence[str] = ()
    weight: str | None = None
    base_margin: str | None = None
    exposure: str | None = None
    qid: str | None = None
    event: str | None = None

    def _by_flag(self) -> dict[str, Sequence[str]]:
        given = {f"--{role.replace('_', '-')}": own for role, own in vars(self).items()}
        return {
            flag: [own] if isinstance(own, str) else own
            for flag, own in given.items()
            if own or own == ""
        }

    @property
    def names(self) -> set[str]:
        return {name for names in self._by_flag().values() for name in names}

    def recorded(self) -> dict[str, tuple[str, ...]]:
        return {flag[2:]: tuple(names) for flag, names in self._by_flag().items()}

    def filled(self, recorded: Mapping[str, Sequence[str]], present: Collection[str]) -> "Roles":
        """With the columns of training where none are named, if they are `present`."""
        given = self.recorded()
        taken = {*given, *_OFFSETS} if given.keys() & _OFFSETS else set(given)
        found: dict[str, Any] = {
            role.replace("-", "_"): names if role == "target" else names[0]
            for role, names in recorded.items()
            if role not in taken and set(names) <= set(present)
        }
        return replace(self, **found)

    def require_target(self, path: Location) -> None:
        if not self.target:
            raise NoTargetError(f"name the column of {path} to predict in --target")

    def require(self, file: TableFile) -> None:
        for flag, names in self._by_flag().items():
            file.require(names, flag)

    def require_offsets(self, model: Model) -> None:
        if model.ensemble.has_offsets and self.base_margin is None and self.exposure is None:
            raise ValueError(
                "the model was trained with offsets; name their column in --exposure or "
                "--base-margin"
            )

    def refuse_for_libsvm(self, path: Location) -> None:
        for flag in self._by_flag():
            raise ValueError(f"{path} is a LibSVM file, which takes no {flag}")

    def offsets(self, file: TableFile, objective: type[Objective]) -> np.ndarray | None:
        offsets = None
        if self.base_margin is not None:
            offsets = numbers(file, self.base_margin, "correct it")
        if self.exposure is None:
            return offsets
        if objective.loss.response is not exp:
            raise ValueError(f"--exposure needs an objective with a log link, not {objective.name}")
        sizes = numbers(file, self.exposure, "correct it")
        if len(bad := np.flatnonzero((sizes <= 0) | np.isinf(sizes))):
            raise file.fault(self.exposure, "be finite and above 0", bad[0], str(sizes[bad[0]]))
        return safe_log(sizes) + (0.0 if offsets is None else offsets)  # type: ignore[no-any-return]

    def others(self, file: TableFile, objective: type[Objective]) -> dict[str, Any]:
        """`Dataset`'s arguments, beside X and y."""
        found = {"base_margin": self.offsets(file, objective)}
        if self.weight is not None:
            found["weight"] = weights = numbers(file, self.weight, "correct it")
            if len(bad := np.flatnonzero((weights < 0) | np.isinf(weights))):
                rule = "be finite and at least 0"
                raise file.fault(self.weight, rule, bad[0], str(weights[bad[0]]))
        if self.event is not None:
            found["event"] = numbers(file, self.event, "make it 0 or 1")
        if self.qid is not None:
            found["qid"] = complete(file, file.categories(self.qid), self.qid)
        return found
