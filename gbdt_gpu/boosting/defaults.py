"""The sizes of the trials that choose unset parameters, and the final fit's rounds and rate.

search.py has the changes that are tried, and docs/defaults.md the reasons. All rules use whole
numbers, arithmetic and square roots alone, which every machine rounds alike.
"""

import math
from typing import Any, NamedTuple

from gbdt_gpu.boosting.outcomes import Outcome
from gbdt_gpu.params import Params
from gbdt_gpu.params.table import VECTOR_LEAVES

Values = dict[str, Any]

# A table of fewer rows gets no trials, but the values in WITHOUT_TRIALS.
LEAST_ROWS = 200
WITHOUT_TRIALS: Values = {"n_estimators": 100, "max_depth": 3}

# The share of its rows that a trial holds out; and at random, if it also holds out runs of rows.
HELD_SHARE, SHARE_BESIDE_RUNS = 0.2, 0.125
# The trials' most rows * outputs, and most rows * columns, unless that would leave them few rows.
_TRIAL_SCORES, _TRIAL_VALUES, _FEW_ROWS = 100_000, 5_000_000, 10_000
# A small table is divided in several turns, so that about this many held-out rows judge a trial.
_JUDGING_ROWS, _MOST_TURNS = 4_000, 3
# Beyond so many columns, a node's search costs more than its rows do, and no table is small.
WIDE_COLUMNS = 100
# A validation set judges the trials if it has so many rows. Of a larger one, a sample does.
LEAST_VALIDATION_ROWS, MOST_VALIDATION_ROWS = 100, 25_000
# It does not, if this share of its rows are training rows.
TRAINED_SHARE = 0.8
_CALIBRATING_SHARE, _CALIBRATING_ROWS, _MOST_CALIBRATIONS = 0.125, 20_000, 12
_TRIAL_RATE, _TRIAL_ROUNDS, _PATIENCE = 0.2, 150, 20
# A tree with vector leaves learns less than a tree for each output, and costs far less. A trial has
# so many of them, and the final fit's budget of rows * outputs * rounds is so many times as large.
_VECTOR_TRIAL_ROUNDS, _VECTOR_BUDGET_FACTOR = 400, 4
# The trial for an initial model keeps its rate. At _TRIAL_RATE, it has this many rounds.
_ROUNDS_FOR_ADDING = 400

# Arithmetic features are made of so many columns, which a first model splits at so many thresholds.
SCREENED_COLUMNS, LEAST_THRESHOLDS = 12, 6
SCREENING_ROWS, _SCREENING_TREES, MOST_ARITHMETIC = 10_000, 50, 12

# Losses within this share of the lowest are as good. For rows held out in runs, the fit may give
# up the greater share on those held out at random.
_NOISE, _MOST_GIVEN_UP = 0.003, 0.025
# A trial that was still gaining at its end is taken to have needed this many times its rounds.
_UNFINISHED_FACTOR = 1.5
# The final fit has a lower learning rate than the trials. Lower rates overfit later, so its
# rounds * learning rate is this many times that of the best trial; less so, if rows may shift.
_LOWER_RATE_FACTOR, _LOWER_RATE_FACTOR_IF_SHIFTING = 1.4, 1.2
# Each of two averaged fits has half the rounds, and symmetric trees learn a little more slowly.
_AVERAGED_FACTOR = 2.3
_MOST_ROUNDS, _MOST_DEEP_ROUNDS, _MOST_ROUNDS_AT_GIVEN_RATE = 1_000, 400, 10_000
# Where rounds are costly they are fewer, to keep these two within budgets, but at least so many:
# rows * outputs * rounds, and columns * outputs * rounds.
_ROW_BUDGET, _COLUMN_BUDGET, _ROUNDS_WHEN_COSTLY = 1_000_000_000, 150_000, 300
HIGHEST_RATE = 0.3
# Early stopping ends a fit where it should, so the fit is allowed this many times what it needs.
EARLY_STOPPING_FACTOR = 3


