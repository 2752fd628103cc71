"""The rules by which unset parameters are chosen. docs/defaults.md gives their reasons.

They use whole numbers, arithmetic and square roots alone, which every machine rounds alike.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any, NamedTuple

from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.params import Params

Values = dict[str, Any]

# With fewer rows, nothing is held out or sampled, and the number of rows has no say.
LEAST_ROWS = 200
WITHOUT_TRIALS: Values = {"n_estimators": 100, "max_depth": 3}

HELD_SHARE = 0.2
_TRIAL_ROWS = 200_000
# A smaller table is divided in several ways, so that about this many rows judge a trial.
_JUDGING_ROWS, _MOST_DIVISIONS = 4_000, 3
_CALIBRATING_SHARE, _CALIBRATING_ROWS, _MOST_CALIBRATIONS = 0.125, 20_000, 12
_TRIAL_RATE, _TRIAL_ROUNDS, _PATIENCE = 0.15, 400, 20

# A change must take this share off the loss; and more, if it costs an export, or if the trials'
# large steps flatter it.
_SLIGHT, _CLEAR = 0.003, 0.01
_MOST_PAIRS, _PAIR_CELLS = 36, 20_000_000
_MORE_SETS = 1_000
# With fewer rows, the trials are too noisy to tell one shape of tree from another.
_SHAPING_ROWS = 2_000
_DEEP_ROWS = 1_000
_SYMMETRIC_ROWS, _SYMMETRIC_SCORES = 50_000, 150_000
_COLUMN_SHARES = "colsample_bytree", "colsample_bylevel", "colsample_bynode"

# Small steps go on gaining for longer than a trial's large ones.
_FURTHER = 1.3
_MOST_ROUNDS, _ROW_ROUNDS, _ROUNDS_WHEN_HUGE = 1_000, 3_000_000_000, 300
_FASTEST_RATE, _MOST_ROUNDS_AT_GIVEN_RATE, _ROOM_TO_STOP = 0.3, 10_000, 3


class Shape(NamedTuple):
    """All that the rules know of a table and a task."""

    n_rows: int
    n_outputs: int
    # Whether the outputs are the classes of one label.
    has_classes: bool
    # That of a typical row, in the unit of the hessians.
    mean_weight: float
    n_dates: int
    # The number of levels in each categorical column.
    categories: tuple[int, ...]


class Outcome(NamedTuple):
    """A trial's lowest loss on the held-out rows, and the rounds that it took."""

    loss: float
    n_rounds: int


class _Change(NamedTuple):
    values: Values
    margin: float


