"""How a parameter is declared, and how one value is checked."""

import difflib
import math
import numbers
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_KINDS: dict[type, tuple[Any, str]] = {
    int: (numbers.Integral, "an integer"),
    float: (numbers.Real, "a number"),
    str: (str, "a string"),
    bool: (bool, "True or False"),
}


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of an error message that offers the nearest known word, if any is near."""
    nearest = difflib.get_close_matches(word, list(known), n=1, cutoff=0.75)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def as_builtin(value: Any) -> Any:
    """Convert a NumPy scalar to Python's own type."""
    return value.item() if isinstance(value, np.generic) else value


@dataclass(frozen=True)
class Spec:
    """What one parameter means and which values it takes."""

    kind: type
    default: Any
    help: str
    low: float = 0
    high: float = math.inf
    excludes_low: bool = False
    takes_booleans: bool = False
    aliases: tuple[str, ...] = ()
    # Each accepted word, with the one that it stands for.
    choices: Mapping[str, str] = field(default_factory=dict)
    # `read(name, value)` replaces `check` for a list or a dict. The command line passes it text.
    read: Callable[[str, Any], Any] | None = None
    # For docstrings: the type of such a value in Python, as in "list of float".
    type_name: str = ""

    @property
    def bounds(self) -> str:
        """The accepted values in words; empty for free text."""
        if self.kind in (str, bool):
            return ", ".join(dict.fromkeys(self.choices.values()))
        if self.low == -sys.float_info.max:
            return "of either sign"
        low = f"above {self.low}" if self.excludes_low else f"at least {self.low}"
        if self.high == math.inf:
            return low
        if self.excludes_low:
            return f"{low}, at most {self.high}"
        return f"from {self.low} to {self.high}"

    def check(self, name: str, value: Any) -> Any:
        """Return `value` as a built-in type, or raise an error that names the parameter."""
        if self.read:
            return self.read(name, value)
        accepted, noun = _KINDS[self.kind]
        value = as_builtin(value)
        value = int(value) if self.takes_booleans and isinstance(value, bool) else value
        if not isinstance(value, accepted) or isinstance(value, bool) != (self.kind is bool):
            raise TypeError(f"{name} must be {noun}, got {value!r}")
        if self.choices and value not in self.choices:
            raise ValueError(f"{name} must be one of {self.bounds}, got {value!r}")
        if self.kind in (int, float):
            in_range = self.low <= value <= min(self.high, sys.float_info.max)
            if not in_range or (self.excludes_low and value == self.low):
                finite = "finite and " * (self.kind is float and self.high == math.inf)
                raise ValueError(f"{name} must be {finite}{self.bounds}, got {value}")
        return self.choices.get(value) or self.kind(value)


def declare(kind: type, default: Any, help: str, aliases: str = "", **rules: Any) -> Any:
    """A dataclass field that carries a `Spec`. Spaces separate the `aliases`."""
    spec = Spec(kind, default, help, aliases=tuple(aliases.split()), **rules)
    return field(default=default, metadata={"spec": spec})


def structured(read: Callable[..., Any], type_name: str, help: str, aliases: str = "") -> Any:
    """Declare an optional list, dict or other value that the function `read` checks."""
    return declare(str, None, help, aliases, read=read, type_name=type_name)


def share(default: float, help: str, aliases: str = "") -> Any:
    """Declare a number above 0 and at most 1."""
    return declare(float, default, help, aliases, excludes_low=True, high=1)


def choice(words: str, help: str, aliases: str = "", **synonyms: str) -> Any:
    """Declare a choice among `words`, of which the first is the default."""
    choices = {word: word for word in words.split()} | synonyms
    return declare(str, words.split()[0], help, aliases, choices=choices)
