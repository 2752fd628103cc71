"""Choose unset parameters by one change at a time. docs/defaults.md gives the reasons."""

import math
from collections.abc import Mapping
from typing import Any, Protocol

from gbdt_gpu.boosting import defaults
from gbdt_gpu.boosting.defaults import Shape, Values
from gbdt_gpu.boosting.outcomes import Outcome
from gbdt_gpu.ensemble.trial_log import Trial
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import Column
from gbdt_gpu.params.parsing import bar_to_vector_leaves
from gbdt_gpu.params.table import VECTOR_LEAVES

# A change is kept if it takes this share off the loss. It needs the clear gain if the model could
# no longer be exported with it, or if it lets trees remember rows that may shift.
_SLIGHT_GAIN, _CLEAR_GAIN = 0.003, 0.012
# A few runs of rows are a noisy judge, so they may lose this share, if the random rows gain more.
_NOISE_OF_RUNS = 0.04
# Limits on the pairs of categorical columns, and on the values of all their statistics.
_MOST_PAIRS, _MOST_PAIR_VALUES = 36, 20_000_000
_RAISED_MAX_CAT_TO_SETS = 1_000
# Outputs share the few arithmetic features, which then help none of them much.
_ARITHMETIC_OUTPUTS = 10
# With fewer rows, trials are too noisy to judge arithmetic features or the trees' shape. A wide
# table has one turn in place of three, and so needs three times as many.
SHAPING_ROWS = 2_000
# Deep trees need this many rows for each output.
_DEEP_ROWS = 1_000
# The rounds * learning rate from which deep trees are tried, and up to which shallow ones are.
_PRODUCT_FOR_DEEP, _PRODUCT_FOR_SHALLOW = 5, 15
_SMALL_LEAF, _LARGE_LEAF = 3, 20
# A fit is averaged with a symmetric one up to so many rows * outputs, unless depth gained so much.
_AVERAGED_SCORES, _GAIN_BY_DEPTH = 100_000, 0.03
# Vector leaves are tried from so many outputs on. Since they are quicker, they may lose this share.
_VECTOR_OUTPUTS, _PRICE_OF_SPEED = 10, 0.01
_COLUMN_SHARES = "colsample_bytree", "colsample_bylevel", "colsample_bynode"


class Runner(Protocol):
    """What the search asks of training/trials.py."""

    shape: Shape

    def run(self, values: Values, rival: Outcome | None) -> Outcome: ...

    def propose_arithmetic(self, values: Values) -> list[list[Column]]: ...