def trial_rows(shape: Shape) -> int:
    """How many of the rows the trials use, with those that they hold out."""
    return min(shape.n_rows, _TRIAL_ROWS // min(shape.n_outputs, 10))


def n_divisions(shape: Shape) -> int:
    wanted = round(_JUDGING_ROWS / (HELD_SHARE * trial_rows(shape)))
    return max(1, min(wanted, _MOST_DIVISIONS // shape.n_outputs))


def trial_settings(params: Params, shape: Shape) -> Values:
    """What trials take, whatever the user has set."""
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
    per_level = POLICIES[policy].shares_splits
    return dict(zip(_COLUMN_SHARES[1:], (share, 1.0) if per_level else (1.0, share), strict=True))


def _start(params: Params, shape: Shape) -> Values:
    weight = shape.mean_weight
    values = {"subsample": 0.8, "reg_lambda": weight, "min_child_weight": weight / 100}
    if shape.n_rows < _SHAPING_ROWS:
        values["max_depth"] = 4
    return values | _column_share(params, params.grow_policy, 0.5)


def _column_steps(params: Params, shape: Shape) -> Iterator[list[_Change]]:
    if shape.n_dates and not params.monotone_constraints:
        yield [_Change({"calendar_parts": True}, _CLEAR)]
    many = [count for count in shape.categories if count > params.max_cat_to_sets]
    if len(many) > 1 and not params.interaction_constraints:
        count = min(_MOST_PAIRS, _PAIR_CELLS // (shape.n_rows * (shape.n_outputs + 1)))
        yield [_Change({"max_cat_pairs": count}, _CLEAR)] if count > 1 else []
    if many and min(many) <= _MORE_SETS:
        yield [_Change({"max_cat_to_sets": _MORE_SETS}, _CLEAR)]


def _tree_steps(params: Params, shape: Shape, best: Values) -> Iterator[list[_Change]]:
    """`best` is kept up to date meanwhile."""
    if shape.n_rows < _SHAPING_ROWS:
        return
    weight = shape.mean_weight
    if "max_depth" in params.unset:
        deep = {"max_depth": 10, "reg_lambda": 10 * weight if shape.n_outputs == 1 else weight}
        fills_deep = shape.n_outputs == 1 or trial_rows(shape) >= _DEEP_ROWS * shape.n_outputs
        yield [_Change(deep, _SLIGHT)] * fills_deep + [_Change({"max_depth": 4}, 0)]
    yield [_Change(_column_share(params, params.grow_policy, 1.0), _SLIGHT)]
    yield [_Change({"subsample": 1.0}, _CLEAR)]
    if best.get("max_depth") == 4:
        yield [_Change({"max_depth": 3}, _SLIGHT)]
    is_free = params.unset >= {"grow_policy", "max_depth", "max_leaves", "colsample_bynode"}
    if is_free and shape.n_rows <= min(_SYMMETRIC_ROWS, _SYMMETRIC_SCORES // shape.n_outputs):
        shares = _column_share(params, "symmetric", 1.0)
        tree = {"grow_policy": "symmetric", "max_depth": 6, "reg_lambda": 3 * weight}
        yield [_Change(tree | shares, _SLIGHT)]


def _unset(values: Mapping[str, Any], params: Params) -> Values:
    return {name: value for name, value in values.items() if name in params.unset}


def _more_rows(shape: Shape) -> float:
    """The final fit's rows, over those that a trial trains on."""
    return shape.n_rows / ((1 - HELD_SHARE) * trial_rows(shape))


def _rounds_and_rate(params: Params, shape: Shape, outcome: Outcome) -> Values:
    """A model goes as far, in rounds times rate, as its trial did; and further with more rows."""
    way = outcome.n_rounds * trial_settings(params, shape)["learning_rate"]
    way *= _FURTHER * math.sqrt(_more_rows(shape))
    if "learning_rate" in params.unset:
        affordable = max(_ROW_ROUNDS // (shape.n_rows * shape.n_outputs), _ROUNDS_WHEN_HUGE)
        wanted = (150 if shape.n_outputs == 1 else 60) * math.sqrt(way)
        count = math.ceil(min(wanted, _MOST_ROUNDS, affordable))
        rate = min(float(f"{way / count:.2g}"), _FASTEST_RATE)
    else:
        rate = params.learning_rate
        count = math.ceil(min(way / rate, _MOST_ROUNDS_AT_GIVEN_RATE))
    room = _ROOM_TO_STOP if params.early_stopping_rounds else 1
    return {"n_estimators": count * room, "learning_rate": rate}


def search(params: Params, shape: Shape, trial: Callable[[Values], Outcome]) -> Values:
    """Values for some of the unset parameters, found by one change at a time."""
    best = _unset(_start(params, shape), params)
    outcome = trial(best)
    if not math.isfinite(outcome.loss):
        return _unset(WITHOUT_TRIALS, params)
    # Each step's changes are tried until one pays.
    for changes in chain(_column_steps(params, shape), _tree_steps(params, shape, best)):
        for values, margin in changes:
            if own := _unset(values, params):
                other = trial(best | own)
                if other.loss < outcome.loss - margin * abs(outcome.loss):
                    best |= own
                    outcome = other
                    break
    return best | _unset(_rounds_and_rate(params, shape, outcome), params)


def rounds_to_add(params: Params, shape: Shape, best_in_trial: int) -> int:
    """For an initial model, whose other parameters stay."""
    count = round(best_in_trial * math.sqrt(_more_rows(shape)))
    return (
        max(count * _ROOM_TO_STOP, params.n_estimators) if params.early_stopping_rounds else count
    )


def settings_for_adding(params: Params) -> Values:
    """Those of the trial for `rounds_to_add`. It waits longer for a gain from smaller steps."""
    slowness = min(max(_TRIAL_RATE / params.learning_rate, 1), _MOST_ROUNDS / _TRIAL_ROUNDS)
    return {
        "n_estimators": round(_TRIAL_ROUNDS * slowness),
        "early_stopping_rounds": round(_PATIENCE * slowness),
    }


def calibration_plan(n_rows: int) -> tuple[float, int]:
    """For the shifts of quantiles: the share of the rows to hold out, and in how many ways."""
    share = min(_CALIBRATING_SHARE, _CALIBRATING_ROWS / n_rows)
    return share, min(math.ceil(_JUDGING_ROWS / (share * n_rows)), _MOST_CALIBRATIONS)
