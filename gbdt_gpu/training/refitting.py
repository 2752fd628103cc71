"""Give a model's leaves new values from other rows, and keep its splits.

The rounds are taken in order, as in training. Each leaf gets the step that the new rows call for
after the refitted rounds before it, and is then mixed with its old value.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.backends.vectors import lines
from gbdt_gpu.boosting.growing import check_finite
from gbdt_gpu.boosting.kept_rounds import Round, leaf_vectors_of, rounds_of
from gbdt_gpu.boosting.leaf_values import Leaves
from gbdt_gpu.boosting.settings import class_factors, monotone_directions, penalties_for
from gbdt_gpu.boosting.steps import Stepper
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.weights import refuse_outweighed_rows
from gbdt_gpu.ensemble.trees import Ensemble, forest_of, with_values
from gbdt_gpu.ensemble.vector_leaves import leaf_numbers
from gbdt_gpu.growth.searched_leaves import complete_tree
from gbdt_gpu.params import resolve_aliases
from gbdt_gpu.params.spec import Spec
from gbdt_gpu.training.prepare import PreparedFit, prepare
from gbdt_gpu.training.setting_up import memory_budget, without_dwarfing_weights

_DECAY_RATE = Spec(float, None, "", high=1)
# The parameters that have a say in a leaf's value, and that a refit may be given anew.
_OF_LEAVES = (
    *("objective", "learning_rate", "reg_lambda", "reg_alpha", "max_delta_step"),
    *("class_weight", "scale_pos_weight", "memory_limit"),
)


def _mixed(old: np.ndarray, new: np.ndarray, decay_rate: float) -> np.ndarray:
    return decay_rate * old + (1 - decay_rate) * new + 0.0  # no -0.0


class _Refit:
    """The new rows' scores, under the rounds that have been refitted so far."""

    def __init__(self, backend: Backend, prepared: PreparedFit, decay_rate: float) -> None:
        objective, params, model = prepared.objective, prepared.params, prepared.init_model
        assert model
        data = require_raw(prepared.data, "refitting")
        if params.class_weight is not None:
            data = data.weighted_by_class(class_factors(objective, data))
        refuse_outweighed_rows(data.targets)
        self._rows, self._decay_rate = TargetRows(backend.vectors, data.targets), decay_rate
        typical_rows = without_dwarfing_weights(backend, objective, self._rows)
        objective.settle(typical_rows)
        directions = monotone_directions(params, model.n_features, model.feature_names)
        rules = directions[model.encoding.sources(model.n_features)]
        self._rules = rules if rules.any() else None
        penalties = penalties_for(objective, typical_rows.targets)
        self._stepper = Stepper(objective, self._rows, rules, penalties, model.base_scores)
        # Each tree of a forest starts from the base scores, and two averaged fits count half each.
        self._feeds_back, self._rate = params.booster != "rf", params.learning_rate / params.n_fits
        budget = memory_budget(backend, objective, data.targets)
        self._table = budget.hold(backend, data.encoded(model.columns, backend))
        self.base_scores = model.base_scores
        is_searched = objective.pointwise and not callable(params.objective)
        if is_searched and params.base_score is None:  # or training did not fit it either
            self.base_scores = self._refitted_base(model.base_scores)
        self._scores = self._rows.vectors.put(data.targets.start(self.base_scores))

    def _refitted_base(self, old: np.ndarray) -> np.ndarray:
        """By the step of one leaf with all rows. Their best constant is infinite without events."""
        rows, vectors = self._rows, self._rows.vectors
        one_leaf = Leaves([vectors.zeros(rows.size)] * len(old), n_leaves=1)
        steps = self._stepper.of_leaves(vectors.put(rows.targets.start(old)), None, one_leaf)[:, 0]
        check_finite(steps, "base scores", index=0)
        return old + (1 - self._decay_rate) * steps  # type: ignore[no-any-return]

    def _leaves_in(self, trees: list[np.ndarray]) -> Leaves:
        numbered = [with_values(tree, leaf_numbers(tree["left"])) for tree in trees]
        by_row = self._rows.vectors.zeros(len(trees) * self._rows.size)
        if self._rows.size:
            self._table.add(forest_of(numbered, np.zeros(len(trees))), by_row)
        return Leaves(lines(by_row, len(trees)), n_leaves=(max(map(len, trees)) + 1) // 2)

    def _refitted_tree(self, tree: np.ndarray, new: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
        """Constraints hold for the old values and for the new, and so for their mix."""
        is_leaf = tree["left"] == NONE
        old = tree["value"][is_leaf]
        new = np.where(n_rows[: len(old)] > 0, new[: len(old)], old)
        new = complete_tree(tree, self._rules, new)[is_leaf]
        return with_values(tree, complete_tree(tree, None, _mixed(old, new, self._decay_rate)))

    @np.errstate(over="ignore", invalid="ignore")
    def next_round(self, index: int, kept: Round) -> Round:
        """A leaf that no new row reaches keeps its value."""
        leaves = self._leaves_in(kept.trees)
        values = self._stepper.of_leaves(self._scores, None, leaves) * self._rate
        check_finite(values, "leaf values", index)
        n_rows = leaves.n_rows(self._rows)
        if (old := kept.leaf_vectors) is not None:
            vectors = _mixed(old, np.where(n_rows.T > 0, values.T, old), self._decay_rate)
            refitted, values = replace(kept, leaf_vectors=np.ascontiguousarray(vectors)), vectors.T
        else:
            refitted = Round(list(map(self._refitted_tree, kept.trees, values, n_rows)), None)
            for line, tree in zip(values, refitted.trees, strict=True):
                line[: (len(tree) + 1) // 2] = tree["value"][tree["left"] == NONE]
        if self._feeds_back:
            leaves.add(self._rows, values, self._scores)
        return refitted


def check_request(model: Ensemble, decay_rate: Any, params: Mapping[str, Any]) -> None:
    """All that can be told without the rows."""
    _DECAY_RATE.check("decay_rate", decay_rate)
    if model.classic:
        learner = model.classic.learner
        raise ValueError(
            f"refit is for boosted trees, not for the learner {learner!r}; fit it anew"
        )
    params = resolve_aliases(params)
    for name in params.keys() - _OF_LEAVES:
        raise ValueError(f"a refit takes only {', '.join(_OF_LEAVES)} in params; got {name!r}")
    if model.objective == "custom" and "objective" not in params:
        raise ValueError("the model has a custom objective; pass it in params={'objective': ...}")
    if params.get("learning_rate", model.params.get("learning_rate")) is None:
        raise ValueError(
            "the model does not record its learning rate; pass it in params={'learning_rate': ...}"
        )


def refit(
    backend: Backend, model: Ensemble, data: RawData, decay_rate: float, params: Mapping[str, Any]
) -> Ensemble:
    """`params` take the place of the model's own. The rows may lie with several workers."""
    check_request(model, decay_rate, params)
    params = {"learning_rate": model.params.get("learning_rate")} | resolve_aliases(params)
    # The shift made up for splits that were found on the same rows as their leaves' values.
    model = replace(model, params=model.params | {"quantile_shift": None})
    prepared = prepare(params, data, init_model=model)
    assert prepared.init_model
    model, is_forest = prepared.init_model, prepared.params.booster == "rf"
    fit = _Refit(backend, prepared, float(decay_rate))
    rounds = []
    for index, kept in enumerate(rounds_of(model, as_grown=is_forest)):
        data.targets.collective.check()
        rounds.append(fit.next_round(index, kept))
    trees = tuple(tree for kept in rounds for tree in kept.trees)
    grown = tuple(tree["value"].copy() for tree in trees) if is_forest else None
    if grown:
        trees = tuple(with_values(tree, tree["value"] * (1 / len(rounds))) for tree in trees)
    recorded = prepared.params.values() | {"objective": model.objective}
    return replace(
        model,
        params=model.params | {name: recorded[name] for name in recorded.keys() & params.keys()},
        base_scores=fit.base_scores,
        trees=trees,
        leaf_vectors=leaf_vectors_of(rounds),
        grown=grown,
        has_offsets=data.targets.offsets is not None,
        # All that told of the old leaves.
        tree_weights=None,
        history={},
        best_round=None,
        trial_log=None,
        intervals=None,
    )
