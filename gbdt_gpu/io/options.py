"""What the user says about files with labels, and what the first of them settles for the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.io.features import Schema
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.roles import Roles
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params.columns import Column


class Layout(NamedTuple):
    """How the training file was read. Validation files must be read alike."""

    schema: Schema
    objective: str
    classes: Sequence[Any] | np.ndarray | None
    notation: Notation
    notes: Sequence[str] = ()  # what had to be assumed


@dataclass(frozen=True)
class ReadOptions:
    """The user's flags, and the `layout` once a training file or a model has settled it."""

    hints: Hints
    roles: Roles
    ignore: Sequence[str] = ()
    objective: Any = None
    declared: Sequence[Column] = ()  # the columns in --categorical-features
    layout: Layout | None = None
    # The columns of a training file's groups and times. They stay features, unless ignored.
    group: str | None = None
    time: str | None = None

    def with_layout(self, layout: Layout) -> "ReadOptions":
        """For the validation files."""
        hints = self.hints.following(layout.notation)
        return replace(self, hints=hints, layout=layout, group=None, time=None)

    def for_model(self, model: Model | None) -> "ReadOptions":
        """For files that a model is to score, or to train on further."""
        if model is None:
            return self
        hints = self.hints.following(model.ensemble.notation)
        layout = Layout(Schema.of_model(model), model.objective, model.classes, hints.notation)
        return replace(self, hints=hints, layout=layout)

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
