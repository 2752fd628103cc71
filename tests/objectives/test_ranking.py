import itertools

import numpy as np
import pytest
from scipy.special import expit

import gbdt_gpu as gg
from tests import tables
from tests.conftest import Place
from tests.objectives.test_objectives import derivatives
from tests.tasks import TASKS, fit

CPU = Place("cpu")


def by_pairs(labels, scores, top, by_ndcg):
    """One query's derivatives, a pair at a time."""
    order, sums, mass = np.argsort(-scores), np.zeros((2, len(scores))), 0
    discounts = 1 / np.log2(2 + np.arange(len(order)))
    ideal = (2 ** np.sort(labels)[::-1] - 1)[:top] @ discounts[:top]
    for first, second in itertools.combinations(range(len(order)), 2):
        worse, better = sorted(order[[first, second]], key=lambda row: labels[row])
        if first < top and labels[worse] < labels[better]:
            lead, size = scores[better] - scores[worse], 1
            if by_ndcg:
                size = (2 ** labels[better] - 2 ** labels[worse]) / ideal / (0.01 + abs(lead))
                size *= discounts[first] - discounts[second]
            pull = size * expit(-lead)
            sums[:, [better, worse]] += [[-pull, pull], [pull * expit(lead)] * 2]
            mass += 2 * pull
    return sums * np.log2(1 + mass) / mass if mass else sums


@pytest.mark.parametrize("objective", ["lambdarank", "pairwise"])
@pytest.mark.parametrize("top", [3, 100])
def test_derivatives_against_a_loop_over_the_pairs(objective, top):
    arrays, scores = TASKS[objective].arrays(120), np.random.default_rng(0).normal(size=120)
    params = {"objective": objective, "lambdarank_truncation_level": top}
    actual = np.array(derivatives(params, gg.Dataset(**arrays), scores[:, None]))[..., 0]
    for query in set(arrays["qid"]):
        in_query = arrays["qid"] == query
        wanted = by_pairs(arrays["y"][in_query], scores[in_query], top, objective == "lambdarank")
        assert actual[:, in_query] == pytest.approx(wanted, abs=1e-12)


@pytest.mark.parametrize("objective", ["lambdarank", "pairwise"])
def test_queries_may_be_scattered_named_by_text_or_given_by_size(objective):
    task, arrays = TASKS[objective], TASKS[objective].arrays(200)
    X, y, qid = arrays["X"], arrays["y"], arrays["qid"]
    order, expected = np.argsort(qid, kind="stable"), fit(CPU, task, gg.Dataset(**arrays))
    for data in (
        gg.Dataset(X[order], y[order], group=np.unique(qid, return_counts=True)[1]),
        gg.Dataset(X, y, qid=[f"query {100 - number}" for number in qid]),
    ):
        tables.assert_same_model(fit(CPU, task, data), expected)


def test_a_query_longer_than_a_block_beside_queries_of_one_row(fast, spec):
    arrays = TASKS["lambdarank"].arrays(1200) | {"qid": np.maximum(np.arange(1200), 1100)}
    models = [
        fit(p, TASKS["lambdarank"], gg.Dataset(**arrays), n_estimators=2) for p in (fast, spec)
    ]
    tables.assert_same_model(*models)


def test_the_estimator():
    (X, y, qid), new = TASKS["pairwise"].arrays(600).values(), TASKS["pairwise"].arrays(300, seed=1)
    ranker = gg.GBDTRanker(n_estimators=10, max_depth=3)
    ranker.fit(X, y, qid=qid, eval_set=[(new["X"], new["y"])], eval_qid=[new["qid"]])
    assert ranker.model_.objective == "lambdarank"
    assert ranker.score(**new) == ranker.model_.history["valid_0"]["ndcg"][-1] > 0.8
    assert (ranker.predict(X) == ranker.model_.predict(X)).all()
    with pytest.raises(ValueError, match="pass qid"):
        ranker.fit(X, y)
    with pytest.raises(ValueError, match="add up to the 600 rows"):
        ranker.fit(X, y, group=qid)


@pytest.mark.parametrize("unit", [40, 1e9])
def test_pairwise_takes_large_labels_with_no_parameters(unit):
    X, qid = np.random.default_rng(0).normal(size=(600, 2)), np.arange(600) // 10
    y = np.round(np.abs(X[:, 0]) * unit)
    assert gg.GBDTRanker(objective="pairwise").fit(X, y, qid=qid).score(X, y, qid=qid) > 0.95


def test_ndcg_has_gains_of_two_to_any_label():
    X = np.arange(3.0)[:, None]
    ranker = gg.GBDTRanker(objective="pairwise", n_estimators=3, min_child_weight=0)
    score = ranker.fit(X, [2, 1, 0], qid=[0] * 3).score(X, [2000, 2001, 0], qid=[0] * 3)
    assert score == pytest.approx((1 + 2 / np.log2(3)) / (2 + 1 / np.log2(3)))
