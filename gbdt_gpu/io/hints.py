"""What a user says about a text file, where its content does not settle it."""

import io
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.model_columns import Notation

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_MARKS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_ORDERS = {order: order for order in ("dmy", "mdy", "ymd")}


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
    def parse(
        cls,
        separator: str | None,
        decimal: str | None,
        encoding: str | None,
        header_line: int | None,
        missing: Iterable[str] | None,
        date_order: str | None,
        date_format: Mapping[str, str] | None,
    ) -> "Hints":
        """From the user's words, which are checked."""
        if header_line is not None and (not isinstance(header_line, int) or header_line < 0):
            raise ValueError(f"header_line must be a line's number, or 0, got {header_line!r}")
        return cls(
            _separator(separator),
            _one_of("--decimal", decimal, _MARKS),
            _encoding(encoding),
            header_line,
            tuple(word.strip() for word in missing or ()),
            _one_of("--date-order", date_order, _ORDERS),
            dict(date_format or {}),
        )

    def beside(self, model: Model) -> "Hints":
        """With the model's notation, or its -999 would now be read as a number."""
        return self.following(model.ensemble.notation)

    def following(self, known: Notation) -> "Hints":
        missing = tuple(dict.fromkeys((*known.missing_words, *self.missing)))
        return replace(self, missing=missing, styles=known.styles)

    @property
    def notation(self) -> Notation:
        return Notation(self.missing, self.styles)