class Shape(NamedTuple):
    """All that the rules know of a table and a task."""

    n_rows: int
    n_columns: int
    n_outputs: int
    # Whether the outputs are the classes of one label.
    has_classes: bool
    # The weight of a typical row, in the unit of the hessians.
    mean_weight: float
    n_dates: int
    # The number of categories in each categorical column.
    categories: tuple[int, ...]
    # Whether a column is free text, whose words make many features.
    has_text: bool = False
    # The last two are known once the trials' rows are drawn. This is how many a trial trains on.
    n_trained: int = 0
    # Whether new rows may be unlike the known ones: these lie in order, or have groups or times.
    may_shift: bool = False


def trial_rows(shape: Shape) -> int:
    """How many rows the trials use, including those that they hold out."""
    affordable = min(_TRIAL_SCORES // shape.n_outputs, _TRIAL_VALUES // shape.n_columns)
    return min(shape.n_rows, max(affordable, _FEW_ROWS))


def n_turns(shape: Shape) -> int:
    """How many times the rows are divided into a training part and a held-out part."""
    if shape.n_outputs > 1 or shape.n_columns > WIDE_COLUMNS:
        return 1
    return max(1, min(round(_JUDGING_ROWS / (HELD_SHARE * trial_rows(shape))), _MOST_TURNS))


def noisiness(shape: Shape) -> float:
    """A factor on the noise in a trial's loss, which is above 1 if few rows judge it."""
    return math.sqrt(max(1, _JUDGING_ROWS / (HELD_SHARE * trial_rows(shape) * n_turns(shape))))


def has_vector_leaves(params: Params, shape: Shape, chosen: Values) -> bool:
    strategy = chosen.get("multi_strategy", params.multi_strategy)
    return bool(strategy == VECTOR_LEAVES and shape.n_outputs > 1)


def _trial_rate(params: Params, shape: Shape) -> float:
    rate = _TRIAL_RATE * (1 + shape.has_classes)  # softmax's hessian halves each step
    return rate if "learning_rate" in params.unset else max(rate, params.learning_rate)


def trial_settings(params: Params, shape: Shape, chosen: Values) -> Values:
    """The parameters that every trial has, whatever the user has set."""
    n_rounds = _VECTOR_TRIAL_ROUNDS if has_vector_leaves(params, shape, chosen) else _TRIAL_ROUNDS
    rate = _trial_rate(params, shape)
    return {"n_estimators": n_rounds, "learning_rate": rate, "averaged_with": None}


def screening_settings(shape: Shape) -> Values:
    """Those of the short fit that has every candidate for an arithmetic feature."""
    trees: Values = {
        "grow_policy": "depthwise",
        "max_depth": 5,
        "max_leaves": 0,
        "averaged_with": None,
    }
    shares = {"colsample_bytree": 0.3, "colsample_bylevel": 1.0, "colsample_bynode": 1.0}
    n_rounds, rate = max(3, _SCREENING_TREES // shape.n_outputs), 0.3 * (1 + shape.has_classes)
    trees["multi_strategy"] = "one_output_per_tree"
    return trees | shares | {"n_estimators": n_rounds, "learning_rate": rate, "max_cat_pairs": 0}


def ends_trial(outcome: Outcome, rival: Outcome | None) -> bool:
    """Once no judge gains, or it lags a `rival` that has simpler trees or fewer features."""
    if outcome.n_rounds - max(outcome.best_rounds) >= _PATIENCE:
        return True
    if rival and outcome.n_rounds >= max(_PATIENCE, max(rival.best_rounds) // 3):
        return sum(outcome.gains_over(rival, outcome.n_rounds)) < 0
    return False


def rounds_needed(outcome: Outcome) -> float:
    """At the trial's rate. Too few cost more than too many; two judges get a compromise."""
    if len(outcome.best_rounds) > 1:
        at_random, in_runs = outcome.best_rounds
        return max(math.sqrt(at_random * in_runs), outcome.rounds_within(_MOST_GIVEN_UP)[0])
    is_unfinished = outcome.n_rounds - outcome.best_rounds[0] < _PATIENCE
    return outcome.rounds_within(_NOISE)[-1] * (_UNFINISHED_FACTOR if is_unfinished else 1)


def _more_rows_factor(shape: Shape) -> float:
    """The final fit has more rows than a trial, and so overfits later."""
    return math.sqrt(shape.n_rows / shape.n_trained)


def rounds_times_rate(params: Params, shape: Shape, outcome: Outcome) -> float:
    """How far a fit on all rows would go at the trials' rate."""
    return rounds_needed(outcome) * _trial_rate(params, shape) * _more_rows_factor(shape)


def _most_rounds(shape: Shape, is_deep: bool, has_vectors: bool) -> int:
    if has_vectors:
        affordable = _VECTOR_BUDGET_FACTOR * _ROW_BUDGET // (shape.n_rows * shape.n_outputs)
        return min(_MOST_ROUNDS, max(affordable, 2 * _ROUNDS_WHEN_COSTLY))
    affordable = min(_ROW_BUDGET // shape.n_rows, _COLUMN_BUDGET // shape.n_columns)
    most = _MOST_DEEP_ROUNDS if is_deep and shape.n_rows <= _TRIAL_SCORES else _MOST_ROUNDS
    return min(most, max(affordable // shape.n_outputs, _ROUNDS_WHEN_COSTLY))


def rounds_and_rate(params: Params, shape: Shape, outcome: Outcome, chosen: Values) -> Values:
    """The final fit's, whose product follows from the best trial's."""
    product = rounds_times_rate(params, shape, outcome)
    product *= _LOWER_RATE_FACTOR_IF_SHIFTING if shape.may_shift else _LOWER_RATE_FACTOR
    has_vectors = has_vector_leaves(params, shape, chosen)
    wanted = (170 if shape.n_outputs == 1 else 70 if has_vectors else 50) * math.sqrt(product)
    if chosen.get("averaged_with", params.averaged_with):
        product *= _AVERAGED_FACTOR
    if "learning_rate" in params.unset:
        is_deep = chosen.get("max_depth", 0) > params.max_depth
        n_rounds = math.ceil(min(wanted, _most_rounds(shape, is_deep, has_vectors)))
        rate = min(float(f"{product / n_rounds:.2g}"), HIGHEST_RATE)
    else:
        rate = params.learning_rate
        n_rounds = math.ceil(min(product / rate, _MOST_ROUNDS_AT_GIVEN_RATE))
    if params.early_stopping_rounds:
        n_rounds *= EARLY_STOPPING_FACTOR
    return {"n_estimators": n_rounds, "learning_rate": rate}


def rounds_to_add(params: Params, shape: Shape, best_in_trial: int) -> int:
    """How many rounds to add to an initial model, whose other parameters stay as they are."""
    n_rounds = round(best_in_trial * _more_rows_factor(shape))
    if params.early_stopping_rounds:
        return max(n_rounds * EARLY_STOPPING_FACTOR, params.n_estimators)
    return n_rounds


def settings_for_adding(params: Params) -> Values:
    """The parameters of the trial for `rounds_to_add`. It is more patient at a lower rate."""
    slowness = _TRIAL_RATE * params.n_fits / params.learning_rate
    slowness = min(max(slowness, 1), _MOST_ROUNDS / _ROUNDS_FOR_ADDING)
    return {
        "n_estimators": round(_ROUNDS_FOR_ADDING * slowness),
        "early_stopping_rounds": round(_PATIENCE * slowness),
    }


def calibration_plan(n_rows: int) -> tuple[float, int]:
    """To choose quantile_shift: the share of the rows to hold out, and how many times."""
    share = min(_CALIBRATING_SHARE, _CALIBRATING_ROWS / n_rows)
    return share, min(math.ceil(_JUDGING_ROWS / (share * n_rows)), _MOST_CALIBRATIONS)
