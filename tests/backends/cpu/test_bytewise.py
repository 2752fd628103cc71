"""Prediction by tests of bytes gives the bits of NumPy's walk, for trees of every kind."""

import numpy as np
import pytest

from gbdt_gpu.backends.cpu.backend import CpuBackend
from gbdt_gpu.backends.cpu.inference import byte_plan, held
from gbdt_gpu.backends.cpu.inference.byte_plan import BY_LOOKUP, BY_MASKED_SPLITS, BY_SPLITS, WALKED
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.reference.backend import ReferenceBackend
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.ensemble.trees import TREE_NODE, forest_of

# Features 0 and 1 are numbers; 2 is categories, and is split as a number too.
THRESHOLDS = np.append(np.linspace(-3, 3, 1500), [np.inf, -0.0, 1e-60, 1e60])


def random_tree(random, n_leaves, n_tests=10_000, categories=False, chain=False):
    tests = np.zeros(min(n_tests, 2 * n_leaves), TREE_NODE)
    tests["feature"] = random.integers(0, 3, len(tests))
    tests["threshold"] = random.choice(THRESHOLDS, len(tests))
    tests["missing_left"] = random.integers(0, 2, len(tests))
    if categories:
        by_set = tests["feature"] == 2
        tests["categories"][by_set] = np.frombuffer(random.bytes(32 * by_set.sum()), "V32")
    tree, leaves = random.choice(tests, 2 * n_leaves - 1), [0]
    tree["left"], tree["value"] = NONE, random.normal(size=len(tree))
    for left in range(1, len(tree), 2):
        tree["left"][leaves.pop(-1 if chain else random.integers(len(leaves)))] = left
        leaves += [left, left + 1]
    tree["categories"][leaves] = bytes(32)
    return tree


def rows_at_the_thresholds(random, n_rows, dtype):
    with np.errstate(over="ignore"):
        at = THRESHOLDS.astype(dtype)
    near = np.concatenate([at, np.nextafter(at, dtype(-np.inf)), np.nextafter(at, dtype(np.inf))])
    X = random.choice(np.append(near, [-np.inf, np.inf, 0] * 30), (n_rows, 4)).astype(dtype)
    X[:, 2] = random.integers(0, 256, n_rows)
    X[random.random(X.shape) < 0.1] = np.nan
    return X


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "n_outputs"), [(1, 1), (257, 3), (3000, 1)])
def test_every_method_in_any_order(dtype, n_rows, n_outputs, monkeypatch):
    random = np.random.default_rng(n_rows)
    trees = [random_tree(random, size) for size in (1, 2, 3, 40, 129, 255, 256, 256, 257, 600)]
    trees += [random_tree(random, size, categories=True) for size in (2, 30, 100, 256, 300)]
    trees += [random_tree(random, 64, count, categories=True) for count in (1, 4, 8, 9)]
    trees += [random_tree(random, 256, chain=True), random_tree(random, 256, n_tests=8)]
    forest = forest_of([trees[k] for k in random.permutation(63) % 21], np.arange(n_outputs) / 3)
    plan = byte_plan.plan_for(forest)
    assert set(plan.methods) == {WALKED, BY_SPLITS, BY_MASKED_SPLITS, BY_LOOKUP}
    assert plan.sources["height"].max() > 8

    monkeypatch.setattr(held, "_plan_worth_using", lambda *_: plan)
    monkeypatch.setattr(held, "PAGE_BYTES", 20_000)
    table = as_input(rows_at_the_thresholds(random, n_rows, dtype)).table
    expected = ReferenceBackend().predict(table, forest, None)
    assert CpuBackend(2).predict(table, forest, None).tobytes() == expected.tobytes()


def test_a_forest_is_planned_for_many_rows_and_never_used_so_for_few():
    random = np.random.default_rng(0)
    forest = forest_of([random_tree(random, 30) for _ in range(50)], np.zeros(1))
    assert held._plan_worth_using(forest, 300) is None
    plan = held._plan_worth_using(forest, 100_000)
    assert plan is not None
    assert held._plan_worth_using(forest, 300) is plan
    assert held._plan_worth_using(forest, 1) is None


def test_a_model_with_unbinned_thresholds_gets_no_huge_tables():
    random = np.random.default_rng(0)
    trees = [random_tree(random, 200) for _ in range(100)]
    for tree in trees:
        tree["threshold"] = random.normal(size=len(tree))
    assert byte_plan.plan_for(forest_of(trees, np.zeros(1))) is None


@pytest.mark.parametrize("sizes", [[1, 1], [300, 1]])
def test_without_a_small_tree_that_splits_there_is_no_plan(sizes):
    random = np.random.default_rng(0)
    forest = forest_of([random_tree(random, size) for size in sizes], np.zeros(1))
    assert held._plan_worth_using(forest, 10**8) is None
