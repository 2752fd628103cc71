"""Counter-based random numbers: each depends on a seed and a counter, and on no earlier draw."""

import numpy as np

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def _mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's output function."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def random_bits(seed: int, counters: np.ndarray) -> np.ndarray:
    """One uint64 for each counter."""
    key = _mix(np.array([seed], np.uint64) + _GOLDEN_RATIO)
    return _mix(key + (counters.astype(np.uint64) + 1) * _GOLDEN_RATIO)
