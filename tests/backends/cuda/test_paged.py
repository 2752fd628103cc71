"""Pages are added up on the device: what a round waits for, and that the model is the same."""

from collections import Counter

import numpy as np
import pytest
from scipy.sparse import csr_array

import gbdt_gpu as gg
from gbdt_gpu.backends.cuda import tuning
from gbdt_gpu.backends.cuda.paged import ResidentPagedWorkspace
from gbdt_gpu.boosting.sampling import RowSampler
from gbdt_gpu.data.binning.paging import Budget, PagePlan
from gbdt_gpu.params import parse_params
from tests import tables
from tests.conftest import Place
from tests.emulator.device import KernelFault

CPU = Place("cpu")
X = tables.features(900, 6)
FEW = {"n_estimators": 2, "max_depth": 3}
N_PAGES = 3


@pytest.fixture(autouse=True)
def _in_pages(monkeypatch):
    """On a GPU, in pinned memory, with room for the histograms and for any sample."""
    plan = Budget.plan

    def planned(budget, backend, layout, n_rows, sparse_per_row):
        if backend.uses_host_memory:
            return plan(budget, backend, layout, n_rows, sparse_per_row)
        rows = [slice(n_rows * k // N_PAGES, n_rows * (k + 1) // N_PAGES) for k in range(N_PAGES)]
        return PagePlan(rows, 0, np.inf, 0 if layout.n_sparse else budget.sample_rows)

    monkeypatch.setattr(Budget, "plan", planned)


@pytest.mark.parametrize("seed", range(6))
def test_every_way_to_grow(cuda, seed):
    random = np.random.default_rng(seed + 100 * (cuda.device == "cuda:1"))
    params = tables.random_params(random, 6) | {"n_estimators": 2}
    y = tables.labels(X, params["objective"])
    tables.assert_same_model(cuda.train(X, y, **params), CPU.train(X, y, **params))


@pytest.mark.parametrize(
    "params",
    [
        {
            "objective": "softmax",
            "sampling": "goss",
            "min_child_samples": 9,
            "colsample_bytree": 0.6,
        },
        {"subsample": 0.5, "max_bin": 1000, "colsample_bytree": 0.6, "grow_policy": "symmetric"},
        {"subsample": 0.5, "max_depth": 0, "max_leaves": 7, "objective": "l1"},
        {"objective": "softmax", "multi_strategy": "multi_output_tree", "booster": "gbtree"},
    ],
    ids=["goss", "wide", "by the host", "vector leaves"],
)
def test_with_sampled_rows_gathered(cuda, params):
    y = tables.labels(X, "softmax")
    tables.assert_same_model(cuda.train(X, y, **FEW | params), CPU.train(X, y, **FEW | params))


def test_sparse_rows_with_bundles_in_the_node_table(cuda, monkeypatch):
    monkeypatch.delattr(ResidentPagedWorkspace.__base__, "build_histograms")
    dense = tables.sparse_features(700)
    given = csr_array(dense), tables.sparse_labels(dense), tables.weights(700)
    params = FEW | {"min_child_samples": 4, "subsample": 0.8, "colsample_bytree": 0.7}
    tables.assert_same_model(cuda.train(*given, **params), CPU.train(*given, **params))


def counts_of_a_round(emulated, **params):
    device, marks = emulated.backend.gpu.device, []

    def mark(state):
        marks.append(Counter(device.counts))
        return state.round == 2  # so that the third is queued, as the second was

    data = gg.Dataset(X, tables.labels(X))
    gg.train(FEW | {"n_estimators": 3} | params | emulated.params, data, callbacks=mark)
    return marks[1] - marks[0]


@pytest.mark.parametrize(("params", "visits"), [({}, 4), ({"subsample": 0.3}, 2)], ids=str)
def test_a_round_downloads_only_the_tree_and_waits_only_for_pages(emulated, params, visits):
    counts = counts_of_a_round(emulated, **params)
    assert counts["page"] == visits * N_PAGES
    assert counts["sync"] == counts["page"] + 1
    assert counts["bytes down"] < 3000  # 15 nodes, and not one histogram
    assert counts["bytes up"] < 1.2 * visits * X.size  # the columns, and not the tiles
    assert counts["launch beside a copy"] >= counts["page"]
    assert counts["allocate"] == 0


def test_timing_the_launch_shapes_adds_no_page_twice(emulated, monkeypatch):
    monkeypatch.setattr(tuning, "LARGE", 1)
    monkeypatch.setattr(tuning.Tuner, "_recall", lambda _: False)
    y, device = tables.labels(X), emulated.backend.gpu.device
    device.counts.clear()
    model = emulated.train(X, y, **FEW | {"n_estimators": 3})
    assert device.counts["build_histograms"] > 3 * 3 * N_PAGES
    tables.assert_same_model(model, CPU.train(X, y, **FEW | {"n_estimators": 3}))


def test_a_sample_beyond_its_bound_is_a_fault_and_no_wrong_model(emulated, monkeypatch):
    monkeypatch.setattr(RowSampler, "most_rows", lambda *_: 100)
    with pytest.raises(KernelFault, match="trap"):
        emulated.train(X, tables.labels(X), subsample=0.5, **FEW)


@pytest.mark.parametrize("params", [{"subsample": 0.01}, {"subsample": 0.5}, {"sampling": "goss"}])
@pytest.mark.parametrize("n_rows", [10, 10**4, 10**9])
def test_the_bound_on_a_sample_holds_but_for_a_vanishing_chance(params, n_rows):
    from scipy.stats import binom

    top, chance = (0, params["subsample"]) if "subsample" in params else (n_rows // 5, 1 / 8)
    most = RowSampler(parse_params(params), n_rows).most_rows(n_rows)
    assert binom.sf(most - top, n_rows - top, chance) < 1e-30
    assert most <= 1.6 * (top + chance * n_rows) + 110
