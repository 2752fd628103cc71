"""Which of a column's values lead to a node, and how that is said."""

import datetime as dt
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gbdt_gpu.data.encoding.arithmetic import OPERATIONS
from gbdt_gpu.data.encoding.statistics import COUNT, RARITY, TARGET
from gbdt_gpu.data.encoding.words import LENGTH, WORD
from gbdt_gpu.data.table import times
from gbdt_gpu.ensemble.classic import C45
from gbdt_gpu.ensemble.trees import Ensemble, categories_going_left
from gbdt_gpu.explain.text import shortened

_EPOCH = dt.datetime(1970, 1, 1)
_STATISTICS = {TARGET: "mean label", RARITY: "1 / rows", COUNT: "rows"}
_BRIEF_NAME, _BRIEF_CATEGORY, _BRIEF_COUNT = 28, 22, 3


@dataclass(frozen=True)
class Condition:
    """Values above `low` and up to `high`; or some `categories`, by their codes.

    With `missing`, also missing values and unseen categories. That is said only if it has `gaps`.
    For a derived feature, `column` is that feature's number.
    """

    column: int
    missing: bool
    gaps: bool
    low: float | None = None
    high: float = np.inf
    categories: frozenset[int] | None = None

    def __and__(self, other: "Condition | None") -> "Condition":
        if other is None:
            return self
        lows = [low for low in (self.low, other.low) if low is not None]
        categories = self.categories and self.categories & (other.categories or frozenset())
        return Condition(
            self.column,
            missing=self.missing and other.missing,
            gaps=self.gaps and other.gaps,
            low=max(lows, default=None),
            high=min(self.high, other.high),
            categories=categories,
        )


def _quoted_if_odd(text: str) -> str:
    """Users' text must not pass for another line, or steer a terminal."""
    return text if text.isprintable() and text and text == text.strip() else repr(text)


