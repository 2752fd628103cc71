"""The currency or percent sign with which a workbook shows a number."""

import re

import pyarrow as pa

from gbdt_gpu.data.table.text.amounts import first_row_by_unit
from gbdt_gpu.data.table.units import PERCENT

# Such as [$€-407], with a locale. Other brackets hold a colour or a condition.
_BRACKETS = re.compile(r"\[(?:\$([^]-]*))?[^]]*]")
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')
# Padding, fill, quotes, and the places of the digits.
_LAYOUT = re.compile(r'[_*].|["\\]|[#0?][#0?,.]*')


def unit_of(number_format: str) -> str | None:
    """Such as $ for `"$"#,##0.00`. In `0.0"%"` the sign is only text, and scales nothing."""
    for_positives = _BRACKETS.sub(r'"\1"', number_format).partition(";")[0]
    if PERCENT in _LITERAL.sub("", for_positives):
        return PERCENT
    units = first_row_by_unit(pa.chunked_array([[_LAYOUT.sub("", for_positives)]]))
    return next((unit for unit in units if unit != PERCENT), None)
