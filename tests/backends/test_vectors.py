"""Each operation on whole arrays: against a plain statement of it, and equal in every place."""

import math
from itertools import pairwise

import numpy as np
import pytest

from gbdt_gpu.backends.layout import borders
from gbdt_gpu.backends.vectors import Runs
from gbdt_gpu.formulas import arithmetic, losses, ranking

# Around a warp, a running sum's block and its square, and a block of threads.
SIZES = (1, 33, 64, 65, 700, 4100)


def numbers(size, seed=0):
    """Of many magnitudes, with ties and both zeros."""
    random = np.random.default_rng([size, seed])
    values = random.normal(size=size) * 10.0 ** random.integers(-3, 4, size)
    return np.where(random.random(size) < 0.3, np.round(random.normal(size=size)), values)


def runs_over(vectors, size):
    cuts = np.unique([0, size, *np.random.default_rng(size).integers(0, size, 1 + size // 60)])
    return cuts, Runs(vectors.put(cuts), int(np.diff(cuts).max()))


@pytest.mark.parametrize("size", [1, 700])
def test_apply_mixes_arrays_and_constants_and_may_overwrite(place, size):
    v, x, y = place.backend.vectors, numbers(size), numbers(size, 1)
    a, b = v.put(x), v.put(y)
    assert (v.get(v.apply(arithmetic.moved, a, 3, b)) == x + 3 * y).all()
    v.apply(losses.as_given, b, a, out=(a, b))
    assert (v.get(a).tolist(), v.get(b).tolist()) == (y.tolist(), x.tolist())


def test_take_and_scatter_undo_each_other(place):
    v, x, order = place.backend.vectors, numbers(700), np.random.default_rng(0).permutation(700)
    taken, back = v.take(v.put(x), v.put(order)), v.empty(700)
    v.scatter(taken, v.put(order), back)
    assert (v.get(taken) == x[order]).all()
    assert (v.get(back) == x).all()


@pytest.mark.parametrize("unit", [1e-305, 1.0, 1e300])
def test_totals_are_exact_in_any_order(place, spec, unit):
    v, x, groups = place.backend.vectors, numbers(700) * unit, np.arange(700) % 3
    found = v.totals(v.put(x), v.put(groups), 4)
    exact = [math.fsum(x[groups == group]) for group in range(4)]
    assert np.abs(found - exact).max() <= max(abs(x).max() * 2**-50, 700 * 2.0**-1023)
    assert (found == spec.backend.vectors.totals(x[::-1], groups[::-1], 4)).all()
    assert v.totals(v.put(x)) == spec.backend.vectors.totals(x[::-1])


@pytest.mark.parametrize("odd", [0.0, np.inf, np.nan])
def test_totals_of_zeros_and_of_what_is_not_finite(place, odd):
    v = place.backend.vectors
    assert np.array_equal(v.totals(v.put([0.0] * 40 + [odd])), [odd], equal_nan=True)


@pytest.mark.parametrize("size", SIZES)
def test_running_sums_and_sums_of_runs(place, spec, size):
    v, x = place.backend.vectors, numbers(size)
    found = v.get(v.running(v.put(x)))
    assert (found == spec.backend.vectors.running(x)).all()
    assert found == pytest.approx(np.append(0, np.cumsum(x)), abs=1e-8)
    cuts, runs = runs_over(v, size)
    expected = [np.cumsum(part)[-1] for part in np.split(x, cuts[1:-1])]
    assert v.get(v.run_sums(v.put(x), runs)).tolist() == expected


@pytest.mark.parametrize("size", SIZES[:-1])
def test_order_and_ties(place, size):
    v, x = place.backend.vectors, numbers(size)
    cuts, runs = runs_over(v, size)
    order = v.get(v.order(v.put(x))).astype(int)
    assert sorted(order) == list(range(size))
    assert (x[order] == np.sort(x)).all()
    parts = list(zip(cuts, np.split(x, cuts[1:-1]), strict=False))
    order = np.concatenate([begin + np.argsort(part, kind="stable") for begin, part in parts])
    assert (v.get(v.order(v.put(x), runs)) == order).all()
    for side, found in zip(("left", "right"), v.ties(v.put(x[order]), runs), strict=True):
        places = [begin + np.searchsorted(np.sort(p), np.sort(p), side) for begin, p in parts]
        assert (v.get(found) == np.concatenate(places)).all()


@pytest.mark.parametrize("level", [1e-9, 0.1, 0.5, 1.0])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_are_numpys(place, level, weighted, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.backends.cuda.vectors._MAX_TALLIES", 2000 if weighted else 100)
    v, x, groups = place.backend.vectors, numbers(300), np.arange(300) % 10 // 3
    x[:8] = [np.inf, -np.inf] * 4
    weights = np.random.default_rng(0).integers(0, 9, 300) ** 9 if weighted else np.ones(300)
    found = v.quantiles(v.put(x), v.put(weights) if weighted else None, v.put(groups), 6, level)
    own = [groups == group for group in range(4)]
    expected = [np.quantile(x[r], level, weights=weights[r], method="inverted_cdf") for r in own]
    assert found.tolist() == [*expected, 0, 0]


@pytest.mark.parametrize("formula", [ranking.pairwise_derivatives, ranking.lambda_derivatives])
@pytest.mark.parametrize("top", [2, 1000])
def test_pair_sums(place, spec, formula, top):
    cuts, random = borders(np.array([1, 2, 40, 7, 1])), np.random.default_rng(0)
    scores = np.concatenate([np.sort(random.normal(size=n).round(1))[::-1] for n in np.diff(cuts)])
    given = scores, random.integers(0, 3, 51), 1 / np.arange(1, 41)

    def sums(v):
        found = v.pair_sums(formula, *map(v.put, given), Runs(v.put(cuts), 40), top)
        return np.array(list(map(v.get, found)))

    expected = np.zeros((3, 51))
    for begin, end in pairwise(cuts):
        for a in range(begin, min(begin + top, end)):
            for b in range(a + 1, end):
                gaps = scores[a] - scores[b], given[1][a] - given[1][b]
                rest = given[2][a - begin] - given[2][b - begin], np.ptp(scores[begin:end])
                g, h = formula(*gaps, *rest)
                expected[:, a] += g, h, abs(g)
                expected[:, b] += -g, h, abs(g)
    found = sums(place.backend.vectors)
    assert (found == sums(spec.backend.vectors)).all()
    assert found == pytest.approx(expected, abs=1e-12)
