"""Whether labels suit an objective and its metrics."""

from collections.abc import Sequence
from typing import Any

from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.metrics import Measure, find_metrics
from gbdt_gpu.objectives import Objective


def measures_for(objective: Objective, metrics: Sequence[Any] | None) -> list[Measure]:
    """Look up the `metrics`; without any, the objective's default one."""
    if not metrics and objective.metric is None:
        raise ValueError("a custom objective has no metric of its own; name one in eval_metric")
    return find_metrics(metrics or [objective.metric], objective.outputs)


def check_scorable(targets: Targets, objective: Objective, measures: list[Measure]) -> None:
    for measure in measures:
        measure.check(targets, objective.outputs)
    objective.check_outputs(targets)


def require_events(targets: Targets) -> None:
    """Refuse times without events, where the training times had them. All would count as events."""
    if len(targets.labels) == 1 and not targets.collective.max((targets.labels < 0).any()):
        raise ValueError(
            "the training times came with events or bounds, so these need them too "
            "(an event of 1 in every row, if none is censored)"
        )
