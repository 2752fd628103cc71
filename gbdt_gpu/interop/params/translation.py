"""A translation in progress: the other library's values, ours so far, and what was lost."""

import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gbdt_gpu.params import SPECS, parse_params, suggestion
from gbdt_gpu.params.peers.library import Library, decoded

_FLAGS = {"true": True, "1": True, "+": True, "false": False, "0": False, "-": False}


class Translation:
    """Values are read by the library's main names, and reported as the user spelled them."""

    def __init__(self, library: Library, theirs: Mapping[str, Any]) -> None:
        if not isinstance(theirs, Mapping):
            raise TypeError(f"params must be a dict, got {type(theirs).__name__}")
        self.library = library
        self.params: dict[str, Any] = {}
        self._lost: list[str] = []
        plain = {
            key: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            for key, value in theirs.items()
        }
        keys: dict[str, list[str]] = {}
        for key, value in plain.items():
            empty = isinstance(value, str | list | tuple) and not value
            if key not in library.names:
                hint = suggestion(str(key), library.names)
                self._lost.append(f"{key}: not a parameter of {library.name}{hint}")
            elif value is not None and not empty:
                keys.setdefault(library.names[key], []).append(key)
        self._keys = {name: library.choose(name, keys[name], plain) for name in keys}
        self._values = {name: plain[key] for name, key in self._keys.items()}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def spelled(self, name: str) -> str:
        return self._keys.get(name, name)

    def value(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, default)

    def invalid(self, name: str, wanted: str) -> ValueError:
        return ValueError(f"{self.spelled(name)} must be {wanted}, got {self.value(name)!r}")

    def number(self, name: str, default: Any = None) -> Any:
        if name not in self:
            return default
        value = decoded(self.value(name))
        if not isinstance(value, numbers.Real) or isinstance(value, bool):
            raise self.invalid(name, "a number")
        return value

    def whole(self, name: str, default: Any = None) -> Any:
        value = self.number(name, default)
        if value is not None and value % 1:
            raise self.invalid(name, "a whole number")
        return None if value is None else int(value)

    def flag(self, name: str, default: bool = False) -> bool:
        if (flag := _FLAGS.get(str(self.value(name, default)).strip().lower())) is None:
            raise self.invalid(name, "true or false")
        return flag

    def word(self, name: str, choices: str) -> str:
        """The first of `choices` is the default."""
        words = choices.split()
        if (word := str(self.value(name, words[0])).strip().lower()) not in words:
            raise self.invalid(name, f"one of {', '.join(words)}")
        return word

    def items(self, name: str) -> list[Any]:
        """From a list, a single value, or text with commas and perhaps brackets."""
        value = self.value(name, [])
        if isinstance(value, str):
            return [word for part in value.strip(" []()").split(",") if (word := part.strip())]
        if isinstance(value, set | frozenset):
            return sorted(value, key=str)
        return list(value) if hasattr(value, "__iter__") else [value]

    def numbers(self, name: str) -> list[Any]:
        values = list(map(decoded, self.items(name)))
        if not all(isinstance(value, numbers.Real) for value in values):
            raise self.invalid(name, "a list of numbers")
        return values

    def put(self, ours: str, value: Any, name: str | None = None) -> None:
        """Set one of our parameters, unless to None. An error names the one that it came from."""
        if value is not None:
            self.params[ours] = SPECS[ours].check(self.spelled(name or ours), value)

    def carry(self, name: str, ours: str | None = None, default: Any = None) -> None:
        """Take over a number or a flag whose meaning is the same."""
        ours = ours or name
        readers: dict[type, Any] = {int: self.whole, float: self.number, bool: self.flag}
        self.put(ours, readers[SPECS[ours].kind](name) if name in self else default, name)

    def lose(self, name: str, reason: str) -> None:
        """Record that a parameter cannot be carried over."""
        shown = repr(self.value(name))
        setting = f"={shown}" if name in self and len(shown) <= 40 else ""
        self._lost.append(f"{self.spelled(name)}{setting}: {reason}")

    def differs(self, name: str, default: Any) -> bool:
        """A default of None stands for a parameter that is off unless given."""
        if name not in self or default is None:
            return name in self
        if isinstance(default, bool):
            return self.flag(name) != default
        if isinstance(default, str):
            return str(self.value(name)).strip().lower() != default
        return bool(self.number(name) != default)

    def lose_changed(self, lacking: Mapping[str, tuple[Any, str]]) -> None:
        """`lacking` has parameters with no counterpart: the value that needs none, and a reason."""
        for name, (default, reason) in lacking.items():
            if self.differs(name, default):
                self.lose(name, reason)

    def finish(self, strict: bool) -> dict[str, Any]:
        parse_params(self.params)
        if self._lost:
            lines = "".join(f"\n  {line}" for line in self._lost)
            message = f"these {self.library.name} parameters cannot be carried over:{lines}"
            if strict:
                raise ValueError(message)
            warnings.warn(message, UserWarning, stacklevel=3)
        return {name: self.params[name] for name in SPECS if name in self.params}
