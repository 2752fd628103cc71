"""Categorical columns. Levels are known by value, never by a library's codes."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import Collective
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.table.columns import Column, Gappy, Picked, Rounded
from gbdt_gpu.data.table.objects import as_text
from gbdt_gpu.data.table.spellings import interval_in, number_in

Category = str | int | float


def _used(codes: np.ndarray) -> list[int]:
    return np.flatnonzero(np.bincount(codes[codes != NONE])).tolist()


@dataclass(frozen=True)
class Coded:
    """Row i has `levels[codes[i]]`, or is missing where its code is NONE. Levels are sorted."""

    categories: tuple[Category, ...]
    codes: np.ndarray
    # Whether the user has said that it is categorical, by its type or by a parameter.
    is_declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self, collective: Collective) -> np.ndarray:
        """Each level's rows, on all workers."""
        return collective.sum(
            np.bincount(self.codes - NONE, minlength=len(self.categories) + 1)[1:]
        )  # type: ignore[no-any-return]

    def shared(self, collective: Collective) -> "Coded":
        """Under the levels of all workers."""
        if collective.size == 1:
            return self
        return self.recoded(sorted(set().union(*collective.gather(self.categories))))

    def look_up(self, values: np.ndarray, missing: float) -> Column:
        """Each row's entry in `values`, which has one per level."""
        return Picked(np.append(values, np.array(missing, values.dtype)), self.codes)

    def select(self, rows: slice | np.ndarray) -> "Coded":
        """Only some rows, and only the levels that they have."""
        some = replace(self, codes=self.codes[rows])
        return some.recoded([self.categories[code] for code in _used(some.codes)])

    def recoded(self, levels: Sequence[Category]) -> "Coded":
        """The same column under other levels. Values not among them become missing."""
        if tuple(levels) == self.categories:
            return self
        place = {level: code for code, level in enumerate(levels)}
        codes = np.array([place.get(level, NONE) for level in self.categories], np.int32)
        return replace(self, categories=tuple(levels), codes=self.look_up(codes, NONE)[:])

    def renamed(self, names: Sequence[Any]) -> "Coded":
        """With a new name for each category. Equal names merge, and None is missing."""
        return replace(self, categories=tuple(names)).recoded(sorted(set(names) - {None}))

    def spellings(self, known: Sequence[Category]) -> Sequence[Any] | None:
        """Each category as a model with the `known` ones writes it, whether or not it has it.

        A word among numbers gets None. The result is None if the column seems to be another one.
        """
        if not self.categories or not known:
            return self.categories
        is_text, was_text = isinstance(self.categories[0], str), isinstance(known[0], str)
        if is_text:
            return (
                _as_known_texts(self.categories, known)
                if was_text
                else _as_numbers(self.categories)
            )
        return (
            _as_spelled(self.categories, known, self.is_declared) if was_text else self.categories
        )

    def matched(self, known: Sequence[Category]) -> "Coded":
        """Under the `known` categories of a model; or as it is, if it seems to hold others."""
        if not self.categories or not known or (spellings := self.spellings(known)) is None:
            return self
        return replace(self, categories=tuple(spellings)).recoded(known)

    def is_respelled(self, known: Sequence[Category]) -> bool:
        """Whether some value counts as one of the `known` categories without being equal to it."""
        listed = set(known)
        if listed.issuperset(self.categories) or (spellings := self.spellings(known)) is None:
            return False
        pairs = zip(self.categories, spellings, strict=True)
        return any(spelling != value and spelling in listed for value, spelling in pairs)

    def without_singletons(self, collective: Collective) -> "Coded":
        """A value of only one row counts as an unseen one will, in prediction."""
        repeated = list(compress(self.categories, (self.counts(collective) > 1).tolist()))
        return self.matched(repeated).recoded(repeated)

    def as_codes(self, known: Sequence[Category], label: str) -> "Coded":
        """As `matched`, but any other whole number becomes the last of the `known` ones."""
        is_text = self.categories and isinstance(self.categories[0], str)
        if (numbers := _as_numbers(self.categories) if is_text else self.categories) is None:
            return self
        if fractions := [each for each in numbers if isinstance(each, float) and each % 1]:
            raise ValueError(f"{label} must hold whole codes of categories, got {fractions[0]}")
        kept = {None, *known}
        found: list[Any] = [each if each in kept else known[-1] for each in numbers]
        return replace(self, categories=tuple(found)).recoded(known)


