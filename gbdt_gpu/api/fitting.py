"""One fit on one backend. `train`, the estimators, the command and the self-test all end here."""

import sys
from collections.abc import Callable
from dataclasses import asdict

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.timing import BINNING, Timing
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting.rounds import Task, boost
from gbdt_gpu.boosting.settings import constraints_for, penalties_for
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import PLACEMENT, Params

_UNRECORDED = (*PLACEMENT, "verbose")


def fit(
    backend: Backend, params: Params, data: Dataset, after_round: Callable[[], None] = lambda: None
) -> Ensemble:
    timing = Timing()
    objective = find_objective(params.objective)
    labels, weights = data._labels, data._weights
    objective.check_labels(data._all_labels, params.num_class)
    base_scores = objective.base_scores(labels, weights, params.num_class) + 0.0
    penalties = penalties_for(params, weights)
    names, n_columns = data._input.names, data._input.table.shape[1]
    with timing.stage(BINNING):
        encoding, binned = data._binned(backend, params)
    constraints = constraints_for(params, n_columns, names, encoding)
    task = Task(binned, objective.loss, labels, weights, base_scores, penalties, constraints)
    detailed = params.verbose >= 2
    trees = boost(backend, task, params, after_round, timing.watching if detailed else None)
    if params.verbose > 0:
        heading = f"gbdt_gpu: {len(trees):,} trees on {backend.description}"
        print(timing.report(heading, detailed), file=sys.stderr)
    settled = asdict(params) | asdict(penalties) | {"objective": objective.name}
    return Ensemble(
        objective=objective.name,
        base_scores=base_scores,
        trees=tuple(trees),
        n_features=n_columns,
        feature_names=names,
        encoding=encoding,
        classes=None,
        params={name: value for name, value in settled.items() if name not in _UNRECORDED},
    )
