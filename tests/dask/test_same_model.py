"""However the rows are shared among workers, the model is that of one process."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import median_absolute_error

import gbdt_gpu as gg
from gbdt_gpu.backends.reference.vectors import ReferenceVectors
from gbdt_gpu.data.targets.shared_vectors import SharedVectors
from gbdt_gpu.training.fit import fit
from tests import tables, workers
from tests.conftest import Place
from tests.tasks import TASKS, WAYS

CPU, NUMPY = Place("cpu"), Place("numpy")
# Uneven, out of order, one empty and one of a single row; and a worker without rows.
CUTS, OWNERS = (40, 40, 41, 250), (1, 3, 0, 1, 0)
FOUR = [CPU, NUMPY, CPU, CPU]
FEW = {"n_estimators": 3, "max_depth": 4}


def with_words(arguments):
    X = arguments["X"]
    words = np.array([f"w{number}" for number in np.round(np.nan_to_num(X[:, 0]) * 30)], object)
    few = np.where(np.arange(len(X)) < 45, None, np.where(X[:, 1] > 0, "up", "down"))
    few[-9:] = "only here"
    day = np.where(np.arange(len(X)) < 41, np.nan, np.round(X[:, 3] * 9))
    day = day.astype("datetime64[D]").astype("datetime64[ns]")  # pandas 2.2 can trip over NaN
    return arguments | {"X": pd.DataFrame(X, columns=[*"abcd"]).assign(e=words, f=few, g=day)}


def check(params, arguments, valid=None, places=FOUR, cuts=CUTS, owners=OWNERS):
    params = FEW | params
    shared = valid and (valid, (30,), (len(places) - 1, 0))
    on_workers = workers.trained(places, params, arguments, cuts, owners, shared)
    expected = gg.train(params | CPU.params, gg.Dataset(**arguments), valid and gg.Dataset(**valid))
    tables.assert_same_model(on_workers, expected)
    assert pickle.dumps(on_workers) == pickle.dumps(expected)
    return on_workers


def weights_with_zeros(n_rows):
    """All of one block's are zero."""
    return tables.weights(n_rows) * (np.arange(n_rows) % 7 > 0) * (np.arange(n_rows) != 40)


@pytest.mark.parametrize("name", [name for name in TASKS if name != "cox"])
def test_every_objective_with_words_weights_and_a_validation_set(name):
    task = TASKS[name]
    arguments, valid = (
        with_words(task.arrays(n) | {"weight": weights_with_zeros(n)}) for n in (400, 120)
    )
    check(task.params, arguments, valid)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", ["softmax", "l1"])
def test_every_way_with_offsets_and_a_held_out_share(name, way):
    arguments = with_words(TASKS[name].arrays(400)) | {"base_margin": np.linspace(0, 1, 400)}
    model = check(TASKS[name].params | WAYS[way] | {"early_stopping_rounds": 1}, arguments)
    assert model.best_round


@pytest.mark.parametrize("seed", range(12))
def test_every_way_to_grow(seed):
    random, X = np.random.default_rng(seed), tables.features(400, 6)
    params = tables.random_params(random, 6)
    check(
        params,
        {"X": X, "y": tables.labels(X, params["objective"])},
        None,
        FOUR[:3],
        CUTS,
        random.integers(0, 3, 5),
    )