class Wording:
    def __init__(self, ensemble: Ensemble, brief: bool = False) -> None:
        """If `brief`, names, numbers and lists are cut to fit a drawing."""
        self._brief, self._trees = brief, ensemble.trees
        self._thresholds: dict[int, np.ndarray] = {}
        self._names, self._encoding = ensemble.feature_names, ensemble.encoding
        self._sources = ensemble.encoding.sources(ensemble.n_features)
        self._lookups = {lookup.feature: lookup for lookup in ensemble.encoding.lookups}
        self._derived = ensemble.encoding.derived(ensemble.n_features)
        self._lacks_rows = any(not tree["rows"][0] for tree in ensemble.trees[:1])  # XGBoost's
        self._has_rest = ensemble.classic is not None and ensemble.classic.learner == C45

    def column_of(self, node: np.void) -> str | int:
        column = int(self._sources[node["feature"]])
        return self._names[column] if self._names else column

    def sides(self, node: np.void, gaps: bool) -> tuple[Condition, Condition]:
        """For the two children of a TREE_NODE."""
        feature, missing_left = int(node["feature"]), bool(node["missing_left"])
        column = feature if feature in self._derived else int(self._sources[feature])
        left = Condition(column, missing_left, gaps)
        right = Condition(column, not missing_left, gaps)
        if (lookup := self._lookups.get(feature)) is None:
            threshold = float(node["threshold"])
            return replace(left, high=threshold), replace(right, low=threshold)
        goes_left = categories_going_left(node, lookup, self._encoding.zero_as_missing)
        one, other = (frozenset(np.flatnonzero(goes_left == side).tolist()) for side in (1, 0))
        return replace(left, categories=one), replace(right, categories=other)

    def label(self, label: Any) -> str:
        text = _quoted_if_odd(str(label))
        return shortened(text, _BRIEF_NAME) if self._brief else text

    def name(self, column: int) -> str:
        """Of a column, or of a derived feature."""
        if (derived := self._derived.get(column)) is None:
            return self.label(self._names[column]) if self._names else f"x[{column}]"
        if derived.kind in OPERATIONS:
            return f" {derived.kind} ".join(map(self.name, derived.columns))
        if derived.kind == WORD:
            counted = "words" if derived.word == LENGTH else repr(derived.word)
            return f"count of {counted} in {self.name(derived.columns[0])}"
        statistic = _STATISTICS.get(derived.kind, derived.kind)
        return f"{statistic} of {' and '.join(map(self.name, derived.columns))}"

    def _value(self, column: int, value: float) -> str:
        kind = self._encoding.times.get(column)
        with suppress(OverflowError):
            if kind in (times.DATETIME, times.ZONED):
                return f"{_EPOCH + dt.timedelta(seconds=value)}{' UTC' * (kind == times.ZONED)}"
            if kind:
                return "-" * (value < 0) + str(dt.timedelta(seconds=abs(value)))
        if self._brief and abs(value) < 1e5:
            return f"{value:.6g}"
        short = f"{value:.15g}"
        # Two thresholds must not read alike.
        alike = [near for near in self._near(column, value) if f"{near:.15g}" == short]
        return short if abs(value) < 1e14 and len(alike) < 2 else repr(value)

    @np.errstate(over="ignore")
    def _end(self, column: int, value: float) -> tuple[str, bool]:
        """A threshold's text, and whether that number goes left.

        XGBoost's `x < 10` has a threshold a little below 10, which must not read as `x <= 10`.
        """
        above = np.float32(np.nextafter(value, np.inf))
        if self._lacks_rows and np.float32(value) < above:
            return self._value(column, float(above) + 0.0), False
        return self._value(column, value), True

    def _near(self, column: int, value: float) -> list[float]:
        if column not in self._thresholds:
            by_tree = (tree["threshold"][tree["feature"] == column] for tree in self._trees)
            self._thresholds[column] = np.unique(np.concatenate(list(by_tree)))
        index = np.searchsorted(self._thresholds[column], value)
        return self._thresholds[column][max(0, index - 1) : index + 2].tolist()  # type: ignore[no-any-return]

    def _of_categories(self, name: str, condition: Condition, in_rule: bool) -> str:
        known = self._encoding.categories[condition.column]
        codes = condition.categories or frozenset()
        if condition.missing and not codes:
            return f"{name} is missing"
        if condition.missing and self._has_rest and not in_rule:
            return f"{name} is missing or another category"
        named = [code for code in range(len(known)) if (code in codes) != condition.missing]
        texts = [repr(known[code]) for code in named]
        if self._brief:
            more = [f"{len(texts) - _BRIEF_COUNT:,} more"] * (len(texts) > _BRIEF_COUNT)
            texts = [shortened(text, _BRIEF_CATEGORY) for text in texts[:_BRIEF_COUNT]] + more
        if len(texts) == 1:
            return f"{name} {'!=' if condition.missing else '='} {texts[0]}"
        return f"{name} {'not in' if condition.missing else 'in'} {{{', '.join(texts)}}}"

    def say(self, condition: Condition, among_others: bool = False) -> str:
        column, low, high = condition.column, condition.low, condition.high
        name = self.name(column)
        if condition.categories is not None:
            return self._of_categories(name, condition, among_others)
        missing = "0 or missing" if self._encoding.zero_as_missing else "missing"
        if low is not None and low >= high:
            return f"{name} is {missing}"
        if high < np.inf:
            start = "" if low is None else f"{self._value(column, low)} < "
            end, is_left = self._end(column, high)
            text = f"{start}{name} {'<=' if is_left else '<'} {end}"
        elif low is None:
            text = f"{name} is not {missing}"
        else:
            end, is_left = self._end(column, low)
            text = f"{name} {'>' if is_left else '>='} {end}"
        if condition.missing and condition.gaps:
            return f"({text} or {missing})" if among_others else f"{text} or {missing}"
        return text
