"""Categorical columns. Categories are known by value, never by a library's codes."""

import hashlib
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.table.columns import Column, IndexedColumn, RoundedColumn, unmasked
from gbdt_gpu.data.table.hashed_categories import are_hashed, as_hashed
from gbdt_gpu.data.table.objects import as_text
from gbdt_gpu.data.table.spellings import interval_in, number_in

Category = str | int | float
# A library may have numbered more categories than a model keeps, so up to this many are assumed.
_FEW_CODES = 100


def positions_among(categories: Sequence[Any], among: Sequence[Category]) -> np.ndarray:
    """The index of each category among the others, or NONE if it is not there."""
    if categories == among:
        return np.arange(len(among))
    positions = {category: index for index, category in enumerate(among)}
    return np.array([positions.get(category, NONE) for category in categories], np.int64)


@dataclass(frozen=True)
class CategoryColumn:
    """A categorical column, as its sorted distinct values and a code for each row.

    Row i has `categories[codes[i]]`, or is missing where its code is NONE.
    """

    categories: tuple[Category, ...]
    codes: np.ndarray
    # Whether the user has said that it is categorical, by its type or by a parameter.
    is_declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def is_text(self) -> bool:
        return bool(self.categories) and isinstance(self.categories[0], str)

    def counts(self, collective: Collective = ALONE) -> np.ndarray:
        """The number of rows of each category, on all workers."""
        counts = np.bincount(self.codes - NONE, minlength=len(self.categories) + 1)[1:]
        return collective.sum(counts)  # type: ignore[no-any-return]

    def shared(self, collective: Collective) -> "CategoryColumn":
        """The same column, recoded to the categories of all workers together."""
        if collective.size == 1:
            return self
        return self.recoded(sorted(set().union(*collective.gather(self.categories))))

    def look_up(self, values: np.ndarray, missing: float) -> Column:
        """A numeric column in which each row has its category's number in `values`."""
        return IndexedColumn(np.append(values, np.array(missing, values.dtype)), self.codes)

    def select(self, rows: slice | np.ndarray) -> "CategoryColumn":
        """Only some rows, and only the categories that they have."""
        selected = replace(self, codes=self.codes[rows])
        return selected.recoded(list(compress(self.categories, selected.counts().tolist())))

    def recoded(self, categories: Sequence[Category]) -> "CategoryColumn":
        """The same column under other categories. Values not among them become missing."""
        if (categories := tuple(categories)) == self.categories:
            return self
        new_codes = positions_among(self.categories, categories).astype(np.int32)
        return replace(self, categories=categories, codes=self.look_up(new_codes, NONE)[:])

    def renamed(self, names: Sequence[Any]) -> "CategoryColumn":
        """With a new name for each category. Equal names merge, and None is missing."""
        return replace(self, categories=tuple(names)).recoded(sorted(set(names) - {None}))

    def spellings(self, known: Sequence[Category]) -> Sequence[Any] | None:
        """Each category as a model with the `known` ones writes it, whether or not it has it.

        A word among numbers gets None. The result is None if the column seems to be another one.
        """
        if not self.categories or not known:
            return self.categories
        if are_hashed(known):
            return list(map(as_hashed, self.categories))
        if not isinstance(known[0], str):
            return self._numbers()
        if self.is_text:
            return _as_known_texts(self.categories, known)
        return _as_spelled(self.categories, known, self.is_declared)

    def _numbers(self) -> Sequence[Any] | None:
        """Each category as a number, with None for a word. It is None if all are words."""
        if not self.is_text:
            return self.categories
        numbers = [_category_in(str(text).strip()) for text in self.categories]
        return None if numbers.count(None) == len(numbers) else numbers

    def matched(self, known: Sequence[Category]) -> "CategoryColumn":
        """Under the `known` categories of a model; or as it is, if it seems to hold others."""
        if not self.categories or not known or (spellings := self.spellings(known)) is None:
            return self
        return replace(self, categories=tuple(spellings)).recoded(known)

    def is_respelled(self, known: Sequence[Category]) -> bool:
        """Whether some value counts as one of the `known` categories without being equal to it."""
        known_set = set(known)
        if known_set.issuperset(self.categories) or (spellings := self.spellings(known)) is None:
            return False
        pairs = zip(self.categories, spellings, strict=True)
        return any(spelling != value and spelling in known_set for value, spelling in pairs)

    def without_rare(self, least_rows: int, collective: Collective) -> "CategoryColumn":
        """Treat a value that fewer rows have as prediction treats an unseen one."""
        repeated = list(compress(self.categories, (self.counts(collective) >= least_rows).tolist()))
        return self.matched(repeated).recoded(repeated)

    def as_codes(self, known: Sequence[Category], label: str) -> "CategoryColumn":
        """As `matched`, but any other whole number becomes the last of the `known` ones."""
        if (numbers := self._numbers()) is None:
            return self
        if fractions := [n for n in numbers if isinstance(n, float) and n % 1]:
            raise ValueError(f"{label} must hold whole codes of categories, got {fractions[0]}")
        kept = {None, *known}
        names: list[Any] = [number if number in kept else known[-1] for number in numbers]
        return replace(self, categories=tuple(names)).recoded(known)


