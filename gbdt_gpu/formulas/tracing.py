"""Print a formula as a CUDA device function, by running it on symbols."""

import inspect
import math
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple


def _operator(sign: str, ctype: str = "double", swap: bool = False) -> Callable[..., "Symbol"]:
    def method(self: "Symbol", other: Any) -> "Symbol":
        left, right = (other, self) if swap else (self, other)
        return self.define(f"{_spell(left)} {sign} {_spell(right)}", ctype)

    return method


class Symbol:
    """A C++ variable. Each operation on it appends one statement to `lines`."""

    __array_ufunc__ = None  # NumPy's scalars then leave the operation to this class

    def __init__(self, name: str, lines: list[str]) -> None:
        self.name = name
        self.lines = lines

    def define(self, expression: str, ctype: str = "double") -> "Symbol":
        name = f"t{len(self.lines)}"
        self.lines.append(f"const {ctype} {name} = {expression};")
        return Symbol(name, self.lines)

    def select(self, if_true: Any, if_false: Any) -> "Symbol":
        return self.define(f"{self.name} ? {_spell(if_true)} : {_spell(if_false)}")

    def apply(self, function: str) -> "Symbol":
        return self.define(f"{function}({self.name})")

    def __neg__(self) -> "Symbol":
        return self.define(f"-{self.name}")

    def __bool__(self) -> bool:
        raise TypeError("a formula branches with where(), not with if")

    __add__, __radd__ = _operator("+"), _operator("+", swap=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swap=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swap=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swap=True)
    __lt__, __le__ = _operator("<", "bool"), _operator("<=", "bool")
    __gt__, __ge__ = _operator(">", "bool"), _operator(">=", "bool")
    __eq__, __ne__ = _operator("==", "bool"), _operator("!=", "bool")  # type: ignore[assignment]
    __and__, __or__ = _operator("&&", "bool"), _operator("||", "bool")


def _spell(value: Any) -> str:
    if isinstance(value, Symbol):
        return value.name
    if not math.isfinite(value):  # NVRTC has no name for these
        return f"__longlong_as_double({struct.unpack('q', struct.pack('d', value))[0]}LL)"
    return f"({float(value).hex()})"  # which leaves the compiler nothing to round


def _trace(formula: Callable[..., Any]) -> tuple[list[str], list[str], Any]:
    lines: list[str] = []
    # The formula's own names for its arguments might be keywords of C++.
    arguments = [f"x{index}" for index in range(len(inspect.signature(formula).parameters))]
    return arguments, lines, formula(*(Symbol(argument, lines) for argument in arguments))


class Outline(NamedTuple):
    """The size of a formula."""

    n_arguments: int
    n_operations: int
    n_results: int


@cache
def outline(formula: Callable[..., Any]) -> Outline:
    arguments, lines, result = _trace(formula)
    return Outline(len(arguments), len(lines), len(result) if isinstance(result, tuple) else 1)


def cuda_function(name: str, formula: Callable[..., Any]) -> str:
    """The source of a device function. A formula that returns a pair gives a `double2`."""
    arguments, lines, result = _trace(formula)
    if isinstance(result, tuple):
        ctype, value = "double2", "{" + ", ".join(map(_spell, result)) + "}"
    else:
        ctype, value = "double", _spell(result)
    parameters = ", ".join(f"double {argument}" for argument in arguments)
    body = "".join(f"  {line}\n" for line in [*lines, f"return {value};"])
    return f"__device__ __forceinline__ {ctype} {name}({parameters}) {{\n{body}}}\n"
