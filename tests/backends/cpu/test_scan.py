"""The CPU's quick test of a feature, beside exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest

from gbdt_gpu.backends.cpu.splits import scan, screening


def best_score(histogram, counts, least_rows):
    total, scores = histogram.sum(axis=0).tolist(), [Fraction(0)]
    for first in (0, 1):
        for stop in range(1, len(histogram) + 1):
            g, h = histogram[first:stop].sum(axis=0).tolist()
            if least_rows <= counts[first:stop].sum() <= counts.sum() - least_rows:
                scores.append(
                    Fraction(g**2, h + 1) + Fraction((total[0] - g) ** 2, total[1] - h + 1)
                )
    return float(max(scores))


@pytest.mark.parametrize("bits", [4, 30, 46, 49, 51, 54])
@pytest.mark.parametrize("least_rows", [1, 9])
def test_it_passes_every_winner_and_while_sums_are_exact_no_clear_loser(bits, least_rows):
    work = np.empty(scan.WORK_SHAPE, np.int64)
    for seed in range(30):
        random = np.random.default_rng(seed)
        rows = random.integers(0, 4, 20)
        histogram = np.stack(
            [random.integers(-(2**bits), 2**bits, 20) * (rows > 0), 7 * rows], axis=1
        )
        if seed % 2:  # the total is small, however large the running sums
            histogram[rows.argmax(), 0] -= histogram[:, 0].sum()
        counts = np.stack([rows, rows], axis=1)[: 20 * (least_rows > 1)]
        best = best_score(histogram, rows, least_rows)
        for share in (1 - 1e-12, 1 + 1e-9)[: 1 + (bits <= 46)]:
            gradient, hessian = histogram.sum(axis=0).tolist()
            target = screening.Target(gradient, hessian, 1, 1.0, best * share, (0, 0))
            assert screening.any_bin_may_win(histogram, counts, least_rows, target, work) == (
                share < 1
            )
