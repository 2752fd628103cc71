"""The rules by which trials choose unset parameters. docs/defaults.md gives their reasons.

They use whole numbers, arithmetic and square roots alone, which every machine rounds alike.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from gbdt_gpu.ensemble.trial_log import Trial
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.params import Params

Values = dict[str, Any]

# A table of fewer rows gets no trials, but the values in WITHOUT_TRIALS.
LEAST_ROWS = 200
WITHOUT_TRIALS: Values = {"n_estimators": 100, "max_depth": 3}

# The share of its rows that a trial holds out, and the most rows that it uses in all.
HELD_SHARE = 0.2
_TRIAL_ROWS = 200_000
# A small table is divided several times, so that about this many held-out rows judge a trial.
_JUDGING_ROWS, _MOST_DIVISIONS = 4_000, 3
# A validation set judges the trials if it has so many rows. Of a larger one, a sample does.
LEAST_VALIDATION_ROWS, MOST_VALIDATION_ROWS = 100, 50_000
# It does not, if this share of its rows are training rows.
TRAINED_SHARE = 0.8
_CALIBRATING_SHARE, _CALIBRATING_ROWS, _MOST_CALIBRATIONS = 0.125, 20_000, 12
_TRIAL_RATE, _TRIAL_ROUNDS, _PATIENCE = 0.15, 400, 20

# A change is kept if it takes this share off the loss. It needs the clear gain if the model could
# no longer be exported with it, or if the trials' high learning rate flatters it.
_SLIGHT_GAIN, _CLEAR_GAIN = 0.003, 0.01
# Limits on the pairs of categorical columns, and on the values of all their statistics.
_MOST_PAIRS, _MOST_PAIR_VALUES = 36, 20_000_000
_RAISED_MAX_CAT_TO_SETS = 1_000
# With fewer rows, the trials are too noisy to tell one shape of tree from another.
SHAPING_ROWS = 2_000
# Deep trees need this many rows for each output.
_DEEP_ROWS = 1_000
# Symmetric trees get a trial only up to so many rows, and rows * outputs, to bound its time.
_SYMMETRIC_ROWS, _SYMMETRIC_SCORES = 50_000, 150_000
_COLUMN_SHARES = "colsample_bytree", "colsample_bylevel", "colsample_bynode"

# The final fit has a lower learning rate than the trials. Lower rates overfit later, so its
# rounds * learning rate is this many times that of the best trial.
_LOWER_RATE_FACTOR = 1.3
_MOST_ROUNDS, _MOST_ROUNDS_AT_GIVEN_RATE = 1_000, 10_000
# A large table gets fewer rounds, to keep rows * outputs * rounds within a budget.
_WORK_BUDGET, _ROUNDS_WHEN_HUGE = 3_000_000_000, 300
HIGHEST_RATE = 0.3
# Early stopping ends a fit where it should, so the fit is allowed this many times what it needs.
EARLY_STOPPING_FACTOR = 3


class Shape(NamedTuple):
    """All that the rules know of a table and a task."""

    n_rows: int
    n_outputs: int
    # Whether the outputs are the classes of one label.
    has_classes: bool
    # The weight of a typical row, in the unit of the hessians.
    mean_weight: float
    n_dates: int
    # The number of categories in each categorical column.
    categories: tuple[int, ...]
    # The share of its rows that a trial holds out: none, if a validation set judges it.
    held_share: float = HELD_SHARE


class Outcome(NamedTuple):
    """A trial's lowest loss on the held-out rows, and the rounds that it took."""

    loss: float
    n_rounds: int


class _Change(NamedTuple):
    """Parameters to try, and the share of the loss that they must save to be kept."""

    values: Values
    margin: float


