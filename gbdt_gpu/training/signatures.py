"""Whether a checkpoint's objective and metrics are those of the fit that would go on from it.

A function's name says little, and its code leaves out the values that it refers to. So it is known
by what it returns for some made-up scores, on the fit's own rows.
"""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting.validation import Scoreboard
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.metrics import Measure
from gbdt_gpu.objectives import Objective
from gbdt_gpu.objectives.checks import measures_for
from gbdt_gpu.objectives.custom import Custom
from gbdt_gpu.objectives.probes import probes
from gbdt_gpu.training.prepare import PreparedFit

# Devices may differ in the last bits of a user's function, even in single precision.
_TOLERANCE = 1e-6


def _of_metric(
    backend: Backend, objective: Objective, measure: Measure, targets: Targets
) -> list[float]:
    values = []
    for probe in probes(targets, objective.n_outputs):
        scores = probe.centres + probe.shifts
        board = Scoreboard(backend.vectors, targets, objective.outputs, [measure], scores)
        try:
            with np.errstate(all="ignore"):
                values.append(float(np.nan_to_num(board.evaluate()[measure.name])))
        except ValueError:  # such as for a negative prediction, which no fit need make
            values.append(0.0)
    return values


class Signatures:
    def __init__(self, backend: Backend, prepared: PreparedFit) -> None:
        objective, data, valid = prepared.objective, prepared.data, prepared.valid
        self._makers: dict[str, Callable[[], list[float]]] = {}
        if isinstance(objective, Custom):
            rows = Rows(backend.vectors, data.targets)
            self._makers["objective"] = partial(objective.signature, rows)
        functions = list(filter(callable, objective.params.eval_metric or ()))
        for measure in measures_for(objective, functions) if functions and valid else ():
            targets = list(valid.values())[-1].targets
            maker = partial(_of_metric, backend, objective, measure, targets)
            self._makers[f"metric {measure.name!r}"] = maker
        self.values = {name: make() for name, make in self._makers.items()}

    def changed(self, stored: Mapping[str, list[float]]) -> str | None:
        """The name of a function that differs. One that draws random numbers cannot be told."""
        for name in sorted(stored.keys() & self.values.keys()):
            values = self.values[name]
            if not _alike(stored[name], values) and _alike(self._makers[name](), values):
                return name
        return None


def _alike(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=_TOLERANCE, atol=0)