class _Search:
    """`best` has the values that are chosen so far, and `outcome` their trial."""

    def __init__(self, params: Params, runner: Runner) -> None:
        self._params, self._runner, self._shape = params, runner, runner.shape
        self._is_wide = self._shape.n_columns > defaults.WIDE_COLUMNS or self._shape.has_text
        self._has_rows_enough = self._shape.n_rows >= SHAPING_ROWS * (
            3 if self._shape.n_columns > defaults.WIDE_COLUMNS else 1
        )
        self.best = self.only_unset(self._first_values())
        self.outcome = runner.run(self.best, rival=None)
        self.tried = [_logged(dict(self.best), self.outcome, is_kept=True)]
        self._gain_by_depth = 0.0

    def only_unset(self, values: Mapping[str, Any]) -> Values:
        return {name: value for name, value in values.items() if name in self._params.unset}

    def _column_share(self, share: float) -> Values:
        if not self._params.unset.issuperset(_COLUMN_SHARES):
            return {}
        shares_splits = POLICIES[self._params.grow_policy].shares_splits
        return {"colsample_bylevel" if shares_splits else "colsample_bynode": share}

    def _leaves_of(self, n_rows: int) -> Values:
        """Or of fewer rows, so that each output could still have 40 leaves."""
        shape = self._shape
        return {"min_child_samples": max(1, min(n_rows, shape.n_rows // (40 * shape.n_outputs)))}

    def _first_values(self) -> Values:
        """Where rows may shift, a node must see every column, or it would split on a stand-in."""
        shape, weight = self._shape, self._shape.mean_weight
        values = {"subsample": 0.8, "reg_lambda": weight, "min_child_weight": weight / 100}
        values |= self._leaves_of(_SMALL_LEAF)
        if not self._has_rows_enough and (self._is_wide or not shape.may_shift):
            values["max_depth"] = 4
        share = 0.4 if shape.has_classes else 1.0 if shape.may_shift else 0.6
        return values | self._column_share(1.0 if self._has_vector_leaves(values) else share)

    def _has_vector_leaves(self, values: Values) -> bool:
        return defaults.has_vector_leaves(self._params, self._shape, values)

    def _try(self, values: Values, margin: float, is_richer: bool = True) -> float:
        """The share of the loss that the change has saved, or 0 if it is not kept.

        A change that `is_richer` should gain from the first rounds on, and is dropped if not.
        """
        if not (change := self.only_unset(values)):
            return 0.0
        outcome = self._runner.run(self.best | change, rival=self.outcome if is_richer else None)
        gains = outcome.gains_over(self.outcome)
        gain = sum(gains) / len(gains)
        loses = gains[0] <= min(margin, -_SLIGHT_GAIN) or gains[-1] <= -_NOISE_OF_RUNS
        is_kept = gain > margin and not loses
        self.tried.append(_logged(change, outcome, is_kept))
        if is_kept:
            self.best, self.outcome = self.best | change, outcome
        return gain if is_kept else 0.0

    def try_vector_leaves(self) -> None:
        """They pay if the outputs depend on the features in like ways, and can lose much if not."""
        params = self._params
        is_allowed = "multi_strategy" in params.unset and not bar_to_vector_leaves(params)
        if is_allowed and self._shape.n_outputs >= _VECTOR_OUTPUTS:
            change = {"multi_strategy": VECTOR_LEAVES} | self._column_share(1.0)
            self._try(change, -_PRICE_OF_SPEED, is_richer=False)

    def try_features(self) -> None:
        params, shape = self._params, self._shape
        if shape.n_dates and not params.monotone_constraints:
            self._try({"calendar_parts": True}, _CLEAR_GAIN)
        large_counts = [count for count in shape.categories if count > params.max_cat_to_sets]
        n_pairs = min(_MOST_PAIRS, _MOST_PAIR_VALUES // (shape.n_rows * (shape.n_outputs + 1)))
        if len(large_counts) > 1 and n_pairs > 1 and not params.interaction_constraints:
            self._try({"max_cat_pairs": n_pairs}, _CLEAR_GAIN)
        if large_counts and min(large_counts) <= _RAISED_MAX_CAT_TO_SETS:
            self._try({"max_cat_to_sets": _RAISED_MAX_CAT_TO_SETS}, _CLEAR_GAIN)
        is_allowed = "arithmetic_features" in params.unset and not params.interaction_constraints
        could_pay = self._has_rows_enough and shape.n_outputs <= _ARITHMETIC_OUTPUTS
        if is_allowed and could_pay and (features := self._runner.propose_arithmetic(self.best)):
            self._try({"arithmetic_features": features}, _CLEAR_GAIN * defaults.noisiness(shape))

    def _try_depths(self, product: float) -> None:
        shape, weight = self._shape, self._shape.mean_weight
        n_trees = 1 if self._has_vector_leaves(self.best) else shape.n_outputs
        fills_deep = shape.n_rows >= _DEEP_ROWS * n_trees
        if product >= _PRODUCT_FOR_DEEP and fills_deep:
            deep = {"max_depth": 10, "reg_lambda": 10 * weight if shape.n_outputs == 1 else weight}
            margin = _CLEAR_GAIN * defaults.noisiness(shape) if shape.may_shift else _SLIGHT_GAIN
            self._gain_by_depth = self._try(deep, margin)
        if product < _PRODUCT_FOR_SHALLOW and not self._gain_by_depth:
            self._try({"max_depth": 4}, _SLIGHT_GAIN if shape.may_shift else 0, is_richer=False)

    def try_trees(self) -> None:
        """The further a trial could go before it overfitted, the richer its trees may be."""
        params, shape = self._params, self._shape
        product = defaults.rounds_times_rate(params, shape, self.outcome) / (1 + shape.has_classes)
        if self._has_rows_enough and "max_depth" in params.unset:
            self._try_depths(product)
        sees_all = shape.may_shift or self._has_vector_leaves(self.best)
        if not (self._gain_by_depth or sees_all or shape.has_classes or self._is_wide):
            self._try(self._column_share(1.0), _SLIGHT_GAIN)

    def try_large_leaves(self) -> None:
        """They remember less, but would merge a rare group with others. So they must earn it."""
        if self._shape.may_shift and self._leaves_of(_LARGE_LEAF) != self._leaves_of(_SMALL_LEAF):
            self._try(self._leaves_of(_LARGE_LEAF), _SLIGHT_GAIN, is_richer=False)

    def choose_second_fit(self) -> None:
        """It gets no trial, since it pays on most tables by less than a trial could tell."""
        shape = self._shape
        is_free = self._params.unset >= {"grow_policy", "max_depth", "max_leaves", *_COLUMN_SHARES}
        is_small = shape.n_rows * shape.n_outputs <= _AVERAGED_SCORES and not self._is_wide
        # Symmetric trees are not deep, and split only one category from the rest.
        would_lag = self._gain_by_depth > _GAIN_BY_DEPTH or "max_cat_to_sets" in self.best
        if is_free and is_small and not would_lag:
            depth = min(max(self.best.get("max_depth", 6) + 1, 6), 8)
            second: Values = {"grow_policy": "symmetric", "max_depth": depth}
            second |= {"max_leaves": 0, "colsample_bynode": 1.0}  # whatever the first fit has
            second |= self.only_unset({"reg_lambda": 3 * shape.mean_weight, "min_child_samples": 1})
            self.best |= self.only_unset({"averaged_with": second})


def _logged(change: Values, outcome: Outcome, is_kept: bool) -> Trial:
    return Trial(change, outcome.lowest(), outcome.best_rounds[0], is_kept)


def search(params: Params, runner: Runner) -> tuple[Values, list[Trial]]:
    """Values for some of the unset parameters; and the trials, whose scores are losses."""
    state = _Search(params, runner)
    if not all(map(math.isfinite, state.outcome.lowest())):
        return state.only_unset(defaults.WITHOUT_TRIALS), [state.tried[0]._replace(is_kept=False)]
    state.try_vector_leaves()
    state.try_large_leaves()
    state.try_features()
    state.try_trees()
    state.choose_second_fit()
    final = defaults.rounds_and_rate(params, runner.shape, state.outcome, state.best)
    return state.best | state.only_unset(final), state.tried
