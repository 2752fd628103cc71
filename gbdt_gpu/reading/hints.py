"""What a user says about a text file, where its content does not settle it."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import typer

from gbdt_gpu.api.model import Model
from gbdt_gpu.ensemble.trees import Notation

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_ORDERS = {order: order for order in ("dmy", "mdy", "ymd")}


def _flag(kind: Any, help: str, **rules: Any) -> Any:
    return Annotated[kind | None, typer.Option(help=help, rich_help_panel="Text files", **rules)]


HINT_FLAGS = {
    "separator": _flag(str, "The character between cells, or tab or space."),
    "decimal": _flag(str, "The decimal mark: point or comma. The other then groups thousands."),
    "encoding": _flag(str, "Such as cp1251. Default: UTF-8, UTF-16 or Windows-1252."),
    "header_line": _flag(int, "The line with the columns' names; 0 if there is none.", min=0),
    "missing": _flag(list[str], "One more spelling of a missing value. May be repeated."),
    "date_order": _flag(str, "How to read 01/02/2024: dmy, mdy or ymd."),
    "date_format": _flag(list[str], "COLUMN=FORMAT, such as day=%Y%m%d. May be repeated."),
}


def _one_of(flag: str, word: str | None, known: Mapping[str, str]) -> str | None:
    if word is not None and word.lower() not in known:
        raise ValueError(f"{flag} must be one of {', '.join(map(repr, known))}, got {word!r}")
    return word and known[word.lower()]


def _separator(word: str | None) -> str | None:
    separator = word and _SEPARATORS.get(word.lower(), word)
    if separator is None:
        return None
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise ValueError(f"--separator must be one ASCII character, tab or space, got {word!r}")
    return separator


def _encoding(name: str | None) -> str | None:
    try:
        return name and io.TextIOWrapper(io.BytesIO(), name).encoding
    except LookupError as error:
        raise ValueError(f"--encoding must be such as utf-8 or cp1251, got {name!r}") from error


def _date_formats(pairs: list[str]) -> dict[str, str]:
    formats = {}
    for pair in pairs:
        column, sign, form = pair.rpartition("=")
        if not sign or "%" not in form:
            raise ValueError(f"--date-format must look like day=%Y%m%d, got {pair!r}")
        formats[column] = form
    return formats


@dataclass(frozen=True)
class Hints:
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header_line: int | None = None
    missing: tuple[str, ...] = ()
    date_order: str | None = None
    date_formats: Mapping[str, str] = field(default_factory=dict)
    # As in `Notation`: how the columns were written in training.
    styles: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def take(cls, flags: dict[str, Any]) -> "Hints":
        """Remove `HINT_FLAGS` from a command's arguments, and check them."""
        return cls(
            _separator(flags.pop("separator")),
            _one_of("--decimal", flags.pop("decimal"), _MARKS),
            _encoding(flags.pop("encoding")),
            flags.pop("header_line"),
            tuple(word.strip() for word in flags.pop("missing") or ()),
            _one_of("--date-order", flags.pop("date_order"), _ORDERS),
            _date_formats(flags.pop("date_format") or []),
        )

    def beside(self, model: Model | None) -> "Hints":
        """With the model's notation, or its -999 would now be read as a number."""
        return self.following(model._ensemble.notation if model else Notation())

    def following(self, known: Notation) -> "Hints":
        missing = tuple(dict.fromkeys((*known.missing_words, *self.missing)))
        return replace(self, missing=missing, styles=known.styles)

    @property
    def notation(self) -> Notation:
        return Notation(self.missing, self.styles)

    def trained_mark(self, name: str) -> str | None:
        """A column that had only integers in training goes with the others."""
        marks = {self.styles[name]} if name in self.styles else {*self.styles.values()}
        marks &= {*_MARKS.values()}
        return marks.pop() if len(marks) == 1 else None
