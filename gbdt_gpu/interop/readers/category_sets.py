"""Splits by sets of codes, of any size, as splits of features that number 255 levels at most.

Levels that a group of splits never tells apart share a number. Where a column's splits need more
numbers than one feature has, they are dealt out among several.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES
from gbdt_gpu.data.encoding.encoder import SETS, Encoding, Lookup
from gbdt_gpu.ensemble.fields import require
from gbdt_gpu.interop.readers.columns import Names, codes_by_level, label
from gbdt_gpu.interop.readers.drafts import CodeSet, Draft

# A split is offered to so many of its column's latest features before it gets a new one.
_OPEN_FEATURES = 16
# Sets times levels can grow as the square of a file. So many cells are free, and so many a byte.
_FREE_CELLS, _CELLS_PER_BYTE = 1 << 22, 64
_CELLS_PER_LEVEL = 16  # which is a Python object
# Splits by what they do, each with the trees and nodes that have it.
_Uses = dict[CodeSet, list[tuple[np.ndarray, int]]]


class _Allowance:
    def __init__(self, file_size: int) -> None:
        self._left = _FREE_CELLS + _CELLS_PER_BYTE * file_size

    def spend(self, cells: int) -> None:
        self._left -= cells
        require(self._left >= 0, "its splits of categories need tables far larger than the file")


class _Partition:
    """A number for each code, counted from 0. While there is room, each has its own."""

    def __init__(self, count: int) -> None:
        self.numbers = np.arange(count) * (count <= MAX_SET_CATEGORIES)
        self.sizes = np.bincount(self.numbers)

    def takes(self, members: np.ndarray) -> bool:
        """Tell these from the rest, if there are numbers enough."""
        own, count = self.numbers[members], len(self.sizes)
        inside = np.bincount(own, minlength=count)
        cut = np.flatnonzero((inside > 0) & (inside < self.sizes))
        if count + len(cut) > MAX_SET_CATEGORIES:
            return False
        renumbered = np.arange(count)
        renumbered[cut] = count + np.arange(len(cut))
        self.numbers[members] = renumbered[own]
        self.sizes[cut] -= inside[cut]
        self.sizes = np.append(self.sizes, inside[cut])
        return True

    def bits(self, members: np.ndarray, goes_left: bool) -> bytes:
        """With none set, a node goes by its threshold of 0, and so still sends all levels right."""
        left = np.zeros(MAX_SET_CATEGORIES + 1, bool)
        left[1 : len(self.sizes) + 1] = not goes_left
        left[self.numbers[members] + 1] = goes_left
        return np.packbits(left, bitorder="little").tobytes()


def _deal_out(
    uses: _Uses, codes: np.ndarray, column: int, following: int, allowance: _Allowance
) -> list[tuple[int, np.ndarray]]:
    """Rewrite a column's nodes. The result is its features, each with a number for each code."""
    partitions, homes = [_Partition(len(codes))], []
    for split in uses:
        members = np.searchsorted(codes, split.codes)
        recent = range(len(partitions))[-_OPEN_FEATURES:]
        home = next((at for at in recent if partitions[at].takes(members)), len(partitions))
        if home == len(partitions):
            allowance.spend(len(codes))
            partitions.append(_Partition(len(codes)))
            partitions[home].takes(members)
        homes.append((home, members))
    features = [column, *range(following, following + len(partitions) - 1)]
    for (split, places), (home, members) in zip(uses.items(), homes, strict=True):
        bits = partitions[home].bits(members, split.goes_left)
        for nodes, at in places:
            nodes["feature"][at], nodes["threshold"][at] = features[home], 0
            nodes["categories"][at] = bits
    return [(at, own.numbers + 1.0) for at, own in zip(features, partitions, strict=True)]


def _uses(drafts: Sequence[Draft], allowance: _Allowance) -> defaultdict[int, _Uses]:
    found: defaultdict[int, _Uses] = defaultdict(dict)
    for nodes, sets in drafts:
        for at, split in sets.items():
            allowance.spend(len(split.codes))
            found[int(nodes["feature"][at])].setdefault(split, []).append((nodes, at))
    return found


def _ordered_splits(drafts: Sequence[Draft], columns: set[int]) -> Iterable[tuple[np.ndarray, int]]:
    """The nodes that compare these columns' codes with a threshold."""
    for nodes, sets in drafts if columns else ():
        for at, column in enumerate(nodes["feature"].tolist()):
            if column in columns and at not in sets:
                yield nodes, at


def _bare_codes(uses: _Uses, known: Iterable[int]) -> np.ndarray:
    """The last is in no set, and stands for all that are not listed."""
    codes = np.unique(np.concatenate([np.array([*known, 0]), *(split.codes for split in uses)]))
    rest = codes[-1] + 1
    return np.arange(rest + 1) if rest < MAX_SET_CATEGORIES else np.append(codes, rest)


def encode_levels(
    drafts: Sequence[Draft],
    listed: Mapping[int, Sequence[Any]],
    bare: Mapping[int, Iterable[int]],
    columns: tuple[int, Names],
    zero_as_missing: bool,
    file_size: int,
) -> Encoding:
    """Make the drafts' nodes split the features of the encoding.

    Some columns have their levels `listed` by code. Other categorical ones are `bare`, with any
    codes that the file mentions. `columns` is the number and the names of all.
    """
    (following, names), allowance = columns, _Allowance(file_size)
    uses = _uses(drafts, allowance)
    categorical, made = {*listed, *bare, *uses}, dict[tuple[int, bool], CodeSet]()
    for nodes, at in _ordered_splits(drafts, categorical):
        column, threshold = int(nodes["feature"][at]), nodes["threshold"][at]
        require(column in listed, f"{label(names, column)} is split as codes and as numbers")
        count = int(np.clip(np.floor(threshold) + 1, 0, len(listed[column])))
        zero_left = bool(nodes["missing_left"][at] and listed[column] if zero_as_missing else count)
        if (count, zero_left) not in made:
            allowance.spend(count)
            made[count, zero_left] = CodeSet.of(np.arange(count), True).with_zero(zero_left)
        uses[column].setdefault(made[count, zero_left], []).append((nodes, at))
    levels, lookups = {}, []
    for column in sorted(categorical):
        if column in listed:
            codes, what = np.arange(len(listed[column])), label(names, column)
            fits = all((split.codes < len(codes)).all() for split in uses[column])
            require(fits, f"{what} is split on more levels than its {len(codes)}")
            place_of = codes_by_level(listed[column], what)
        else:
            codes = _bare_codes(uses[column], bare.get(column, ()))
            allowance.spend(_CELLS_PER_LEVEL * len(codes))
            place_of = {code: place for place, code in enumerate(codes.tolist())}
        levels[column], places = tuple(place_of), np.array(list(place_of.values()), np.int64)
        features = _deal_out(uses[column], codes, column, following, allowance)
        lookups += [Lookup(column, feature, SETS, numbers[places]) for feature, numbers in features]
        following += len(features) - 1
    code_columns = tuple(sorted(categorical - {*listed}))
    return Encoding(levels, tuple(lookups), zero_as_missing, code_columns=code_columns)
