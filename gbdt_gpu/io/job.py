"""What a reader of labelled files is told, and what it finds out from the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.io.features import Schema
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.roles import Roles
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params.columns import Column


class Reading(NamedTuple):
    """How to read further files alike."""

    schema: Schema
    objective: str
    classes: Sequence[Any] | np.ndarray | None
    styles: Mapping[str, str]  # as in `Notation`
    notes: Sequence[str] = ()  # what had to be assumed in the first

    @classmethod
    def of_model(cls, model: Model) -> "Reading":
        styles = model.ensemble.notation.styles
        return cls(Schema.of_model(model), model.objective, model.classes, styles)


@dataclass(frozen=True)
class Job:
    """The user's flags; and the `reading`, once it is known."""

    hints: Hints
    roles: Roles
    ignore: Sequence[str] = ()
    objective: Any = None
    declared: Sequence[Column] = ()  # as categorical
    reading: Reading | None = None

    def following(self, reading: Reading) -> "Job":
        return replace(self, hints=replace(self.hints, styles=reading.styles), reading=reading)

    def beside(self, model: Model | None) -> "Job":
        """For files that a model is to score, or to train on further."""
        if model is None:
            return self
        return replace(self, hints=self.hints.beside(model), reading=Reading.of_model(model))

    @property
    def left_out(self) -> set[str]:
        """The columns that are no features."""
        return {*self.roles.names, *self.ignore}

    @property
    def settled_objective(self) -> str | None:
        """None if it is for the labels to choose."""
        if self.objective:
            return find_objective(self.objective).name
        if self.roles.qid is not None:
            return "lambdarank"
        return None if self.roles.event is None else "aft"
