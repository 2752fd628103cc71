from fractions import Fraction

import numpy as np
import pytest

from gbdt_gpu.data.targets.exact_sums import exact_mean, exact_sums


@pytest.mark.parametrize("unit", [1e-280, 1.0, 1e300])
def test_a_mean_is_accurate_and_ignores_the_order_of_rows(unit):
    random = np.random.default_rng(0)
    values, weights = random.normal(1, 3, 40_000) * unit, random.random(40_000) * unit
    mean, order = exact_mean(values, weights), random.permutation(40_000)
    assert mean == exact_mean(values[order], weights[order])
    assert mean / unit == pytest.approx(
        np.average(values / unit, weights=weights / unit), rel=1e-13
    )


def test_sums_by_group_lose_nothing_to_cancellation():
    values = np.array([2.0**55, 1, -(2.0**55), 0.25, 3])
    assert exact_sums(values, np.array([0, 0, 0, 2, 2]), 3) == [1, 0, Fraction(13, 4)]
