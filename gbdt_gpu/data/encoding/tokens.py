"""Split texts into words, with Arrow's kernels for Unicode.

A model keeps words and not rules, so these rules are part of its format (docs/model-format.md).
"""

import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

# Scripts that put no spaces between words. U+30FC lengthens a kana, and belongs to no script.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\x{30FC}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# What prose has between its words. Ids, e-mail addresses and URLs have none of it.
_PLAIN_WORD = r"\pP*\pL[\pL\pM]*(['\x{2019}-][\pL\pM]+)*\pP*"
_PAUSE = r"[\s,;!?]|[^\PP\x00-\x7F]"
_PROSE = "|".join(
    [
        rf"(^|\s){_PLAIN_WORD}\s(.*\s)?{_PLAIN_WORD}(\s|$)",
        rf"(^|{_PAUSE})[{_UNSPACED}]{{4,}}($|{_PAUSE})",
        rf"[{_UNSPACED}]{{10}}",
    ]
)
# The last are marks that only choose how an emoji is drawn.
_BETWEEN_WORDS = r"[^\pL\pM\pN\pS]+|[\x{FE00}-\x{FE0F}]"
_LONGEST_WORD = 40
# ASCII; the Basic Multilingual Plane; the plane of emoji too; and all of Unicode.
_CODE_POINT_LIMITS = 0x80, 0x10000, 0x20000, sys.maxunicode + 1


class Tokens(NamedTuple):
    """The distinct words of some texts; and a sparse matrix of their counts, (texts, words)."""

    words: list[str]
    counts: Any


def _fold(text: object) -> str:
    """Not by Arrow's utf8_normalize, whose older versions do not compose letters."""
    return unicodedata.normalize("NFKC", str(text)).casefold()


def _as_arrow(texts: Iterable[str]) -> Any:
    import pyarrow as pa  # slow to import

    encoded = [text.encode(errors="replace") for text in texts]  # for half a surrogate pair
    return pa.array(encoded, pa.large_binary()).cast(pa.large_string())


def _folded(texts: Sequence[object]) -> Any:
    return _as_arrow(map(_fold, texts))


def are_prose(texts: Sequence[object]) -> np.ndarray:
    """Which have two words of letters alone, or a phrase in a script without spaces."""
    import pyarrow.compute as pc

    return pc.match_substring_regex(_folded(texts), f"(?s){_PROSE}").to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def _pieces(run: str, is_unspaced: bool) -> list[str]:
    """Without a dictionary, each letter and each two neighbours stand for a run's words."""
    if is_unspaced:
        return [*run, *map(str.__add__, run, run[1:])]
    return [run] if 0 < len(run) <= _LONGEST_WORD else []


def _matrix(rows: Any, columns: Any, shape: tuple[int, int]) -> Any:
    from scipy.sparse import csr_array  # slow to import

    return csr_array((np.ones(len(rows), np.int32), (rows, columns)), shape)


def tokens_of(texts: Sequence[object]) -> Tokens:
    """A word is a run of letters, marks and digits, in lower case; or a symbol, as an emoji is."""
    import pyarrow.compute as pc

    spaced = pc.replace_substring_regex(_folded(texts), _BETWEEN_WORDS, " ")
    spaced = pc.replace_substring_regex(spaced, rf"[{_UNSPACED}]+|\pS", r" \0 ")
    by_text = pc.utf8_split_whitespace(spaced)
    runs = pc.list_flatten(by_text).dictionary_encode()
    are_unspaced = pc.match_substring_regex(runs.dictionary, f"^[{_UNSPACED}]").to_pylist()
    pieces = list(map(_pieces, runs.dictionary.to_pylist(), are_unspaced))
    numbers: dict[str, int] = {}
    words = [numbers.setdefault(word, len(numbers)) for of_run in pieces for word in of_run]
    owners = np.arange(len(pieces)).repeat(np.array(list(map(len, pieces)), np.int64))
    of_runs = _matrix(owners, np.array(words, np.int64), (len(pieces), len(numbers)))
    text_of_run = pc.list_parent_indices(by_text).to_numpy()
    of_texts = _matrix(text_of_run, runs.indices.to_numpy(), (len(texts), len(pieces)))
    return Tokens(list(numbers), of_texts @ of_runs)


def _character_class(characters: set[str]) -> str:
    """For `re`, as ranges. It matches nothing if there are no characters."""
    points = np.array(sorted(map(ord, characters)), np.int64)
    runs = np.split(points, np.flatnonzero(np.diff(points) > 1) + 1)
    ranges = "".join(f"\\U{run[0]:08x}-\\U{run[-1]:08x}" for run in runs if len(run))
    return f"[{ranges}]" if ranges else r"[^\s\S]"


@cache
def _runs_pattern(limit: int) -> re.Pattern[str]:
    """Finds the runs of `tokens_of` among the code points below `limit`: (unspaced, other).

    Python's `re` has no classes for scripts, so Arrow is asked which characters are in each.
    """
    import pyarrow.compute as pc

    def without(pattern: str, text: Any) -> Any:
        return pc.replace_substring_regex(text, pattern, "")

    in_words = without(_BETWEEN_WORDS, _as_arrow(["".join(map(chr, range(limit)))]))
    spaced = without(f"[{_UNSPACED}]+", in_words)
    letters = without(r"\pS+", spaced)
    in_words, spaced, letters = (set(text[0].as_py()) for text in (in_words, spaced, letters))
    unspaced, symbol, letter = map(_character_class, (in_words - spaced, spaced - letters, letters))
    return re.compile(f"({unspaced}+)|({letter}+|{symbol})")


def words_in(text: str) -> list[str]:
    """The words that `tokens_of` counts in one text, without the cost of a call to Arrow."""
    text = _fold(text)
    highest = 0 if text.isascii() else ord(max(text))
    pattern = _runs_pattern(next(limit for limit in _CODE_POINT_LIMITS if highest < limit))
    runs = pattern.findall(text)
    return [word for unspaced, run in runs for word in _pieces(unspaced or run, bool(unspaced))]
