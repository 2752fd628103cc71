"""Splits by sets of codes, of any size, as splits of features of at most 255 categories.

Categories that a group of splits never tells apart share a number. Where a column's splits need
more numbers than one feature has, they are dealt out among several.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES
from gbdt_gpu.data.encoding.encoder import SETS, Encoding, Lookup
from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.interop.readers.columns import Columns, codes_by_category
from gbdt_gpu.interop.readers.drafts import CodeSet, Draft

# A split is offered to so many of its column's latest features before it gets a new one.
_OPEN_FEATURES = 16
# Sets times categories can grow as the square of a file's size. The tables may hold so many values
# in any case, and so many more for each byte of the file.
_FREE_VALUES, _VALUES_PER_BYTE = 1 << 22, 64
_VALUES_PER_CATEGORY = 16  # which is a Python object
# Splits by what they do, each with the trees and nodes that have it.
_Uses = dict[CodeSet, list[tuple[np.ndarray, int]]]


class _Budget:
    def __init__(self, file_size: int) -> None:
        self._left = _FREE_VALUES + _VALUES_PER_BYTE * file_size

    def spend(self, n_values: int) -> None:
        self._left -= n_values
        require(self._left >= 0, "its splits of categories need tables far larger than the file")


class _Partition:
    """A number for each code, counted from 0. If the codes are few, each has its own."""

    def __init__(self, count: int) -> None:
        self.numbers = np.arange(count) * (count <= MAX_SET_CATEGORIES)
        self.sizes = np.bincount(self.numbers)

    def separates(self, members: np.ndarray) -> bool:
        """Number these codes apart from the rest; or return False, if numbers are lacking."""
        old_numbers, count = self.numbers[members], len(self.sizes)
        inside = np.bincount(old_numbers, minlength=count)
        cut = np.flatnonzero((inside > 0) & (inside < self.sizes))
        if count + len(cut) > MAX_SET_CATEGORIES:
            return False
        renumbered = np.arange(count)
        renumbered[cut] = count + np.arange(len(cut))
        self.numbers[members] = renumbered[old_numbers]
        self.sizes[cut] -= inside[cut]
        self.sizes = np.append(self.sizes, inside[cut])
        return True

    def bits(self, members: np.ndarray, goes_left: bool) -> bytes:
        """With none set, a node goes by its threshold of 0, and so still sends every code right."""
        left = np.zeros(MAX_SET_CATEGORIES + 1, bool)
        left[1 : len(self.sizes) + 1] = not goes_left
        left[self.numbers[members] + 1] = goes_left
        return np.packbits(left, bitorder="little").tobytes()


def _deal_out(
    uses: _Uses, codes: np.ndarray, column: int, next_feature: int, budget: _Budget
) -> list[tuple[int, np.ndarray]]:
    """Rewrite a column's nodes. The result is its features, each with a number for each code."""
    partitions, homes = [_Partition(len(codes))], []
    for split in uses:
        members = np.searchsorted(codes, split.codes)
        recent = range(len(partitions))[-_OPEN_FEATURES:]
        home = next((at for at in recent if partitions[at].separates(members)), len(partitions))
        if home == len(partitions):
            budget.spend(len(codes))
            partitions.append(_Partition(len(codes)))
            partitions[home].separates(members)
        homes.append((home, members))
    features = [column, *range(next_feature, next_feature + len(partitions) - 1)]
    for (split, places), (home, members) in zip(uses.items(), homes, strict=True):
        bits = partitions[home].bits(members, split.goes_left)
        for nodes, at in places:
            nodes["feature"][at], nodes["threshold"][at] = features[home], 0
            nodes["categories"][at] = bits
    return [(at, part.numbers + 1.0) for at, part in zip(features, partitions, strict=True)]


def _uses(drafts: Sequence[Draft], budget: _Budget) -> defaultdict[int, _Uses]:
    uses: defaultdict[int, _Uses] = defaultdict(dict)
    for nodes, sets in drafts:
        for at, split in sets.items():
            budget.spend(len(split.codes))
            uses[int(nodes["feature"][at])].setdefault(split, []).append((nodes, at))
    return uses


def _ordered_splits(drafts: Sequence[Draft], columns: set[int]) -> Iterable[tuple[np.ndarray, int]]:
    """The nodes that compare these columns' codes with a threshold."""
    for nodes, sets in drafts if columns else ():
        for at, column in enumerate(nodes["feature"].tolist()):
            if column in columns and at not in sets:
                yield nodes, at


def _all_codes(uses: _Uses, mentioned: Iterable[int]) -> np.ndarray:
    """For a column known only by codes. The last is in no set, and stands for all the others."""
    codes = np.unique(np.concatenate([np.array([*mentioned, 0]), *(split.codes for split in uses)]))
    rest = codes[-1] + 1
    return np.arange(rest + 1) if rest < MAX_SET_CATEGORIES else np.append(codes, rest)


def encode_categories(
    drafts: Sequence[Draft],
    columns: Columns,
    by_code: Mapping[int, Sequence[Any]],
    *,
    codes_only: Mapping[int, Iterable[int]],
    zero_as_missing: bool,
    file_size: int,
) -> Encoding:
    """Make an encoding, and rewrite the drafts' nodes to split its features.

    `by_code` has some columns' categories, in the order of their codes. Of other categorical
    columns the file knows `codes_only`, and that has any codes which it mentions.
    """
    budget = _Budget(file_size)
    uses = _uses(drafts, budget)
    categorical, first_codes = {*by_code, *codes_only, *uses}, dict[tuple[int, bool], CodeSet]()
    # A threshold on an ordered category sends the first `count` codes to the left.
    for nodes, at in _ordered_splits(drafts, categorical):
        column, threshold = int(nodes["feature"][at]), nodes["threshold"][at]
        require(column in by_code, f"{columns.label(column)} is split as codes and as numbers")
        n_codes = len(by_code[column])
        count = int(np.clip(np.floor(threshold) + 1, 0, n_codes))
        zero_left = bool(nodes["missing_left"][at] and n_codes if zero_as_missing else count)
        if (count, zero_left) not in first_codes:
            budget.spend(count)
            first_codes[count, zero_left] = CodeSet.of(np.arange(count), True).with_zero(zero_left)
        uses[column].setdefault(first_codes[count, zero_left], []).append((nodes, at))
    categories, lookups, next_feature = {}, [], columns.count
    for column in sorted(categorical):
        if column in by_code:
            codes, label = np.arange(len(by_code[column])), columns.label(column)
            fits = all((split.codes < len(codes)).all() for split in uses[column])
            require(fits, f"{label} is split on more categories than its {len(codes)}")
            place_of = codes_by_category(by_code[column], label)
        else:
            codes = _all_codes(uses[column], codes_only.get(column, ()))
            budget.spend(_VALUES_PER_CATEGORY * len(codes))
            place_of = {code: place for place, code in enumerate(codes.tolist())}
        categories[column], places = tuple(place_of), np.array(list(place_of.values()), np.int64)
        features = _deal_out(uses[column], codes, column, next_feature, budget)
        lookups += [Lookup(column, feature, SETS, numbers[places]) for feature, numbers in features]
        next_feature += len(features) - 1
    code_columns = tuple(sorted(categorical - by_code.keys()))
    return Encoding(categories, tuple(lookups), zero_as_missing, code_columns=code_columns)
