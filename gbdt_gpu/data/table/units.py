"""What a model keeps of a column's currency or percent sign, in `Notation.units`.

A unit is a currency, such as "£"; or for percentages, such as "40%", the most that a number with
no sign may stand for. So 0.125 may be given for 12.5%, while 12.5 is found out.
"""

from collections.abc import Mapping, Sequence

import numpy as np

PERCENT = "%"
UNIT_PATTERN = r"^(\d{1,3}(\.\d+)?(e[-+]\d{1,3})?%|\d{4,6}%|inf%|[^%\d]{1,4})$"
TOO_LARGE = (
    "which is too large to be one of the percentages of training; "
    "write 12.5% with its sign, or as the fraction 0.125"
)


def sign_of(unit: str) -> str:
    """The currency, or the percent sign."""
    return PERCENT if unit.endswith(PERCENT) else unit


def fraction_limit(unit: str | None) -> float | None:
    """None, unless it is the unit of percentages."""
    return float(unit[:-1]) / 100 if unit and unit.endswith(PERCENT) else None


def percent_columns(
    units: Mapping[str, str], names: Sequence[str] | None, n_columns: int
) -> dict[int, str]:
    """By position, the units of the columns that had percentages."""
    units = {name: unit for name, unit in units.items() if PERCENT in unit}
    keys = (names or map(str, range(n_columns))) if units else ()
    return {position: units[name] for position, name in enumerate(keys) if name in units}


def percent_unit(fractions: np.ndarray, earlier: str | None) -> str:
    """About twice the largest. It has one digit, so that a model keeps no row's value."""
    largest = float(np.fmax.reduce(np.abs(fractions), initial=0))
    limit = max(200 * largest, 100 * (fraction_limit(earlier) or 0)) or 100
    return f"{float(f'{limit:.0e}'):g}{PERCENT}"


def first_beyond_limit(numbers: np.ndarray, unit: str | None) -> int | None:
    """The first row whose number is too large to be a fraction, in a column of percentages."""
    if (limit := fraction_limit(unit)) is None:
        return None
    return next(iter(np.flatnonzero(np.abs(numbers) > limit).tolist()), None)
