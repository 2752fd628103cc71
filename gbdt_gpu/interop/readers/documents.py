"""JSON, and Universal Binary JSON as XGBoost writes it, read to the same lists and dicts."""

import json
import struct
from typing import Any

from gbdt_gpu.ensemble.checks import require

# By marker, the code of a big-endian number in `struct`.
_INTEGERS = {b"i": "b", b"U": "B", b"I": "h", b"l": "i", b"L": "q"}
_NUMBERS = _INTEGERS | {b"d": "f", b"D": "d"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
_MAX_DEPTH = 32


def read_json(content: bytes | str) -> Any:
    """Both libraries may write NaN and Infinity."""
    try:
        return json.loads(content, strict=False)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its JSON is not valid, or is cut short: {error}") from error


class _UbjsonReader:
    """Every value takes at least a byte, so no count can ask for more work than the file's size."""

    def __init__(self, content: bytes) -> None:
        self._content, self.at = content, 0

    def _take(self, size: int) -> bytes:
        require(size <= len(self._content) - self.at, "its UBJSON is cut short")
        self.at += size
        return self._content[self.at - size : self.at]

    def _skips(self, marker: bytes) -> bool:
        is_next = self._content.startswith(marker, self.at)
        self.at += is_next
        return is_next

    def _numbers(self, code: str, count: int) -> tuple[Any, ...]:
        packed = self._take(count * struct.calcsize(f">{code}"))
        return struct.unpack(f">{count}{code}", packed)

    def _count(self) -> int:
        code = _INTEGERS.get(self._take(1))
        count: int = self._numbers(code, 1)[0] if code else -1
        if count < 0:
            raise ValueError(f"its UBJSON has no valid length before byte {self.at}")
        return count

    def _text(self) -> str:
        return self._take(self._count()).decode()

    def _items(self, end: bytes, depth: int) -> list[Any]:
        """An array's values, or an object's pairs."""
        require(depth < _MAX_DEPTH, "its UBJSON is nested too deeply")
        count, items = self._count() if self._skips(b"#") else None, list[Any]()
        while not (self._skips(end) if count is None else len(items) == count):
            items.append((self._text(), self.value(depth)) if end == b"}" else self.value(depth))
        return items

    def _typed_array(self) -> list[Any]:
        code = _NUMBERS.get(self._take(1))
        if code is None or self._take(1) != b"#":
            raise ValueError(f"its UBJSON has no valid array before byte {self.at}")
        return list(self._numbers(code, self._count()))

    def value(self, depth: int = 0) -> Any:
        marker = self._take(1)
        if marker in _NUMBERS:
            return self._numbers(_NUMBERS[marker], 1)[0]
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == b"S":
            return self._text()
        if marker == b"[":
            return self._typed_array() if self._skips(b"$") else self._items(b"]", depth + 1)
        if marker == b"{":
            return dict(self._items(b"}", depth + 1))
        raise ValueError(f"its UBJSON has the unknown marker {marker!r} at byte {self.at - 1}")


def read_either(content: bytes) -> Any:
    """By the content, since XGBoost writes UBJSON under any ending but .json."""
    if content[:1] != b"{" or content[1:2] not in (*_INTEGERS, b"#"):
        return read_json(content)
    reader = _UbjsonReader(content)
    document = reader.value()
    require(reader.at == len(content), "its UBJSON goes on past its end")
    return document
