"""A round's rows: all, a uniform share, or gradient-based one-side sampling (GOSS)."""

import math

import numpy as np

from gbdt_gpu.backends.records import (
    ABOVE_ALL_RANKS,
    DIGIT_BITS,
    GRADIENT_BITS,
    ROW_BITS,
    SIZE_BITS,
    RowChoice,
)
from gbdt_gpu.backends.resident import RowSample
from gbdt_gpu.backends.workspace import Workspace
from gbdt_gpu.formulas.random import chance_limit
from gbdt_gpu.growth.units import Units
from gbdt_gpu.params import Params


def top_cutoff(workspace: Workspace, count: int) -> int:
    """A rank that exactly `count` rows reach, found from its leading digit down."""
    prefix = 0
    for shift in range(SIZE_BITS + ROW_BITS - DIGIT_BITS, -1, -DIGIT_BITS):
        counts = workspace.count_digits(prefix, shift)
        from_here_up = np.cumsum(counts[::-1])[::-1]
        digit = int(np.flatnonzero(from_here_up >= count)[-1])
        prefix = prefix << DIGIT_BITS | digit
        count -= int(from_here_up[digit] - counts[digit])
        if count == counts[digit]:
            break
    return prefix << shift


def _size_shifts(units: Units) -> np.ndarray:
    """Brings all outputs' gradients to one unit, in which their sum has SIZE_BITS bits."""
    exponent = units.gradient_exponent.astype(np.int64)
    headroom = GRADIENT_BITS - SIZE_BITS + len(exponent).bit_length()
    return np.minimum(exponent - exponent.min() + headroom, 62)


class RowSampler:
    def __init__(self, params: Params, n_rows: int) -> None:
        self._top_rows, self._chance, self.factor = 0, params.subsample, 1.0
        if params.sampling == "goss":
            self._top_rows = int(params.top_rate * n_rows)
            self._chance = min(1.0, params.other_rate / (1 - params.top_rate))
            # The drawn rows are scaled up to stand for all the rest.
            self.factor = max(1.0, (1 - params.top_rate) / params.other_rate)

    def most_rows(self, n_rows: int) -> int:
        """How many of so many rows a round may take; 0 without sampling.

        By Bernstein's inequality, the chance of more is below 10^-30.
        """
        if self._chance == 1:
            return 0
        drawn = self._chance * n_rows
        return min(n_rows, self._top_rows + math.ceil(drawn + 12 * math.sqrt(drawn)) + 50)

    def sample(self, key: np.uint64) -> RowSample | None:
        """For a device that chooses by itself. None is all rows."""
        if self._chance == 1:
            return None
        return RowSample(int(key), chance_limit(self._chance), self._top_rows, self.factor)

    def choose(self, workspace: Workspace, units: Units, key: np.uint64) -> None:
        if self._chance == 1:
            return
        cutoff = ABOVE_ALL_RANKS
        if self._top_rows:
            workspace.rank_rows(_size_shifts(units))
            cutoff = top_cutoff(workspace, self._top_rows)
        workspace.choose_rows(RowChoice(int(key), chance_limit(self._chance), cutoff, self.factor))
