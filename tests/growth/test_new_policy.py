"""A policy that the package does not know works once it is registered, with no other change."""

from typing import ClassVar
from unittest import mock

import numpy as np
import pytest

import gbdt_gpu as gg
from docs import parameters
from gbdt_gpu.growth.policies.base import POLICIES, Policy, register
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.table import POLICY_NAMES
from tests import tables


class Chain(Policy):
    """Of the newest leaves, split the one that gains more."""

    name = "chain"
    aliases = ("vine",)
    defaults: ClassVar = {"max_depth": 0, "max_leaves": 5}

    @staticmethod
    def check(params):
        if not params.max_leaves:
            raise ValueError("grow_policy 'chain' needs max_leaves")

    def batches(self, search):
        nodes = search.nodes
        for depth in range(self.max_splits):
            newest = nodes.open()
            newest = newest[nodes.depth[newest] == depth]
            if not len(newest):
                break
            by_gain = newest[np.argsort(-nodes.gain[newest], kind="stable")]
            yield by_gain[np.unique(nodes.output[by_gain], return_index=True)[1]]


@pytest.fixture(autouse=True)
def _registered():
    with mock.patch.dict(POLICIES), mock.patch.dict(POLICY_NAMES):
        register(Chain)
        yield


def test_it_grows_its_trees_on_each_backend(spec):
    X = tables.features(300, 4)
    y = tables.labels(X, "softmax")
    params = {"objective": "softmax", "grow_policy": "chain", "n_estimators": 2}
    model = gg.train({**params, "device": "cpu"}, gg.Dataset(X, y))
    assert model.fingerprint() == spec.train(X, y, **params).fingerprint()
    for tree in tables.trees(model):
        splits = tree["left"] >= 0
        assert splits.sum() == 4
        assert not (splits[1::2] & splits[2::2]).any()


def test_the_parameters_follow_what_it_declares():
    params = parse_params({"grow_policy": "vine"})
    assert (params.grow_policy, params.max_depth, params.max_leaves) == ("chain", 0, 5)
    with pytest.raises(ValueError, match="'chain' needs max_leaves"):
        parse_params({"grow_policy": "chain", "max_leaves": 0})
    with pytest.raises(ValueError, match=r"one of .*chain.*got 'wide'"):
        parse_params({"grow_policy": "wide"})
    assert ", chain |" in parameters.page()
