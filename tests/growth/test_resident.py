"""Trees that grow in a device's node table are those that the host grows."""

import numpy as np
import pytest

import gbdt_gpu as gg
from gbdt_gpu.backends.cuda.workspace import CudaWorkspace
from gbdt_gpu.growth.grower import Grower
from gbdt_gpu.growth.policies import leafwise
from tests import tables


def assert_same(place, spec, X, y, **params):
    model = place.train(X, y, **params)
    tables.assert_same_model(model, spec.train(X, y, **params))
    return model


@pytest.mark.parametrize("policy", ["depthwise", "symmetric"])
def test_large_nodes_are_shared_among_blocks_with_counts_and_bundles(cuda, spec, policy):
    X = tables.sparse_features(11_000, rare=0, groups=(4,))
    params = {"n_estimators": 1, "max_depth": 4, "min_child_samples": 700, "grow_policy": policy}
    assert_same(cuda, spec, X, tables.sparse_labels(X, "logistic"), objective="logistic", **params)


def test_a_limit_on_leaves_holds_for_each_of_more_nodes_than_a_block_has_threads(cuda, spec):
    X = tables.features(600, 1, missing=0)
    params = {"objective": "softmax", "n_estimators": 1, "max_depth": 6, "min_child_weight": 0}
    model = assert_same(cuda, spec, X, np.arange(600) % 40, max_leaves=9, **params)
    assert max(map(len, tables.trees(model))) == 17


def test_a_table_that_fills_up_is_enlarged(cuda, spec, monkeypatch):
    monkeypatch.setattr(leafwise, "_TRIED_AT_FIRST", 1)
    sizes, open_table = [], Grower._open

    def watched(grower, plan):
        sizes.append(plan.max_nodes)
        open_table(grower, plan)

    monkeypatch.setattr(Grower, "_open", watched)
    X = tables.features(900, 4)
    params = {"grow_policy": "leafwise", "max_leaves": 30, "colsample_bytree": 0.7}
    assert_same(cuda, spec, X, tables.labels(X), n_estimators=2, subsample=0.8, **params)
    assert sizes == [59, 236]


def test_gradients_are_stored_again_only_when_their_scale_has_changed(emulated, spec):
    X, counts, stored = tables.features(1024, 2), emulated.backend.gpu.device.counts, []
    y, params = np.where(np.isnan(X[:, 0]), 3.0, -3.0), {"base_score": 0, "learning_rate": 0.2}
    params |= {"n_estimators": 5, "max_depth": 1}
    note = [lambda _: stored.append(counts["compute_gradients", "sectors changed"])]
    model = gg.train(params | emulated.params, gg.Dataset(X, y), callbacks=note)
    tables.assert_same_model(model, spec.train(X, y, **params))
    # The largest gradient goes from 3 by 2.4 and 1.9 to 1.5 and 1.2. When a round ends, the next
    # has been queued; but none follows the last.
    assert np.round(np.diff(stored) * 32 / (12 * len(X))).tolist() == [2, 1, 1, 0]


def test_the_last_levels_histograms_are_not_stored(emulated):
    X, counts = np.random.default_rng(0).random((2000, 8)), emulated.backend.gpu.device.counts

    def histograms_written(depth):
        before = counts["build_and_search", "sectors changed"]
        emulated.train(X, X.sum(axis=1), n_estimators=1, max_depth=depth)
        return (counts["build_and_search", "sectors changed"] - before) * 32 / (8 * 256 * 16)

    # The root has one, and its children have two.
    assert round(histograms_written(3) - histograms_written(2)) == 2


def test_trees_that_cannot_be_queued_are_grown_by_batches(emulated, spec):
    X, counts = tables.features(300, 3), emulated.backend.gpu.device.counts
    before = counts.copy()
    assert_same(emulated, spec, X, tables.labels(X), n_estimators=2, max_depth=0, max_leaves=9)
    assert (counts - before)["partition_rows"] > 0 == (counts - before)["divide_nodes"]


def test_a_later_round_by_batches_may_choose_more_columns_than_the_first(cuda, spec, monkeypatch):
    monkeypatch.setattr("gbdt_gpu.growth.search._MAX_SLOTS", 2)
    X, widths, choose = tables.features(200, 3), [], CudaWorkspace.choose_columns

    def watched(workspace, columns):
        widths.append(len(columns))
        choose(workspace, columns)

    monkeypatch.setattr(CudaWorkspace, "choose_columns", watched)
    params = {"objective": "softmax", "n_estimators": 2, "max_depth": 2, "random_state": 260}
    assert_same(cuda, spec, X, tables.labels(X, "softmax"), colsample_bytree=0.4, **params)
    assert widths == [2, 3]
