"""The one way into a fit: from a user's parameters and data to a checked record of both.

`train`, `cv`, the estimators, the command and Dask's workers all call `prepare`. Trials and folds
are the same record `on` some of its rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gbdt_gpu.data.encoding.statistics import SURVIVAL
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.targets.domains import require_events
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.ensemble.checkpoints import Checkpoint
from gbdt_gpu.ensemble.trees import Ensemble, Intervals
from gbdt_gpu.ensemble.trial_log import TrialLog
from gbdt_gpu.errors import naming
from gbdt_gpu.metrics import Measure
from gbdt_gpu.objectives import Objective, find_objective, make_objective
from gbdt_gpu.params import Params, given_params, parse_params
from gbdt_gpu.params.columns import for_table
from gbdt_gpu.training.checkpointing import CheckpointStore
from gbdt_gpu.training.classes import for_classes
from gbdt_gpu.training.continuing import with_inherited, with_leaves_for


@dataclass(frozen=True)
class PreparedFit:
    """All that decides a model. The data has the columns, text and classes that it is to have."""

    # With the parameters, of which some may be yet to choose. No fit changes it.
    objective: Objective
    data: TrainingData
    valid: Mapping[str, RawData]
    init_model: Ensemble | None
    classes: tuple[Any, ...] | None
    # What an earlier run of this very fit reached.
    resumed: Checkpoint | None
    # Once trials have chosen parameters.
    trial_log: TrialLog | None = None
    intervals: Intervals | None = None

    @property
    def params(self) -> Params:
        return self.objective.params

    @property
    def has_events(self) -> bool:
        """Whether the labels are times that came with events or bounds."""
        return self.objective.means_of == SURVIVAL and len(self.data.targets.labels) == 2

    def measures(self) -> list[Measure]:
        return self.objective.find_measures(self.params.eval_metric)

    def with_params(self, params: Params) -> "PreparedFit":
        return replace(self, objective=make_objective(params, self.objective.n_outputs))

    def on(self, data: TrainingData, valid: Mapping[str, TrainingData]) -> "PreparedFit":
        """The same fit on some of its rows, or with other validation sets."""
        checked = {}
        for name, rows in valid.items():
            measures = self.measures()
            with naming(f"validation set {name!r}"):
                checked[name] = require_raw(rows, "scoring a model")
                targets = checked[name].all_targets
                if self.has_events:
                    require_events(targets)
                self.objective.check_scorable(targets, measures)
                if data.targets.offsets is not None and targets.offsets is None:
                    raise ValueError("the training rows have a base_margin, so these need one too")
        return replace(self, data=data, valid=checked)


def for_columns_of(data: TrainingData, user_params: Mapping[str, Any]) -> dict[str, Any]:
    """The given parameters, with a list of columns in place of any mask."""
    params = given_params(user_params)
    for name in params.keys() & {"categorical_features", "text_features"}:
        params[name] = for_table(name, params[name], data.n_columns, data.column_names)
    return params


def with_defaults_of(data: TrainingData, params: Mapping[str, Any]) -> dict[str, Any]:
    """With the categorical columns that the data was read with, and by default its objective."""
    params = with_inherited(params, init_model=None)
    if data.categorical_features:
        name = "categorical_features"
        columns = parse_params({name: params.get(name)}).categorical_features or ()
        params[name] = list(dict.fromkeys([*columns, *data.categorical_features]))
    if params.get("objective") is None and data.default_objective:
        params["objective"] = data.default_objective
    return params


def settle_params(
    user_params: Mapping[str, Any], init_model: Ensemble | None, classes: Sequence[Any] | None
) -> Params:
    """The part of `prepare` that needs no rows, which a Dask client does not have."""
    params = with_inherited(user_params, init_model)
    return parse_params(for_classes(params, classes) if classes else params)


def _checked_objective(
    params: Params, data: TrainingData, init_model: Ensemble | None
) -> Objective:
    objective_type = find_objective(params.objective)
    if init_model is None:
        n_outputs = objective_type.count_outputs(params, data.all_targets)
    elif init_model.objective == objective_type.name:
        n_outputs = len(init_model.base_scores)
    else:
        raise ValueError(
            f"init_model has objective {init_model.objective!r}, "
            f"and cannot go on with {objective_type.name!r}"
        )
    objective = make_objective(params, n_outputs)
    objective.check(data.all_targets)
    return objective


def _check_suits(init_model: Ensemble, data: TrainingData) -> None:
    if init_model.has_events:
        require_events(data.all_targets)
    if init_model.has_offsets and data.targets.offsets is None:
        raise ValueError("init_model was trained with a base_margin, so these rows need one")


def prepare(
    user_params: Mapping[str, Any],
    data: TrainingData,
    valid: Mapping[str, TrainingData] | None = None,
    init_model: Ensemble | None = None,
    checkpoint: CheckpointStore | None = None,
) -> PreparedFit:
    user_params = for_columns_of(data, user_params)
    if init_model:
        init_model = init_model.for_offsets(data.targets.offsets)
        classes = init_model.classes or data.classes
    else:
        user_params, classes = with_defaults_of(data, user_params), data.classes
    params = settle_params(user_params, init_model, classes)
    data = data.with_classes(classes)
    valid = {name: rows.with_classes(classes) for name, rows in (valid or {}).items()}
    objective = _checked_objective(params, data, init_model)

    if init_model:
        init_model = with_leaves_for(objective, init_model)

    resumed = None
    if checkpoint:
        resumed = checkpoint.open(params, data, valid, init_model=init_model, classes=classes)
    if init_model:
        _check_suits(init_model, data)
        data = data.with_columns_of(init_model.columns)
    elif resumed:
        data = data.with_columns_of(resumed.ensemble.columns)
    else:
        data = data.for_first_fit(params)
    return PreparedFit(objective, data, {}, init_model, classes, resumed).on(data, valid)