def loose_spelling(category: Category) -> object:
    """What categories share if they differ only in case, surrounding spaces or intervals' style."""
    if not isinstance(category, str):
        return category
    text = category.strip().casefold()
    return (text.startswith(("(", "[")) and interval_in(text)) or text


def _grouped(texts: Sequence[Any], key_of_text: Callable[[str], Any]) -> dict[Any, list[str]]:
    groups: dict[Any, list[str]] = {}
    for text in texts:
        if (key := key_of_text(text)) is not None:
            groups.setdefault(key, []).append(text)
    return groups


def by_loose_spelling(texts: Sequence[Any]) -> dict[Any, list[str]]:
    return _grouped(texts, loose_spelling)


def by_number(texts: Sequence[Any]) -> dict[Any, list[str]]:
    """Those that spell a number, by that number."""
    return _grouped(texts, _category_in)


def with_same_number(texts: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """For each of the texts that has one, the only `known` text that spells the same number."""
    numbers = by_number(texts)
    matches = by_number(known) if numbers else {}
    only = {number: matches[number][0] for number in numbers if len(matches.get(number, ())) == 1}
    return {text: match for number, match in only.items() for text in numbers[number]}


def _as_known_texts(texts: Sequence[Any], known: Sequence[Any]) -> Sequence[Any]:
    """An exact match wins. A text that loosely matches several known ones stays as it is."""
    unseen = {text: loose_spelling(text) for text in set(texts).difference(known)}
    if not unseen:
        return texts
    wanted = set(unseen.values())
    matches = by_loose_spelling([text for text in known if loose_spelling(text) in wanted])
    respelled = {
        text: matches[key][0] for text, key in unseen.items() if len(matches.get(key, ())) == 1
    }
    return [respelled.get(text, text) for text in texts]


def _as_spelled(
    numbers: Sequence[Any], known: Sequence[Any], is_declared: bool
) -> Sequence[Any] | None:
    """Numbers as the `known` texts that spell them, or None if they cannot be matched.

    Numbers that match no text may be a library's codes, unless they are declared categories, or
    too large for that, as new ticket numbers are.
    """
    spellings = by_number(known)
    matches = [spellings.get(number, ()) for number in numbers]
    last_code = max(len(known), _FEW_CODES)
    are_large = all(isinstance(number, int) and number > last_code for number in numbers)
    are_unseen = is_declared or (are_large and 2 * len(spellings) >= len(known))
    if max(map(len, matches)) > 1 or not (any(matches) or (are_unseen and spellings)):
        return None
    return [texts[0] if texts else str(n) for n, texts in zip(numbers, matches, strict=True)]


def plain_category(number: float, single: bool) -> Category | None:
    """One form for a number: 3 and 3.0 are one category, as are 0.1 in `single` and double."""
    if number != number:
        return None
    if number in (np.inf, -np.inf):  # which JSON lacks
        return sys.float_info.max if number > 0 else -sys.float_info.max
    if number == int(number):
        return int(number)
    return float(str(np.float32(number))) if single else number


def _category_in(text: str) -> Category | None:
    number = number_in(text)
    return None if number is None else plain_category(number, False)


def _coded(array: Any, category_of: Callable[[Any], Any]) -> CategoryColumn:
    import pyarrow.compute as pc

    if not len(array):  # whose chunks older versions of pyarrow cannot combine
        return CategoryColumn((), np.empty(0, np.int32))
    encoded = pc.dictionary_encode(array).combine_chunks()
    names = tuple(map(category_of, encoded.dictionary.to_pylist()))
    codes = encoded.indices.fill_null(NONE).to_numpy()
    return CategoryColumn((), codes).renamed(names)


def code_text(array: Any) -> CategoryColumn:
    """From a chunked Arrow array of text or bytes."""
    return _coded(array, as_text)


def key_of(category: Category) -> int:
    """An int64 that stands for it, whatever the other categories are. A key's own key is itself."""
    if isinstance(category, int) and -(2**63) <= category < 2**63:
        return category
    text = str(category).encode(errors="surrogatepass")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little", signed=True)


def code_numbers(column: Column) -> CategoryColumn:
    """Take each distinct number of a column as a category."""
    import pyarrow as pa  # slow to import, and numeric tables do not need it

    values, absent = unmasked(column)
    if isinstance(values, RoundedColumn):
        exact = values.exact.take(pa.array(np.arange(len(values.exact)), mask=absent))
        return _coded(pa.chunked_array([exact]), _category_in)
    kind, size = values.dtype.kind, values.dtype.itemsize
    single = kind == "f" and size <= 4
    dtype = np.dtype(f"f{4 if single else 8}" if kind == "f" else f"{kind}{size}")
    array = pa.array(np.ascontiguousarray(values[:], dtype), mask=absent)
    return _coded(pa.chunked_array([array]), partial(plain_category, single=single))
