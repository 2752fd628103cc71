"""Which columns the lists of `pandas_categorical` belong to.

The file does not say. They come in the columns' order, but an ordered category was split as
numbers, and a column of numbers may have been declared categorical. `feature_infos` narrows it
down. A choice that passes over a true category cannot go unseen, since a categorical column is
refused where the model expects numbers.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.interop.readers.lightgbm_text import Text

_CODES = re.compile(r"-?[0-9]{1,10}(:-?[0-9]{1,10})*")
_WHOLE_RANGE = re.compile(r"\[[0-9]{1,10}:([0-9]{1,10})\]")


class Info(NamedTuple):
    """What `feature_infos` says of one column."""

    # Those seen in training, if the column was split by sets or was meant to be; or else None.
    codes: list[int] | None
    # The largest value, if all can be codes; -1 if training did not use the column.
    largest: int | None


def _info(text: str, is_declared: bool) -> Info:
    if text == "none":
        return Info([] if is_declared else None, -1)
    if _CODES.fullmatch(text):
        codes = [code for code in map(int, text.split(":")) if code >= 0]
        return Info(codes, max(codes, default=-1))
    match = _WHOLE_RANGE.fullmatch(text)
    return Info(None, int(match[1]) if match else None)


def read_infos(text: Text, n_features: int) -> list[Info]:
    words = text.header["feature_infos"].split()
    require(len(words) == n_features, "'feature_infos' has the wrong length")
    declared = set(text.params.get("categorical_feature", "").split(","))
    return [_info(word, str(at) in declared) for at, word in enumerate(words)]


# Whether a column may have so many categories, from the strictest test to the loosest.
_TESTS: tuple[Callable[[Info, int], bool], ...] = (
    lambda info, count: info.codes is not None,
    lambda info, count: info.codes is not None or info.largest == count - 1,
    lambda info, count: info.codes is not None or info.largest in (-1, count - 1),
    lambda info, count: True,
)


def _first_fit(
    counts: Iterable[int], columns: Iterable[tuple[int, Info]], test: Callable[[Info, int], bool]
) -> list[int | None]:
    def fits(info: Info, count: int) -> bool:
        return info.largest is not None and info.largest < count and test(info, count)

    remaining = iter(columns)
    return [next((at for at, info in remaining if fits(info, count)), None) for count in counts]


def place_categories(lists: Sequence[list[Any]], infos: Sequence[Info]) -> dict[int, list[Any]]:
    """A placing is the only one if it is the same from the left and from the right."""
    counts, columns = list(map(len, lists)), list(enumerate(infos))
    for test in _TESTS:
        places = _first_fit(counts, columns, test)
        if None not in places:
            if places == _first_fit(counts[::-1], columns[::-1], test)[::-1]:
                return dict(zip(places, lists, strict=True))  # type: ignore[arg-type]
            break
    raise ValueError(
        "it does not show which columns its 'pandas_categorical' is for; "
        "pass categories= with every categorical column of the training frame"
    )
