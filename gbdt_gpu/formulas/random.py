"""Counter-based random numbers: each depends on a key and a counter, and on no earlier draw.

This is SplitMix64. It works on uint64, which the tracer does not, so `draw` has a twin in
kernels/common.cuh.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from gbdt_gpu.formulas.primitives import formula

_ONE = np.uint64(1)


class Purpose(IntEnum):
    """What numbers are drawn for. It is part of the key, so each purpose gets different ones."""

    ROWS = 1
    COLUMNS = 2
    DROPOUT = 3
    CATEGORIES = 4
    FOLDS = 5
    SKETCH = 6


@formula
def draw(key: Any, counter: Any) -> Any:
    """64 random bits. Both arguments are uint64, and broadcast."""
    bits = key + (counter + _ONE) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@np.errstate(over="ignore")
def derive(key: Any, *counters: Any) -> Any:
    """Draw with each counter in turn, every result being the key for the next."""
    for counter in counters:
        key = draw(np.asarray(key, np.uint64), np.asarray(counter).astype(np.uint64))
    return key


def random_bits(seed: int, counters: np.ndarray) -> np.ndarray:
    """One uint64 for each counter."""
    return derive(seed, 0, counters)


def chance_limit(probability: float) -> int:
    """The number that `draw(...) >> 11` falls below with that probability."""
    return int(probability * 2**53)
