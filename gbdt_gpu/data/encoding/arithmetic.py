"""Sums, differences and ratios of two columns, which trees could only approach by many splits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import add, sub, truediv
from typing import NamedTuple

import numpy as np

from gbdt_gpu.data.table.columns import Column, RowIndex
from gbdt_gpu.data.table.host_tables import kept_column
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import positions

# IEEE 754 fixes each result, so every machine gets the same bits.
OPERATIONS = {"+": np.add, "-": np.subtract, "/": np.divide}
_FLOAT_OPERATIONS = {"+": add, "-": sub, "/": truediv}


class Arithmetic(NamedTuple):
    """A feature, with its columns by position."""

    first: int
    operator: str
    second: int


@dataclass(frozen=True)
class _Result:
    """Missing if either column is, or if it is not finite, as after a division by zero."""

    first: Column
    operator: str
    second: Column
    zero_as_missing: bool
    dtype = np.dtype(np.float64)

    @np.errstate(all="ignore")
    def __getitem__(self, rows: RowIndex) -> np.ndarray:
        first, second = self.first[rows], self.second[rows]
        result: np.ndarray = OPERATIONS[self.operator](first, second, dtype=np.float64)
        result[np.isinf(result)] = np.nan
        if self.zero_as_missing:
            result[(first == 0) | (second == 0)] = np.nan
        return result


def one_result(operator: str, operands: tuple[float, float], zero_as_missing: bool) -> float:
    """As `_Result`, for a single row."""
    if (operator == "/" and operands[1] == 0) or (zero_as_missing and 0 in operands):
        return math.nan
    result: float = _FLOAT_OPERATIONS[operator](*operands)
    return math.nan if math.isinf(result) else result


def arithmetic_of(
    params: Params, n_columns: int, names: Sequence[str] | None
) -> tuple[Arithmetic, ...]:
    """Those that the parameter `arithmetic_features` lists, each once."""
    features = []
    for first, operator, second in params.arithmetic_features or ():
        columns = positions("arithmetic_features", (first, second), n_columns, names)
        features.append(Arithmetic(columns[0], str(operator), columns[1]))
    return tuple(dict.fromkeys(features))


def require_numbers(inputs: InputTable, features: Sequence[Arithmetic]) -> None:
    for first, _, second in features:
        for position in sorted(inputs.coded.keys() & {first, second}):
            raise ValueError(
                f"arithmetic_features needs numbers, but {inputs.label(position)} is categorical"
            )


def results(
    inputs: InputTable, features: Sequence[Arithmetic], zero_as_missing: bool
) -> list[Column]:
    """Each is computed when it is read."""

    column = cache(partial(kept_column, inputs.table))
    return [
        _Result(column(first), operator, column(second), zero_as_missing)
        for first, operator, second in features
    ]
