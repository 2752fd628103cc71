"""Made-up scores at which a user's objective is called, to check it and to recognise it again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gbdt_gpu.data.targets.exact_sums import exact_mean
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.formulas.random import derive

# A row's shift has one of this many sizes, each half of the one before.
_N_SIZES = 12


class Probe(NamedTuple):
    """Scores on either side of `centres`. Both are shaped (outputs, rows)."""

    centres: np.ndarray
    shifts: np.ndarray


def probes(targets: Targets, n_outputs: int) -> Iterator[Probe]:
    """One probe around 0, which suits scores under a link, and one around the labels."""
    draws = derive(0, np.arange(n_outputs)[:, None], targets.numbers()) >> np.uint64(40)
    sign, size = (draws & np.uint64(1)) - 0.5, (draws >> np.uint64(1)) % np.uint64(_N_SIZES)
    shifts = np.ldexp(sign, 2 - size.astype(np.int32))
    yield Probe(np.zeros_like(shifts), shifts)
    if len(targets.labels) == n_outputs:
        labels = np.nan_to_num(targets.labels, posinf=0)
        yield Probe(labels, shifts * np.where(labels == 0, 1, np.abs(labels)))


def summary(values: np.ndarray, targets: Targets) -> list[float]:
    """The means of the positive and negative parts, squashed so that outliers cannot dominate."""
    squashed = np.arcsinh(np.nan_to_num(values.ravel()))
    return [
        exact_mean(np.maximum(side * squashed, 0), None, targets.collective) for side in (1, -1)
    ]
