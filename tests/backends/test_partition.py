import numpy as np
import pytest

from gbdt_gpu.formulas.losses import SOFTMAX
from tests import tables
from tests.backends.workspaces import bins_of, leaf, read_rows, routes, workspace


def random_tree(n_outputs, depth, n_features, seed=0):
    """Levels of routes on arbitrary sets of bins, and the leaves below them."""
    random = np.random.default_rng(seed)
    levels, nodes = [], range(n_outputs)
    for _ in range(depth):
        level = [
            (node, nodes.stop + 2 * i, random.integers(n_features), random.permutation(256)[:128])
            for i, node in enumerate(nodes)
        ]
        levels.append(level)
        nodes = range(nodes.stop, nodes.stop + 2 * len(nodes))
    return levels, nodes


def naive_rows(bins, n_outputs, levels):
    rows = dict.fromkeys(range(n_outputs), np.arange(len(bins)))
    for node, left, column, chosen in (route for level in levels for route in level):
        goes_left = np.isin(bins[rows[node], column], chosen)
        rows[left], rows[left + 1] = rows[node][goes_left], rows[node][~goes_left]
    return rows


@pytest.mark.parametrize("n_rows", [*tables.ROW_COUNTS, 40_000])
def test_rows_reach_their_children(place, n_rows):
    X = tables.features(n_rows, 4)
    space, layout = workspace(place.backend, X, np.zeros(n_rows), loss=SOFTMAX, base=(0.0, 0.0))
    space.quantise_gradients(np.ones((2, 2)))
    levels, bottom = random_tree(2, 3, 4)
    expected = naive_rows(bins_of(X, layout), 2, levels)
    # The second batch mixes two depths.
    space.partition(routes(levels[0][0]))
    space.partition(routes(levels[0][1], *levels[1][:2]))
    space.partition(routes(*levels[1][2:]))
    space.partition(routes(*levels[2]))
    for node in bottom:
        assert np.array_equal(np.sort(read_rows(space, node)), expected[node])


def test_more_nodes_in_a_batch_than_threads_in_a_block(place):
    X = tables.features(3000, 7)
    space, layout = workspace(place.backend, X, np.zeros(3000), max_nodes=2048)
    space.quantise_gradients(np.ones((1, 2)))
    levels, bottom = random_tree(1, 10, 7)
    for level in levels:
        space.partition(routes(*level))
    expected = naive_rows(bins_of(X, layout), 1, levels)
    assert [sorted(read_rows(space, n)) for n in bottom] == [expected[n].tolist() for n in bottom]


@pytest.mark.parametrize(
    ("n_rows", "n_features", "depth"),
    [(1, 1, 0), (129, 3, 1), (257, 17, 4), (7000, 70, 3), (900, 40, 11)],
)
def test_scores_gain_their_leaves_values(place, n_rows, n_features, depth):
    X = tables.features(n_rows, n_features)
    levels, bottom = random_tree(2, depth, n_features)
    space, layout = workspace(
        place.backend, X, np.zeros(n_rows), loss=SOFTMAX, base=(0.1, 0.2), max_nodes=bottom.stop
    )
    values = np.random.default_rng(0).standard_normal(bottom.stop)
    table = routes(*(route for level in levels for route in level), *map(leaf, bottom))
    counts = space.update_scores(table, values)

    rows = naive_rows(bins_of(X, layout), 2, levels)
    expected = np.repeat([[0.1], [0.2]], n_rows, axis=1)
    for rank, node in enumerate(bottom):
        expected[2 * rank // len(bottom), rows[node]] += values[node]
    assert np.array_equal(place.backend.vectors.get(space.current_scores()), expected.ravel())
    assert counts.tolist() == [0] * bottom.start + [len(rows[node]) for node in bottom]
