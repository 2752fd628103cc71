"""Amounts of memory."""

import numbers
import re
from typing import Any

_SIZE = re.compile(r"\s*(\d{1,19}(?:\.\d{1,19})?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def read_bytes(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError(f"{name} must be a number of bytes, or text such as '1GB', got {value!r}")
    size: Any = value
    if isinstance(value, str):
        if not (match := _SIZE.fullmatch(value)):
            raise ValueError(f"{name} must look like 500MB, 1.5GB or 2GiB, got {value!r}")
        power = " kmgt".index((match[2] or " ").lower())
        size = float(match[1]) * (1024 if match[3] else 1000) ** power
    if not 1 <= size < 2**63:
        raise ValueError(f"{name} must be at least one byte, and finite, got {value!r}")
    return int(size)


def in_units(n_bytes: float) -> str:
    size, unit = (n_bytes / 1e9, "GB") if n_bytes >= 1e9 else (n_bytes / 1e6, "MB")
    return f"{size:,.1f} {unit}" if size >= 1 else f"{n_bytes:,.0f} bytes"
