"""CatBoost knows a category only by a hash: the low 32 bits of CityHash64, version 1, of its text.

Later versions of CityHash, which are what libraries offer, give other numbers.
"""

import struct
from collections.abc import Sequence
from typing import Any

# A category of which only the hash is known is this, and then the hash.
_PREFIX = "<CatBoost hash> "
_MASK = 2**64 - 1
_K0, _K1 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273
_K2, _K3 = 0x9AE16A3B2F90404F, 0xC949D7C7509E6557
_FOLDING = 0x9DDFEA08EB382D69

# Python's integers grow without limit, so each helper cuts its input to 64 bits.


def _rotated(word: int, bits: int) -> int:
    word &= _MASK
    return word >> bits | word << (64 - bits) & _MASK


def _mixed(word: int) -> int:
    word &= _MASK
    return word ^ word >> 47


def _folded(low: int, high: int) -> int:
    """Two words as one."""
    return _mixed((high ^ _mixed((low ^ high) * _FOLDING)) * _FOLDING) * _FOLDING & _MASK


def _words(content: bytes, start: int, count: int) -> tuple[int, ...]:
    """A negative `start` counts from the end."""
    return struct.unpack_from(f"<{count}Q", content, start)


def _up_to_16_bytes(content: bytes) -> int:
    size = len(content)
    if size > 8:
        (head,), (tail,) = _words(content, 0, 1), _words(content, -8, 1)
        return _folded(head, _rotated(tail + size, size)) ^ tail
    if size >= 4:
        head, tail = (int.from_bytes(end, "little") for end in (content[:4], content[-4:]))
        return _folded(size + 8 * head, tail)
    if size:
        head, tail = content[0] + 256 * content[size // 2], size + 4 * content[-1]
        return _mixed(head * _K2 ^ tail * _K3) * _K2
    return _K2


def _up_to_32_bytes(content: bytes) -> int:
    (first, second), (next_to_last, last) = _words(content, 0, 2), _words(content, -16, 2)
    first, last = first * _K1, last * _K2
    low = _rotated(first - second, 43) + _rotated(last, 30) + next_to_last * _K0
    return _folded(low, first + _rotated(second ^ _K3, 20) - last + len(content))


def _up_to_64_bytes(content: bytes) -> int:
    def half(start: int, second: int, third: int, extra: int) -> tuple[int, int]:
        middle, end = start + second, start + second + third
        turned = _rotated(start + extra, 52) + _rotated(start, 37) + _rotated(middle, 7)
        return end + extra, turned + _rotated(end, 31)

    head, tail = _words(content, 0, 4), _words(content, -32, 4)
    head_sum, head_turned = half(head[0] + (len(content) + tail[2]) * _K0, *head[1:])
    tail_sum, tail_turned = half(head[2] + tail[0], *tail[1:])
    both = _mixed((head_sum + tail_turned) * _K2 + (tail_sum + head_turned) * _K0)
    return _mixed(both * _K0 + head_turned) * _K2


def _absorbed(content: bytes, start: int, low: int, high: int) -> tuple[int, int]:
    """A pair of words after 32 more bytes."""
    first, second, third, fourth = _words(content, start, 4)
    early, late = low + first, low + first + second + third
    turned = _rotated(high + early + fourth, 21) + _rotated(late, 44)
    return (late + fourth) & _MASK, (turned + early) & _MASK


def _longer(content: bytes) -> int:
    """The state is three words and two pairs. It takes in the end, then blocks of 64 bytes."""
    size, tail = len(content), _words(content, -64, 8)
    y = tail[6] ^ _K1
    front, back = _absorbed(content, -64, size, y), _absorbed(content, -32, size * _K1, _K0)
    z = (tail[1] ^ _K0) + _mixed(front[1]) * _K1
    x, y = _rotated(z + _words(content, 0, 1)[0], 39) * _K1, _rotated(y, 33) * _K1
    for start in range(0, size - 64, 64):
        block = _words(content, start, 8)
        x = _rotated(x + y + front[0] + block[2], 37) * _K1 ^ back[1]
        y = _rotated(y + front[1] + block[6], 42) * _K1 ^ front[0]
        z = _rotated(z ^ back[0], 33)
        front = _absorbed(content, start, front[1] * _K1, x + back[0])
        back = _absorbed(content, start + 32, z + back[1], y)
        x, z = z, x
    low = _folded(front[0], back[0]) + _mixed(y) * _K1 + z
    return _folded(low, _folded(front[1], back[1]) + x)


def catboost_hash(text: str) -> int:
    content = text.encode(errors="surrogatepass")
    by_size = (16, _up_to_16_bytes), (32, _up_to_32_bytes), (64, _up_to_64_bytes)
    hash_of = next((function for most, function in by_size if len(content) <= most), _longer)
    return hash_of(content) % 2**32


def hashed_name(category_hash: int) -> str:
    return f"{_PREFIX}{category_hash}"


def are_hashed(categories: Sequence[Any]) -> bool:
    return bool(categories) and str(categories[0]).startswith(_PREFIX)


def as_hashed(category: Any) -> str:
    """As a model writes it that knows only hashes."""
    return str(category) if are_hashed([category]) else hashed_name(catboost_hash(str(category)))