@pytest.mark.parametrize(
    "params", [{}, {"zero_as_missing": True}, {"max_conflict_rate": 0.02}], ids=str
)
def test_sparse_rows_beyond_the_sample(params, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.binning.sample.SAMPLE_ROWS", 150)
    X = tables.sparse_features(400)
    arguments = {"X": csr_array(X), "y": tables.sparse_labels(X), "weight": weights_with_zeros(400)}
    check(params | {"min_child_samples": 3, "colsample_bytree": 0.8}, arguments)


def test_a_class_that_one_worker_has_and_metrics_of_the_whole(monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.binning.sample.SAMPLE_ROWS", 150)
    arguments = with_words(TASKS["softmax"].arrays(400))
    arguments["y"][:5] = 3
    metrics = {"eval_metric": ["auc", "average_precision", "aucpr", "merror"]}
    metrics |= {"class_weight": "balanced"}
    assert check({"objective": "softmax", **metrics}, arguments, arguments).n_outputs == 4


def test_the_users_own_objective_and_metric():
    arguments, objective = (
        TASKS["l1"].arrays(400),
        lambda scores, labels: (scores - labels, 1 + 0 * scores),
    )
    check({"objective": objective, "eval_metric": [median_absolute_error]}, arguments, arguments)


@pytest.mark.parametrize("together", [True, False])
def test_ranking_with_queries_on_one_worker_or_on_several(together):
    arguments = TASKS["lambdarank"].arrays(400)
    if together:
        arguments["qid"] = np.array([f"q{n // 10}" for n in range(400)])
    params = {
        "objective": "lambdarank",
        "eval_metric": ["ndcg@5", "map"],
        "validation_fraction": 0.3,
    }
    check(params, arguments, cuts=(40, 40, 50, 250))


def test_many_rows_of_each_category_are_summed_by_permutation_bucket():
    X = np.random.default_rng(0).integers(0, 3, (5000, 1))
    arguments = {"X": X, "y": X[:, 0] + tables.weights(5000)}
    check({"categorical_features": [0], "max_cat_to_sets": 0}, arguments)


@pytest.mark.parametrize("name", ["logistic", "l1"])
def test_a_gpu_beside_cpus_and_in_pages(cuda, name):
    arguments, params = with_words(TASKS[name].arrays(400)), TASKS[name].params | WAYS["goss"]
    params |= {"n_estimators": 2, "memory_limit": 30_000 if name == "l1" else None}
    check(params, arguments, arguments, [CPU, cuda], (100, 250), (1, 0, 1))


def test_only_the_sample_leaves_a_worker(monkeypatch):
    monkeypatch.setattr("gbdt_gpu.data.binning.sample.SAMPLE_ROWS", 50)

    def sent(n_rows):
        X = np.random.default_rng(0).integers(0, 3, (n_rows, 3))
        params = (
            FEW
            | {"objective": "l1", "categorical_features": [0], "max_cat_to_sets": 0}
            | {"validation_fraction": 0.2, "sampling": "goss", "max_depth": 1}
        )

        def job(collective):
            data = workers.dealt(
                {"X": X, "y": tables.labels(X)}, (n_rows // 2,), (0, 1), collective
            )
            fit(params, data, backend=CPU.backend)
            return collective.counts["bytes"]

        return workers.together(2, job)[0]

    assert sent(200_000) < sent(10_000) + 100_000


@pytest.mark.parametrize("quantile", [1e-9, 0.1, 1 / 3, 0.5, 1.0])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantiles_from_counts_are_those_from_sorting(quantile, weighted):
    random = np.random.default_rng(0)
    values = random.choice([-np.inf, -0.0, 0.0, 5e-324, *random.normal(size=30)], 300)
    groups, weights = (
        random.integers(0, 9, 300),
        random.integers(0, 2**40, 300) * 1.0 * (values != 0),
    )

    def job(collective):
        share = slice(collective.rank, None, 3)
        arguments = values[share], weights[share] if weighted else None, groups[share]
        vectors = SharedVectors(ReferenceVectors(), collective, len(values[share]))
        return vectors.quantiles(*arguments, 10, quantile)

    expected = ReferenceVectors().quantiles(
        values, weights if weighted else None, groups, 10, quantile
    )
    assert workers.together(3, job)[0].tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    "params", [{"objective": "cox"}, {"objective": "aft", "eval_metric": "concordance"}], ids=str
)
def test_what_needs_all_rows_in_order_is_refused(params):
    arguments = TASKS["cox"].arrays(400)
    with pytest.raises(ValueError, match=r"'(cox|concordance)' .* cannot run on Dask"):
        check(params, arguments, arguments)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"X": pd.DataFrame({"b": ["x"]})}, "partition 1 has other columns"),
        ({"X": pd.DataFrame({"a": [1.0]})}, "'a' holds numbers in partition 1, but text"),
        ({"weight": [1.0]}, "partitions differ"),
        ({"y": [np.nan]}, "partition 1: labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_partitions_that_disagree(other, message):
    first = {"X": pd.DataFrame({"a": ["x"]}), "y": [1.0]}
    with pytest.raises((ValueError, TypeError), match=message):
        workers.together(
            2, lambda t: workers.share_of({t.rank: first | (other if t.rank else {})}, 2, t)
        )
