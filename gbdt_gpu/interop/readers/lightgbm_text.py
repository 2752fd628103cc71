"""The sections of LightGBM's model text: a header, trees, parameters and pandas' categories."""

import re
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.interop.readers.documents import read_json

_PANDAS = "pandas_categorical:"
_CUT_SHORT = "it is cut short"


class Section(dict[str, str]):
    """Lines of key=value, whose values are numbers between spaces."""

    def __missing__(self, name: str) -> str:
        raise ValueError(f"{name!r} is absent")

    def _numbers(self, name: str, count: int | None, kind: type) -> np.ndarray:
        words = self[name].split()
        require(count in (None, len(words)), f"{name!r} has the wrong length")
        try:
            return np.array(list(map(kind, words)), np.int64 if kind is int else np.float64)
        except (ValueError, OverflowError):
            raise ValueError(f"{name!r} holds something other than its numbers") from None

    def integers(self, name: str, count: int | None = None) -> np.ndarray:
        return self._numbers(name, count, int)

    def floats(self, name: str, count: int) -> np.ndarray:
        return self._numbers(name, count, float)

    def integer(self, name: str) -> int:
        return int(self.integers(name, 1)[0])

    def number(self, name: str) -> float:
        return float(self.floats(name, 1)[0])


class Text(NamedTuple):
    header: Section
    trees: list[Section]
    params: Section
    # The categories of each categorical column of a frame, with no word of which those were.
    pandas_categories: list[list[Any]]


def _sections(lines: list[str]) -> list[Section]:
    sections = [Section()]
    for line in lines:
        name, _, value = line.partition("=")
        if name == "Tree":
            require(value == str(len(sections) - 1), "its trees are not numbered in order")
            sections.append(Section())
        else:
            require(name not in sections[-1], f"{name!r:.60} is given twice")
            sections[-1][name] = value
    return sections


def read_text(content: bytes) -> Text:
    require(re.match(rb"tree[\r\n]", content), "it is not a LightGBM model, or is cut short")
    # Not splitlines, which also breaks at characters that a name may have.
    lines = [line for line in re.split(r"[\r\n]+", content.decode()) if line.strip(" \t\0")]
    require("end of trees" in lines, _CUT_SHORT)
    end = lines.index("end of trees")
    (header, *trees), rest = _sections(lines[1:end]), lines[end + 1 :]
    # What follows the trees says what the codes of categories mean, so it may not be lost.
    has_categories = lines[-1].startswith(_PANDAS)
    require(has_categories or lines[-1] in ("end of parameters", "end of parser"), _CUT_SHORT)
    if "tree_sizes" in header:
        header.integers("tree_sizes", len(trees))
    pairs = (re.fullmatch(r"\[(\w+): (.*)\]", line) for line in rest)
    params = Section({pair[1]: pair[2] for pair in pairs if pair})
    categories = read_json(lines[-1].removeprefix(_PANDAS)) if has_categories else None
    are_lists = isinstance(categories, list) and set(map(type, categories)) <= {list}
    require(are_lists or not categories, "'pandas_categorical' is not a list of lists")
    return Text(header, trees, params, categories or [])
