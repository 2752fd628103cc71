import numpy as np
import pytest

from gbdt_gpu.backends.records import RowChoice
from gbdt_gpu.boosting.sampling import top_cutoff
from gbdt_gpu.formulas.random import chance_limit, derive
from tests import tables
from tests.backends.workspaces import read_gradients, read_rows, sibling_pairs, with_gradients


def test_the_generator_is_splitmix64():
    # The first outputs for the seed 1234567, as commonly published.
    assert derive(1234567, [0, 1]).tolist() == [6457827717110365317, 3203168211198807973]


@pytest.mark.parametrize("n_rows", [1, 33, 255, 257, 2049, 60_000])
@pytest.mark.parametrize("size", [2, 2**27], ids=["ties", "distinct"])
def test_the_largest_gradients_are_kept_and_the_rest_drawn_and_scaled(place, n_rows, size):
    gradients = np.random.default_rng(0).integers(-size, size, n_rows)
    space, _ = with_gradients(place.backend, np.zeros((n_rows, 1)), gradients, 3)
    count = n_rows // 5 + 1
    space.rank_rows(np.array([0]))
    space.choose_rows(RowChoice(2**63 + 5, chance_limit(0.25), top_cutoff(space, count), 2.5))

    top = np.argsort(-np.abs(gradients), kind="stable")[:count]
    drawn = np.setdiff1d(np.flatnonzero(derive(2**63 + 5, np.arange(n_rows)) < 2**62), top)
    assert sorted(read_rows(space, 0)) == sorted([*top, *drawn])
    quanta = read_gradients(space)[0]
    assert quanta[top].tolist() == [[g, 3] for g in gradients[top]]
    assert quanta[drawn].tolist() == [[round(g * 2.5), 8] for g in gradients[drawn].tolist()]


@pytest.mark.parametrize("chance", [0.0, 0.3])
def test_a_uniform_share(place, chance):
    space, _ = with_gradients(place.backend, np.zeros((20_000, 1)), np.ones(20_000))
    space.choose_rows(RowChoice(7, chance_limit(chance)))
    space.build_histograms(sibling_pairs({"node": 0, "slot": 0}))
    assert space.read_histograms(np.array([0]))[0][1, 1] == len(read_rows(space, 0))
    assert len(read_rows(space, 0)) == pytest.approx(20_000 * chance, rel=0.03)


@pytest.mark.parametrize("max_bin", [256, 4096])
def test_histograms_of_chosen_features(place, max_bin):
    X = tables.features(1100, 70)
    space, layout = with_gradients(place.backend, X, np.arange(1100), max_bin=max_bin)
    root = sibling_pairs({"node": 0, "slot": 1})
    space.build_histograms(root)
    whole = np.split(space.read_histograms(np.array([1]))[0], layout.offsets[1:-1])
    for chosen in ([69], range(0, 70, 2), range(3, 70), range(17)):
        space.choose_columns(np.array(chosen))
        space.build_histograms(root)
        assert (
            space.read_histograms(np.array([1]))[0] == np.concatenate([whole[f] for f in chosen])
        ).all()