def loose_spelling(category: Category) -> object:
    """What categories share if they differ only in case, surrounding spaces or intervals' style."""
    if not isinstance(category, str):
        return category
    text = category.strip().casefold()
    return (text.startswith(("(", "[")) and interval_in(text)) or text


def _as_known_texts(texts: Sequence[Any], known: Sequence[Any]) -> Sequence[Any]:
    """An exact match wins. A text that loosely matches several known ones stays as it is."""
    unseen = {text: loose_spelling(text) for text in set(texts).difference(known)}
    if not unseen:
        return texts
    matches: dict[object, list[str]] = {spelling: [] for spelling in unseen.values()}
    for category in known:
        if (alike := matches.get(loose_spelling(category))) is not None:
            alike.append(category)
    respelled = {text: matches[key][0] for text, key in unseen.items() if len(matches[key]) == 1}
    return [respelled.get(text, text) for text in texts]


def _as_numbers(texts: Sequence[Any]) -> Sequence[Any] | None:
    found = [_level_in(text.strip()) for text in texts]
    return None if found.count(None) == len(found) else found


def _as_spelled(numbers: Sequence[Any], known: Sequence[Any], sure: bool) -> Sequence[Any] | None:
    """Numbers that match no level may be a library's codes, unless they are `sure` to be levels."""
    spellings: dict[Any, list[str]] = {}
    for text in known:
        if (number := _level_in(text)) is not None:
            spellings.setdefault(number, []).append(text)
    found = [spellings.get(number, ()) for number in numbers]
    if max(map(len, found)) > 1 or not (any(found) or (sure and spellings)):
        return None
    return [texts[0] if texts else str(n) for n, texts in zip(numbers, found, strict=True)]


def plain_category(level: float, single: bool) -> Category | None:
    """So that 3 and 3.0 are one level, and so are 0.1 in `single` precision and in double."""
    if level != level:
        return None
    if level in (np.inf, -np.inf):  # which JSON lacks
        return sys.float_info.max if level > 0 else -sys.float_info.max
    if level == int(level):
        return int(level)
    return float(str(np.float32(level))) if single else level


def _level_in(text: str) -> Category | None:
    number = number_in(text)
    return None if number is None else plain_category(number, False)


def _coded(array: Any, category_of: Callable[[Any], Any]) -> Coded:
    import pyarrow.compute as pc

    if not len(array):  # whose chunks older versions of pyarrow cannot combine
        return Coded((), np.empty(0, np.int32))
    encoded = pc.dictionary_encode(array).combine_chunks()
    found = tuple(map(category_of, encoded.dictionary.to_pylist()))
    codes = encoded.indices.fill_null(NONE).to_numpy()
    return Coded(found, codes).recoded(sorted(set(found) - {None}))


def code_text(array: Any) -> Coded:
    """From a chunked Arrow array of text or bytes."""
    return _coded(array, as_text)


def code_numbers(column: Column) -> Coded:
    import pyarrow as pa  # slow to import, and numeric tables do not need it

    values, absent = (
        (column.values, column.absent[:]) if isinstance(column, Gappy) else (column, None)
    )
    if isinstance(values, Rounded):
        exact = values.exact.take(pa.array(np.arange(len(values.exact)), mask=absent))
        return _coded(pa.chunked_array([exact]), _level_in)
    kind, size = values.dtype.kind, values.dtype.itemsize
    single = kind == "f" and size <= 4
    dtype = np.dtype(f"f{4 if single else 8}" if kind == "f" else f"{kind}{size}")
    array = pa.array(np.ascontiguousarray(values[:], dtype), mask=absent)
    return _coded(pa.chunked_array([array]), partial(plain_category, single=single))
