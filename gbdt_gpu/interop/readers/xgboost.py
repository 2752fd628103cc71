"""`from_xgboost`."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding import Encoding
from gbdt_gpu.ensemble.fields import field, require
from gbdt_gpu.ensemble.trees import Ensemble, Notation, joined
from gbdt_gpu.interop.readers import sources
from gbdt_gpu.interop.readers.assembly import finished, require_sizes
from gbdt_gpu.interop.readers.columns import Categories, by_position, label, names_of
from gbdt_gpu.interop.readers.documents import read_either, read_json
from gbdt_gpu.interop.readers.drafts import Draft
from gbdt_gpu.interop.readers.level_sets import encode_levels
from gbdt_gpu.interop.readers.xgboost_categories import column_levels
from gbdt_gpu.interop.readers.xgboost_fields import integers, optional, singles, whole
from gbdt_gpu.interop.readers.xgboost_objectives import read_base_scores, read_objective
from gbdt_gpu.interop.readers.xgboost_trees import read_tree

_LATEST_MAJOR = 3
# Minor versions add and move these. One that is passed over could change the scores.
_BOOSTER_KEYS = {
    *("name", "model", "gbtree", "weight_drop"),
    *("gbtree_model_param", "trees", "tree_info", "iteration_indptr", "cats"),
}


def _content(source: Any) -> bytes:
    if sources.is_path(source):
        return sources.read_file(source, sources.XGBOOST)
    booster = source.get_booster() if hasattr(source, "get_booster") else source
    sources.require_booster(booster, "save_raw", sources.XGBOOST)
    return bytes(booster.save_raw("ubj"))


class _Saved:
    """The parts of a document, wherever its version has them."""

    def __init__(self, content: bytes, source: Any) -> None:
        document = read_either(content)
        require(isinstance(document, dict), "it is not an XGBoost model")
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
        # An estimator's arguments, or None for a bare booster. Files have few from 2.0 on.
        self.estimator: dict[str, Any] | None = None
        if hasattr(source, "get_booster"):
            self.estimator = {"missing": getattr(source, "missing", None)}
        elif "scikit_learn" in self._attributes:
            found = read_json(field(self._attributes, "scikit_learn", str))
            self.estimator = found if isinstance(found, dict) else {}

    def missing(self) -> float | None:
        """An estimator's NaN is its default, and so says nothing of sparse matrices."""
        own = (self.estimator or {}).get("missing")
        return float(own) if isinstance(own, numbers.Real) and not math.isnan(own) else None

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


def _zero_is_not_missing(trees: tuple[np.ndarray, ...], encoding: Encoding) -> bool:
    """Whether any split could send the two different ways."""
    nodes = joined(trees)
    differs = nodes["missing_left"] != (nodes["threshold"] >= 0)
    return bool(encoding.levels) or bool(differs[nodes["left"] != NONE].any())


def from_xgboost(
    source: Any,
    *,
    missing: float | None = None,
    best_iteration: bool | None = None,
    feature_names: Iterable[Any] | None = None,
    categories: Categories | None = None,
) -> Model:
    """Read a JSON or UBJSON file of XGBoost's `save_model`, a `Booster` or a fitted estimator.

    `missing` is as in XGBoost, whose files do not keep it; pass 0 for a model of sparse matrices.
    `best_iteration` says whether to cut the model where early stopping chose. By default an
    estimator's is cut and a booster's is not, as in their own `predict`. `feature_names` replaces
    the file's. `categories` lists, for any columns, their levels in the order of their codes.

    Anything that is damaged or has no equal here raises a ValueError. See docs/importing.md.
    """
    if missing is not None and not isinstance(missing, numbers.Real):
        raise TypeError(f"missing must be a number, got {missing!r}")
    if best_iteration is not None and not isinstance(best_iteration, bool):
        raise TypeError(f"best_iteration must be True or False, got {best_iteration!r}")
    with sources.importing(source) as notes:
        content = _content(source)
        saved = _Saved(content, source)
        learner, version, count = saved.learner, saved.version, saved.n_features
        objective, settings = read_objective(learner, version, notes)
        base_scores = read_base_scores(learner, version, objective, saved.n_outputs)
        missing = saved.missing() if missing is None else float(missing)
        rounds = list(zip(*saved.by_output(missing == 0), strict=True))
        best = saved.best_round(len(rounds), best_iteration, notes)
        drafts = [draft for own in rounds[:best] for draft in own]

        stored_names = optional(learner, "feature_names", []) or None
        names, types = (
            names_of(stored_names, feature_names, count),
            optional(learner, "feature_types", []),
        )
        require(len(types) in (0, count), "'feature_types' has the wrong length")
        given = by_position(categories, count, names)
        listed = column_levels(saved.model, version, (count, names), given)
        bare = {at: () for at, kind in enumerate(types) if kind == "c"}
        encoding = encode_levels(drafts, listed, bare, (count, names), missing == 0, len(content))
        if stored_names and encoding.code_columns and categories is None:
            notes.append(
                f"the levels of {label(names, encoding.code_columns[0])} are not stored, so it "
                "takes codes; for a frame's own levels, pass categories="
            )

        trees = tuple(draft.nodes for draft in drafts)
        words = (repr(missing).removesuffix(".0"),) if missing and not math.isnan(missing) else ()
        doubts = (missing is None or bool(words)) and _zero_is_not_missing(trees, encoding)
        ensemble = Ensemble(
            objective=objective,
            base_scores=base_scores,
            trees=trees,
            n_features=count,
            feature_names=names,
            encoding=replace(encoding, doubts_sparse=doubts),
            classes=None,
            params=settings,
            best_round=best,
            notation=Notation(words),
        )
        return finished(ensemble, source)