def trial_rows(shape: Shape) -> int:
    """How many rows the trials use, including those that they hold out."""
    return min(shape.n_rows, _TRIAL_ROWS // min(shape.n_outputs, 10))


def n_divisions(shape: Shape) -> int:
    """How many times the rows are divided into a training part and a held-out part."""
    wanted = round(_JUDGING_ROWS / (HELD_SHARE * trial_rows(shape)))
    return max(1, min(wanted, _MOST_DIVISIONS // shape.n_outputs))


def trial_settings(params: Params, shape: Shape) -> Values:
    """The parameters that every trial has, whatever the user has set."""
    rate = _TRIAL_RATE * (1 + shape.has_classes)  # softmax's hessian halves each step
    if "learning_rate" not in params.unset:
        rate = max(rate, params.learning_rate)
    return {
        "n_estimators": _TRIAL_ROUNDS,
        "learning_rate": rate,
        "early_stopping_rounds": _PATIENCE,
    }


def _column_share(params: Params, policy: str, share: float) -> Values:
    if not params.unset.issuperset(_COLUMN_SHARES):
        return {}
    if POLICIES[policy].shares_splits:
        return {"colsample_bylevel": share, "colsample_bynode": 1.0}
    return {"colsample_bylevel": 1.0, "colsample_bynode": share}


def _first_trial(params: Params, shape: Shape) -> Values:
    weight = shape.mean_weight
    values = {"subsample": 0.8, "reg_lambda": weight, "min_child_weight": weight / 100}
    if shape.n_rows < SHAPING_ROWS:
        values["max_depth"] = 4
    return values | _column_share(params, params.grow_policy, 0.5)


def _column_steps(params: Params, shape: Shape) -> Iterator[list[_Change]]:
    """Changes to how dates and categorical columns are encoded."""
    if shape.n_dates and not params.monotone_constraints:
        yield [_Change({"calendar_parts": True}, _CLEAR_GAIN)]
    large_counts = [count for count in shape.categories if count > params.max_cat_to_sets]
    if len(large_counts) > 1 and not params.interaction_constraints:
        count = min(_MOST_PAIRS, _MOST_PAIR_VALUES // (shape.n_rows * (shape.n_outputs + 1)))
        yield [_Change({"max_cat_pairs": count}, _CLEAR_GAIN)] if count > 1 else []
    if large_counts and min(large_counts) <= _RAISED_MAX_CAT_TO_SETS:
        yield [_Change({"max_cat_to_sets": _RAISED_MAX_CAT_TO_SETS}, _CLEAR_GAIN)]


def _tree_steps(params: Params, shape: Shape, best: Values) -> Iterator[list[_Change]]:
    """Changes to the trees' shape and sampling. The caller updates `best` between steps."""
    if shape.n_rows < SHAPING_ROWS:
        return
    weight = shape.mean_weight
    if "max_depth" in params.unset:
        deep = {"max_depth": 10, "reg_lambda": 10 * weight if shape.n_outputs == 1 else weight}
        fills_deep = shape.n_outputs == 1 or trial_rows(shape) >= _DEEP_ROWS * shape.n_outputs
        yield [_Change(deep, _SLIGHT_GAIN)] * fills_deep + [_Change({"max_depth": 4}, 0)]
    yield [_Change(_column_share(params, params.grow_policy, 1.0), _SLIGHT_GAIN)]
    yield [_Change({"subsample": 1.0}, _CLEAR_GAIN)]
    if best.get("max_depth") == 4:
        yield [_Change({"max_depth": 3}, _SLIGHT_GAIN)]
    is_free = params.unset >= {"grow_policy", "max_depth", "max_leaves", "colsample_bynode"}
    if is_free and shape.n_rows <= min(_SYMMETRIC_ROWS, _SYMMETRIC_SCORES // shape.n_outputs):
        shares = _column_share(params, "symmetric", 1.0)
        tree = {"grow_policy": "symmetric", "max_depth": 6, "reg_lambda": 3 * weight}
        yield [_Change(tree | shares, _SLIGHT_GAIN)]


def _only_unset(values: Mapping[str, Any], params: Params) -> Values:
    return {name: value for name, value in values.items() if name in params.unset}


def _row_ratio(shape: Shape) -> float:
    """How many times more rows the final fit trains on than a trial does."""
    return shape.n_rows / ((1 - shape.held_share) * trial_rows(shape))


def _rounds_and_rate(params: Params, shape: Shape, outcome: Outcome) -> Values:
    """The final fit's rounds and learning rate, whose product follows from the best trial's."""
    rounds_times_rate = outcome.n_rounds * trial_settings(params, shape)["learning_rate"]
    rounds_times_rate *= _LOWER_RATE_FACTOR * math.sqrt(_row_ratio(shape))
    if "learning_rate" in params.unset:
        affordable = max(_WORK_BUDGET // (shape.n_rows * shape.n_outputs), _ROUNDS_WHEN_HUGE)
        wanted = (150 if shape.n_outputs == 1 else 60) * math.sqrt(rounds_times_rate)
        n_rounds = math.ceil(min(wanted, _MOST_ROUNDS, affordable))
        rate = min(float(f"{rounds_times_rate / n_rounds:.2g}"), HIGHEST_RATE)
    else:
        rate = params.learning_rate
        n_rounds = math.ceil(min(rounds_times_rate / rate, _MOST_ROUNDS_AT_GIVEN_RATE))
    if params.early_stopping_rounds:
        n_rounds *= EARLY_STOPPING_FACTOR
    return {"n_estimators": n_rounds, "learning_rate": rate}


def search(
    params: Params, shape: Shape, trial: Callable[[Values], Outcome]
) -> tuple[Values, list[Trial]]:
    """Values for some of the unset parameters, found by one change at a time; and those trials,
    whose scores are losses.
    """
    best = _only_unset(_first_trial(params, shape), params)
    outcome = trial(best)
    tried = [Trial(dict(best), outcome.loss, outcome.n_rounds, math.isfinite(outcome.loss))]
    if not math.isfinite(outcome.loss):
        return _only_unset(WITHOUT_TRIALS, params), tried
    # A step is a list of alternative changes. The first that gains enough is kept.
    for changes in chain(_column_steps(params, shape), _tree_steps(params, shape, best)):
        for values, margin in changes:
            if changed := _only_unset(values, params):
                new_outcome = trial(best | changed)
                gains = new_outcome.loss < outcome.loss - margin * abs(outcome.loss)
                tried.append(Trial(changed, new_outcome.loss, new_outcome.n_rounds, gains))
                if gains:
                    best |= changed
                    outcome = new_outcome
                    break
    return best | _only_unset(_rounds_and_rate(params, shape, outcome), params), tried


def rounds_to_add(params: Params, shape: Shape, best_in_trial: int) -> int:
    """How many rounds to add to an initial model, whose other parameters stay as they are."""
    n_rounds = round(best_in_trial * math.sqrt(_row_ratio(shape)))
    if params.early_stopping_rounds:
        return max(n_rounds * EARLY_STOPPING_FACTOR, params.n_estimators)
    return n_rounds


def settings_for_adding(params: Params) -> Values:
    """The parameters of the trial for `rounds_to_add`. It is more patient at a lower rate."""
    slowness = min(max(_TRIAL_RATE / params.learning_rate, 1), _MOST_ROUNDS / _TRIAL_ROUNDS)
    return {
        "n_estimators": round(_TRIAL_ROUNDS * slowness),
        "early_stopping_rounds": round(_PATIENCE * slowness),
    }


def calibration_plan(n_rows: int) -> tuple[float, int]:
    """To choose quantile_shift: the share of the rows to hold out, and how many times."""
    share = min(_CALIBRATING_SHARE, _CALIBRATING_ROWS / n_rows)
    return share, min(math.ceil(_JUDGING_ROWS / (share * n_rows)), _MOST_CALIBRATIONS)
