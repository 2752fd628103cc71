import numpy as np
import pytest

from tests import tables
from tests.backends.workspaces import (
    bins_of,
    read_rows,
    routes,
    sibling_pairs,
    with_gradients,
)


def random_gradients(n_rows):
    return np.random.default_rng(1).integers(-(2**30), 2**30 + 1, n_rows)


def naive_histogram(X, layout, gradients, hessian, rows=slice(None)):
    histogram = [[0, 0] for _ in range(layout.n_bins)]
    for cells, gradient in zip(
        bins_of(X[rows], layout) + layout.offsets[:-1], gradients[rows].tolist(), strict=True
    ):
        for cell in cells:
            histogram[cell][0] += gradient
            histogram[cell][1] += hessian
    return histogram


@pytest.mark.parametrize(
    "shape",
    [(n, 18) for n in tables.ROW_COUNTS] + [(300, n) for n in tables.FEATURE_COUNTS],
    ids=str,
)
def test_root(place, shape):
    X, gradients = tables.features(*shape), random_gradients(shape[0])
    space, layout = with_gradients(place.backend, X, gradients, 123_456_789)
    space.build_histograms(sibling_pairs({"node": 0, "slot": 3}))
    assert space.read_histograms(np.array([3]))[0].tolist() == naive_histogram(
        X, layout, gradients, 123_456_789
    )


@pytest.mark.parametrize("block_rows", [65_535, 65_536, 65_537, 140_000])
def test_sums_stay_exact_around_the_flush_limit(place, block_rows):
    """Every row falls in one bin, with both limbs as full as they can be."""
    backend = place.backend
    blocks = backend.gpu.properties.multiprocessors if hasattr(backend, "gpu") else 2
    n_rows = blocks * block_rows - 1024  # the work list adds 1,024 for the flush
    gradient = -(2**30) + 0xFFFF if block_rows % 2 else 2**30 - 1
    X = np.zeros((n_rows, 1), np.float32)
    space, _ = with_gradients(backend, X, np.full(n_rows, gradient), 2**30)
    space.build_histograms(sibling_pairs({"node": 0, "slot": 0}))
    assert space.read_histograms(np.array([0]))[0].tolist() == [
        [0, 0],
        [n_rows * gradient, n_rows * 2**30],
    ]


@pytest.mark.parametrize(("n_rows", "max_bin"), [(300, 257), (9000, 4096), (220_000, 1000)])
def test_wide_bins(place, n_rows, max_bin):
    X, gradients = np.random.default_rng(0).random((n_rows, 2)), random_gradients(n_rows)
    X[n_rows // 4 + 300 :] = 0.5
    space, layout = with_gradients(place.backend, X, gradients, 2**30, max_bin)
    assert max_bin // 2 < np.diff(layout.offsets).max() <= max_bin
    space.build_histograms(sibling_pairs({"node": 0, "slot": 3}))
    assert space.read_histograms(np.array([3]))[0].tolist() == naive_histogram(
        X, layout, gradients, 2**30
    )


@pytest.mark.parametrize("last_left", [-1, 0, 20, 200, 255])
def test_the_smaller_child_is_built_and_its_sibling_subtracted(place, last_left):
    X, gradients = tables.features(1500, 20), random_gradients(1500)
    space, layout = with_gradients(place.backend, X, gradients, 7)
    left = bins_of(X, layout)[:, 0] <= last_left
    expected = [naive_histogram(X, layout, gradients, 7, rows) for rows in (left, ~left)]
    space.build_histograms(sibling_pairs({"node": 0, "slot": 1}))
    space.partition(routes((0, 1, 0, range(last_left + 1))))
    pair = sibling_pairs({"node": 1, "slot": 0, "sibling": 2, "sibling_slot": 1})
    space.build_histograms(pair)
    assert space.read_histograms(np.array([0]))[0].tolist() == expected[int(left.mean() > 0.5)]
    space.find_splits(pair)
    assert [space.read_histograms(np.array([slot]))[0].tolist() for slot in (0, 1)] == expected


def test_nodes_of_skewed_sizes_and_two_channels_in_one_batch(place):
    X, gradients = tables.features(5000, 35), random_gradients(5000)
    space, layout = with_gradients(place.backend, X, gradients, 5)
    space.partition(routes((0, 1, 0, [7])))
    space.partition(routes((1, 3, 2, []), (2, 5, 3, range(30))))
    wanted = [{"node": node, "slot": node} for node in (6, 3, 4, 5)]
    space.build_histograms(sibling_pairs(*wanted, {"node": 5, "slot": 0, "channel": 1}))
    for node in (3, 4, 5, 6):
        expected = naive_histogram(X, layout, gradients, 5, read_rows(space, node))
        assert space.read_histograms(np.array([node]))[0].tolist() == expected
    counts = naive_histogram(X, layout, np.ones(5000, int), 1, read_rows(space, 5))
    assert space.read_histograms(np.array([0]))[0].tolist() == counts
