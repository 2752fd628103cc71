"""A document as XGBoost reads it: JSON in its dialect, or Universal Binary JSON.

A document is made of dicts, lists, strings, integers and arrays of the types in `_MARKERS`.
"""

from typing import Any

import numpy as np

_MARKERS = {"float32": b"d", "uint8": b"U", "int32": b"l", "int64": b"L"}
# XGBoost decodes no other escapes.
_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


def as_json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f'"{key}":{as_json(item)}' for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_json, value)) + "]"
    if isinstance(value, str):
        return f'"{value.translate(_ESCAPES)}"'
    if not isinstance(value, np.ndarray):
        return str(value)
    # Nine digits keep a float32, and with an exponent XGBoost cannot take it for an integer.
    write = "{:.8e}".format if value.dtype.kind == "f" else str
    return "[" + ",".join(map(write, value.tolist())).replace("inf", "Infinity") + "]"


def _integer(value: int) -> bytes:
    return b"L" + value.to_bytes(8, "big", signed=True)


def _sized(text: str) -> bytes:
    return _integer(len(content := text.encode())) + content


def as_ubjson(value: Any) -> bytes:
    if isinstance(value, dict):
        return b"{" + b"".join(_sized(key) + as_ubjson(item) for key, item in value.items()) + b"}"
    if isinstance(value, list):
        return b"[#" + _integer(len(value)) + b"".join(map(as_ubjson, value))
    if isinstance(value, str):
        return b"S" + _sized(value)
    if not isinstance(value, np.ndarray):
        return _integer(value)
    content = value.astype(value.dtype.newbyteorder(">")).tobytes()
    return b"[$" + _MARKERS[value.dtype.name] + b"#" + _integer(len(value)) + content
