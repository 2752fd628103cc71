import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbdt_gpu.data.binning.edges import distinct_of_pairs, find_edges
from gbdt_gpu.data.binning.sample import SAMPLE_ROWS, sample_rows


def upper_edges(values, weights, n_bins):
    distinct = distinct_of_pairs(1, np.zeros(len(values), int), values, weights)
    return find_edges(distinct, np.array([n_bins])).upper[1:]


def bin_weights(values, n_bins, weights=None):
    edges = upper_edges(values, weights, n_bins)
    return np.bincount(np.searchsorted(edges, values), weights, len(edges))


def test_bins_hold_equal_numbers_of_rows():
    assert set(bin_weights(np.random.default_rng(0).lognormal(size=10_000), 100)) == {100}


def test_bins_hold_equal_weights():
    values = np.random.default_rng(0).random(20_000)
    weights = np.where(values > 0.9, 30, 1)
    found = bin_weights(values, 50, weights)
    assert len(found) == 50
    assert np.abs(found - weights.sum() / 50).max() <= 30


def test_a_heavy_value_has_its_own_bin_and_leaves_the_rest_to_the_others():
    values = np.concatenate([np.zeros(90_000), np.random.default_rng(0).normal(size=10_000)])
    found = bin_weights(values, 255)
    assert 90_000 in found
    assert len(found) > 250


@pytest.mark.parametrize(
    "sentinels", [[-999], [-1], [0], [9e9], [-np.inf, np.inf], [-999, -998, 9e9, 1e308]], ids=str
)
@pytest.mark.parametrize("n_bins", [31, 255])
def test_sentinels_get_bins_of_their_own(sentinels, n_bins):
    values = np.append(np.random.default_rng(0).uniform(0, 1e6, 5000), sentinels)
    bins = np.searchsorted(upper_edges(values, None, n_bins), values)
    assert np.bincount(bins)[bins[5000:]].tolist() == [1] * len(sentinels)
    assert bins.max() == n_bins - 1


@given(
    st.lists(st.tuples(st.floats(allow_nan=False), st.integers(1, 40)), min_size=1, max_size=60),
    st.integers(2, 40),
)
def test_any_column(pairs, n_bins):
    values, weights = (np.array(part) for part in zip(*pairs, strict=True))
    edges = upper_edges(values, weights, n_bins)
    repeated = np.append(values.repeat(weights), np.nan)
    assert edges.tolist() == upper_edges(repeated, None, n_bins).tolist()
    found = bin_weights(values, n_bins, weights)
    assert found.all()
    assert len(found) <= n_bins
    if len(set(values)) <= n_bins:
        assert len(found) == len(set(values))


@pytest.mark.parametrize("n_rows", [SAMPLE_ROWS + 1, 10**6, 2**31 - 1])
def test_the_sample_is_distinct_spread_and_set_by_the_seed(n_rows):
    rows = sample_rows(n_rows, 0)
    assert (np.diff(rows) > 0).all()
    assert (len(rows), rows[0] >= 0, 0.999 * n_rows < rows[-1] < n_rows) == (
        SAMPLE_ROWS,
        True,
        True,
    )
    assert (rows == sample_rows(n_rows, 0)).all()
    assert any((rows != sample_rows(n_rows, seed)).any() for seed in (1, 2, 3, 2**64 - 1))
