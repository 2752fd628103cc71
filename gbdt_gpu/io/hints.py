"""What a user says about a text file, where its content does not settle it."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gbdt_gpu.data.encoding.model_columns import Notation

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_ORDERS = {order: order for order in ("dmy", "mdy", "ymd")}


def _one_of(flag: str, word: str | None, known: Mapping[str, str]) -> str | None:
    if word is not None and word.lower() not in known:
        raise ValueError(f"{flag} must be one of {', '.join(map(repr, known))}, got {word!r}")
    return word and known[word.lower()]


def _separator(word: str | None) -> str | None:
    mark = word and _SEPARATORS.get(word.lower(), word)
    if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
        raise ValueError(f"--separator must be one ASCII character, tab or space, got {word!r}")
    return mark


def _encoding(name: str | None) -> str | None:
    try:
        return name and io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError as error:
        raise ValueError(f"--encoding must be such as utf-8 or cp1251, got {name!r}") from error


# A cluster's checkpoint holds a digest of this class's repr, so it must stay as it is.
@dataclass(frozen=True)
class Hints:
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    missing: tuple[str, ...] = ()
    date_order: str | None = None
    date_formats: Mapping[str, str] = field(default_factory=dict)
    # The decimal marks and date orders that the columns had in training.
    styles: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict, repr=False)  # also those of training
    sheet: str | None = field(default=None, repr=False)

    def checked(self) -> "Hints":
        """Check the user's words, and replace those such as "tab" by what they stand for."""
        if (line := self.header_line) is not None and (not isinstance(line, int) or line < 0):
            raise ValueError(f"header_line must be a line's number, or 0, got {line!r}")
        return replace(
            self,
            separator=_separator(self.separator),
            decimal=_one_of("--decimal", self.decimal, _MARKS),
            encoding=_encoding(self.encoding),
            missing=tuple(word.strip() for word in self.missing or ()),
            date_order=_one_of("--date-order", self.date_order, _ORDERS),
        )

    def following(self, trained: Notation) -> "Hints":
        """With the notation of training, or its -999 would now be read as a number."""
        missing = tuple(dict.fromkeys((*trained.missing_words, *self.missing)))
        return replace(self, missing=missing, styles=trained.styles, units=trained.units)

    @property
    def notation(self) -> Notation:
        return Notation(self.missing, self.styles, self.units)
