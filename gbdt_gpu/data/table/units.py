"""What a model keeps of a column's currency or percent sign, among its `Notation.styles`.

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
_KEY_SUFFIX = "\0unit"


def unit_key(name: str) -> str:
    """The key of a column's unit. Its decimal mark is under its name."""
    return name + _KEY_SUFFIX


def without_units(styles: Mapping[str, str]) -> dict[str, str]:
    return {key: style for key, style in styles.items() if not key.endswith(_KEY_SUFFIX)}


def units_by_column(styles: Mapping[str, str]) -> dict[str, str]:
    keys = (key for key in styles if key.endswith(_KEY_SUFFIX))
    return {key.removesuffix(_KEY_SUFFIX): styles[key] for key in keys}


def fraction_limit(unit: str | None) -> float | None:
    """None, unless it is the unit of percentages."""
    return float(unit[:-1]) / 100 if unit and unit.endswith(PERCENT) else None


def percent_columns(
    styles: Mapping[str, str], names: Sequence[str] | None, n_columns: int
) -> dict[int, str]:
    """By position, the units of the columns that had percentages."""
    units = {name: unit for name, unit in units_by_column(styles).items() if PERCENT in unit}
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
