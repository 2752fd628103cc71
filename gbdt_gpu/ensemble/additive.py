"""Any model as a booster with a tree for each output, whose results are sums of leaves' values."""

from dataclasses import replace

import numpy as np

from gbdt_gpu.ensemble.classic import ADABOOST
from gbdt_gpu.ensemble.trees import Ensemble, with_values
from gbdt_gpu.ensemble.vector_leaves import with_scalar_leaves
from gbdt_gpu.formulas.elementary import safe_log


def margins(votes: np.ndarray) -> np.ndarray:
    """SAMME's decision values, in which a vote is 1 for its class, and adds up to 0 over all."""
    count = len(votes)
    return 2 * (votes[1:] - votes[:1]) if count == 2 else (count * votes - 1) / (count - 1)


def node_results(masses: np.ndarray, raw: bool) -> np.ndarray:
    """A single tree's probabilities or scores, shaped (outputs, nodes)."""
    by_node = masses.T / np.cumsum(masses.T, axis=0)[-1]
    if raw:
        by_node = safe_log(by_node)
    return by_node[1:] - by_node[:1] * raw if len(by_node) == 2 else by_node  # type: ignore[no-any-return]


def as_booster(ensemble: Ensemble, raw: bool = True) -> Ensemble:
    """With a tree for each output in each round. Its sums are the raw scores, but for rounding.

    Without `raw`, those of a single classifying tree are its probabilities.
    """
    trees, classic, count = ensemble.trees, ensemble.classic, len(ensemble.classes or ())
    if classic is None:
        return with_scalar_leaves(ensemble)
    if classic.learner == ADABOOST:
        assert ensemble.tree_weights is not None
        shares = ensemble.tree_weights / np.cumsum(ensemble.tree_weights)[-1:]
        trees = tuple(
            with_values(tree, line * share / (count - 1))
            for tree, share in zip(trees, shares, strict=True)
            for line in margins(1.0 * (tree["value"] == np.arange(count)[:, None]))
        )
    elif count:
        lines = node_results(classic.details[0].masses, raw)
        trees = tuple(with_values(trees[0], line) for line in lines)
    return replace(ensemble, trees=trees, classic=None, tree_weights=None)
