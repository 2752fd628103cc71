"""Checks of what a file holds, shared by the readers of our format and of other libraries'."""

from collections.abc import Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def convert(document: Any, shape: type[T], strict: bool = True) -> T:
    """Check parsed JSON against a type. Unless `strict`, a number may be written as text."""
    import msgspec  # training and saving must work without it

    try:
        return msgspec.convert(document, shape, strict=strict, str_keys=True)
    except msgspec.ValidationError as error:
        raise ValueError(error) from error


def require_distinct(values: Sequence[Any] | None, key: str, count: int) -> None:
    """Names or labels, if there are any, must be `count` different values of one type."""
    if values is not None:
        require(len(set(map(type, values))) <= 1, f"{key!r} mixes types")
        are_distinct = len(values) == len(set(values)) == count
        require(are_distinct, f"{key!r} must have {count} distinct values")
