"""What XGBoost saved: its version, sizes, trees and attributes."""

import math
import numbers
from typing import Any

import numpy as np

from gbdt_gpu.ensemble.fields import field, require
from gbdt_gpu.interop import annotations
from gbdt_gpu.interop.readers.assembly import require_sizes
from gbdt_gpu.interop.readers.documents import read_either, read_json
from gbdt_gpu.interop.readers.drafts import Draft
from gbdt_gpu.interop.readers.xgboost_fields import integers, optional, singles, whole
from gbdt_gpu.interop.readers.xgboost_trees import read_tree

_LATEST_MAJOR = 3
# Minor versions add and move these. One that is passed over could change the scores.
_BOOSTER_KEYS = {
    *("name", "model", "gbtree", "weight_drop"),
    *("gbtree_model_param", "trees", "tree_info", "iteration_indptr", "cats"),
}


class Saved:
    """The parts of a document, wherever its version has them."""

    def __init__(self, content: bytes, source: Any) -> None:
        document = read_either(content)
        require(isinstance(document, dict), "it is not an XGBoost model")
        # The parameters of training, which only a live booster and a snapshot have.
        self.config = optional(document, "Config", {})
        live = source.get_booster() if hasattr(source, "get_booster") else source
        if hasattr(live, "save_config"):
            self.config = read_json(live.save_config())
        document = optional(document, "Model", document)  # beside "Config", in a snapshot
        self.learner = learner = field(document, "learner", dict)
        self.version = tuple(integers(document, "version", 3).tolist())
        require(
            self.version[0] <= _LATEST_MAJOR,
            f"it is from XGBoost {self.version[0]}, and this gbdt_gpu reads up to {_LATEST_MAJOR}",
        )
        self._booster = booster = field(learner, "gradient_booster", dict)
        kind = field(booster, "name", str)
        require(kind in ("gbtree", "dart"), f"its booster {kind!r:.60} is not one of trees")
        self.model = field(
            field(booster, "gbtree", dict) if kind == "dart" else booster, "model", dict
        )
        if unknown := (booster.keys() | self.model.keys()) - _BOOSTER_KEYS:
            raise ValueError(f"its booster has the unknown part {min(unknown)!r:.60}")
        sizes = field(learner, "learner_model_param", dict)
        self.n_features = whole(sizes, "num_feature")
        self.n_outputs = max(whole(sizes, "num_class"), whole(sizes, "num_target", 1))
        require_sizes(self.n_features, self.n_outputs)
        self._attributes = optional(learner, "attributes", {})
        self.extras = annotations.Annotations.from_document(
            read_json(optional(self._attributes, annotations.KEY, "{}")), self.n_features
        )
        # An estimator's arguments, or None for a bare booster. Files have few from 2.0 on.
        self.estimator: dict[str, Any] | None = None
        if hasattr(source, "get_booster"):
            self.estimator = source.get_params()
        elif "scikit_learn" in self._attributes:
            found = read_json(field(self._attributes, "scikit_learn", str))
            self.estimator = found if isinstance(found, dict) else {}

    @property
    def objective(self) -> str:
        return field(field(self.learner, "objective", dict), "name", str)

    def missing(self) -> float | None:
        """The number that is missing, if an estimator or an export from here names one."""
        number = (self.estimator or {}).get("missing")
        if isinstance(number, numbers.Real) and not math.isnan(number):
            return float(number)
        return self.extras.missing

    def by_output(self, zero_as_missing: bool) -> list[list[Draft]]:
        trees = field(self.model, "trees", list)
        count = whole(field(self.model, "gbtree_model_param", dict), "num_trees")
        require(len(trees) == count, "'trees' has the wrong length")
        outputs, weights = integers(self.model, "tree_info", count).tolist(), np.ones(count)
        # DART's weights lie beside the model up to 3.3, and in it from 3.4.
        holder = self.model if "weight_drop" in self.model else self._booster
        if "weight_drop" in holder or self._booster["name"] == "dart":
            weights = singles(holder, "weight_drop", count)
        # XGBoost places a tree by its id, and so the order of the list decides nothing.
        ids = [field(tree, "id", int) for tree in trees]
        require(sorted(ids) == list(range(count)), "the trees' ids are not their numbers")
        found: list[list[Draft]] = [[] for _ in range(self.n_outputs)]
        for at, output, weight in zip(np.argsort(ids), outputs, weights.tolist(), strict=True):
            drafts = read_tree(trees[at], self.n_features, weight, zero_as_missing)
            fits = len(drafts) in (1, self.n_outputs) and 0 <= output <= len(found) - len(drafts)
            require(fits, "a tree's output is out of range")
            for offset, draft in enumerate(drafts):
                found[output + offset].append(draft)
        require(len(set(map(len, found))) == 1, "its outputs have different numbers of trees")
        return found

    def best_round(self, n_rounds: int, wanted: bool | None, notes: list[str]) -> int | None:
        """Where to cut the model, in our rounds of one tree for each output."""
        if wanted is False or "best_iteration" not in self._attributes:
            return None
        parallel = whole(self.model["gbtree_model_param"], "num_parallel_tree", 0)
        best = (whole(self._attributes, "best_iteration") + 1) * parallel
        best = best or whole(self._attributes, "best_ntree_limit")
        if wanted or self.estimator is not None:
            return min(best, n_rounds)
        if best < n_rounds:
            notes.append(
                f"all {n_rounds} rounds are kept, as in Booster.predict, though early stopping "
                f"chose {best}; pass best_iteration=True or False"
            )
        return None
