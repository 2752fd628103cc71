"""Whether labels suit an objective and its metrics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.metrics import Measure, find_metrics
from gbdt_gpu.objectives import Objective, find_objective, make_objective
from gbdt_gpu.params import Params


def objective_for(params: Params, data: Dataset, initial: Ensemble | None = None) -> Objective:
    """With the labels checked, in all rows, so that errors name them as the user counts them."""
    kind = find_objective(params.objective)
    if initial and initial.objective != kind.name:
        raise ValueError(
            f"init_model has objective {initial.objective!r}, and cannot go on with {kind.name!r}"
        )
    count = len(initial.base_scores) if initial else kind.count_outputs(params, data._all_targets)
    objective = make_objective(params, count)
    objective.check(data._all_targets)
    return objective


def measures_for(objective: Objective, given: Sequence[Any] | None) -> list[Measure]:
    if not given and objective.metric is None:
        raise ValueError("a custom objective has no metric of its own; name one in eval_metric")
    return find_metrics(given or [objective.metric], objective.outputs)


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Say which of several sets an error is about."""
    try:
        yield
    except MemoryError:
        raise
    except (ValueError, TypeError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"{what}: {error}"
        ) from error


def check_scorable(data: Dataset, objective: Objective, measures: list[Measure]) -> None:
    for measure in measures:
        measure.check(data._all_targets, objective.outputs)
    objective.check_outputs(data._all_targets)


def require_events(data: Dataset) -> None:
    """Beside times that had them. Without, every censored row would count as an event."""
    labels = data._all_targets.labels
    if len(labels) == 1 and not data._all_targets.team.max((labels < 0).any()):
        raise ValueError(
            "the training times came with events or bounds, so these need them too "
            "(an event of 1 in every row, if none is censored)"
        )
