"""Whether a checkpoint's objective and metrics are those of the fit that would go on from it.

A function's name says little, and its code leaves out the values that it refers to. So it is known
by what it returns for some made-up scores, on the fit's own rows.
"""

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting.validation import Scoreboard
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.metrics import Measure
from gbdt_gpu.objectives import Objective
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


def signatures_of(backend: Backend, prepared: PreparedFit) -> dict[str, list[float]]:
    """For each of the user's functions, the numbers by which it is known."""
    objective, valid = prepared.objective, list(prepared.valid.values())
    signatures = {}
    if isinstance(objective, Custom):
        rows = TargetRows(backend.vectors, prepared.data.targets)
        signatures["objective"] = objective.signature(rows)
    functions = list(filter(callable, objective.params.eval_metric or ()))
    for measure in objective.find_measures(functions) if functions and valid else ():
        signature = _of_metric(backend, objective, measure, valid[-1].targets)
        signatures[f"metric {measure.name!r}"] = signature
    return signatures


def are_alike(first: list[float], second: list[float]) -> bool:
    return len(first) == len(second) and np.allclose(first, second, rtol=_TOLERANCE, atol=0)
