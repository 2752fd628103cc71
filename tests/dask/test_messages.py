"""What a worker sends, and waits for, grows with the logarithm of the number of workers."""

import math

import numpy as np
import pytest
from sklearn.metrics import median_absolute_error

from gbdt_gpu.training.fit import fit
from tests import workers
from tests.dask.test_same_model import NUMPY
from tests.tasks import TASKS, WAYS


@pytest.mark.parametrize("size", [1, 2, 3, 5, 6, 7, 8, 11, 64])
def test_sums_maxima_and_gathers_among_any_number_of_workers(size):
    large = np.arange(20_002).reshape(-1, 2)

    def job(collective):
        rank = collective.rank
        assert collective.gather(f"from {rank}") == [f"from {k}" for k in range(size)]
        assert collective.sum(3 ** (rank % 30)) == sum(3 ** (k % 30) for k in range(size))
        largest = collective.max([rank, -rank, np.nan if rank == size // 2 else 0])
        assert np.array_equal(largest, [size - 1, 0, np.nan], equal_nan=True)
        assert collective.counts["steps"] == 3 * math.ceil(math.log2(size))
        collective.counts.clear()
        mine = large * rank**2
        assert np.array_equal(collective.sum(mine), large * sum(k**2 for k in range(size)))
        assert np.array_equal(mine, large * rank**2)
        assert collective.counts["messages"] <= 2 * math.ceil(math.log2(size))
        assert collective.counts["bytes"] < 2 * large.nbytes
        assert collective.gather_on_first(rank) == ([] if rank else list(range(size)))

    workers.together(size, job)


def counts_of_round(size, params, arguments):
    """Each worker's, in the second round, with the rows as their own validation set."""
    cuts = np.arange(1, size) * len(arguments["X"]) // size
    params = params | NUMPY.params | {"n_estimators": 2, "max_depth": 2}

    def job(collective):
        data, totals = workers.dealt(arguments, cuts, range(size), collective), []
        noting = [lambda state: totals.append(collective.counts.copy())]
        fit(params, data, {"valid": data}, callbacks=noting)
        return totals[1] - totals[0]

    return workers.together(size, job)


ROUNDS = {
    "plain": ("logistic", {}),
    "GOSS and areas": ("logistic", WAYS["goss"] | {"eval_metric": ["auc", "aucpr"]}),
    "line search": ("l1", {"eval_metric": [median_absolute_error]}),
    "vector leaves": ("softmax", {"multi_strategy": "multi_output_tree"}),
}


@pytest.mark.parametrize("kind", ROUNDS)
def test_a_round_costs_the_same_more_for_each_doubling_of_the_workers(kind):
    name, params = ROUNDS[kind]
    arguments, params = TASKS[name].arrays(256), TASKS[name].params | params
    two = counts_of_round(2, params, arguments)[0]
    assert two["messages"] >= 3
    for size in (8, 64) if kind == "plain" else (8,):
        for counts in counts_of_round(size, params, arguments):
            # Nothing here is large enough to be summed in shares, which doubles the steps.
            assert counts["messages"] == counts["steps"] == two["messages"] * math.log2(size)


def test_only_workers_that_share_a_query_exchange_its_scores():
    arguments, params = TASKS["lambdarank"].arrays(256), TASKS["lambdarank"].params
    qid = np.arange(256) // 8
    apart = counts_of_round(8, params, arguments | {"qid": qid})
    qid[-1] = 0  # the first worker and the last now share a query
    shared = counts_of_round(8, params, arguments | {"qid": qid})
    more = [one["messages"] - other["messages"] for one, other in zip(shared, apart, strict=True)]
    assert more == [2, 0, 0, 0, 0, 0, 0, 2]  # for the objective, and for the metric
