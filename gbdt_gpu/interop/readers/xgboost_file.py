"""From the document that XGBoost saved to a model."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.ensemble.checks import convert, require
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.annotations import Annotations
from gbdt_gpu.interop.readers import inherited, xgboost_schema
from gbdt_gpu.interop.readers.assembly import finished, require_sizes
from gbdt_gpu.interop.readers.category_sets import encode_categories
from gbdt_gpu.interop.readers.columns import Categories, Columns
from gbdt_gpu.interop.readers.documents import read_either, read_json
from gbdt_gpu.interop.readers.drafts import Draft
from gbdt_gpu.interop.readers.xgboost_categories import check_codes_only, stored_categories
from gbdt_gpu.interop.readers.xgboost_objectives import read_objective
from gbdt_gpu.interop.readers.xgboost_trees import read_tree

_LATEST_MAJOR = 3


class XGBoostFile:
    """The parts of a document, wherever its version has them. Warnings are added to `notes`."""

    def __init__(self, content: bytes, source: Any, notes: list[str]) -> None:
        self._size, self._source, self._notes = len(content), source, notes
        outer = read_either(content)
        require(isinstance(outer, dict), "it is not an XGBoost model")
        # The parameters of training, which only a live booster and a snapshot have.
        self._config = outer.get("Config", {})
        live = source.get_booster() if hasattr(source, "get_booster") else source
        if hasattr(live, "save_config"):
            self._config = read_json(live.save_config())
        document = convert(outer.get("Model", outer), xgboost_schema.Document)
        self._version, major = document.version, document.version[0]
        too_new = f"it is from XGBoost {major}, and this gbdt_gpu reads up to {_LATEST_MAJOR}"
        require(major <= _LATEST_MAJOR, too_new)
        self._learner = learner = convert(document.learner, xgboost_schema.Learner, strict=False)
        kind = learner.gradient_booster.get("name")
        require(kind in ("gbtree", "dart"), f"its booster {kind!r:.60} is not one of trees")
        self._booster = convert(learner.gradient_booster, xgboost_schema.Booster)
        if (forest := (self._booster.gbtree or self._booster).model) is None:
            raise ValueError("its booster has no 'model'")
        self._forest, sizes = forest, learner.learner_model_param
        self._counts = convert(forest.gbtree_model_param, xgboost_schema.ForestSizes, strict=False)
        self._n_features = sizes.num_feature
        self._n_outputs = max(sizes.num_class, sizes.num_target)
        require_sizes(self._n_features, self._n_outputs)
        self._extras = Annotations.parse(read_json(learner.attributes.gbdt_gpu), self._n_features)
        # An estimator's arguments, or None for a bare booster. Files have few from 2.0 on.
        self._arguments = source.get_params() if live is not source else None
        if self._arguments is None and learner.attributes.scikit_learn is not None:
            stored = read_json(learner.attributes.scikit_learn)
            self._arguments = stored if isinstance(stored, dict) else {}

    def _missing(self) -> float | None:
        """The number that is missing, if an estimator or an export from here names one."""
        number = (self._arguments or {}).get("missing")
        if isinstance(number, numbers.Real) and not math.isnan(number):
            return float(number)
        return self._extras.missing

    def _rounds(self, zero_as_missing: bool) -> list[tuple[Draft, ...]]:
        """Our rounds have one tree for each output, whatever XGBoost's had."""
        forest, count = self._forest, self._counts.num_trees
        require(len(forest.trees) == count, "'trees' has the wrong length")
        weights = self._booster.weight_drop if forest.weight_drop is None else forest.weight_drop
        if weights is None:
            weights = [] if self._booster.name == "dart" else [1.0] * count
        require(len(weights) == count, "'weight_drop' has the wrong length")
        require(len(forest.tree_info) == count, "'tree_info' has the wrong length")
        # XGBoost places a tree by its id, and so the order of the list decides nothing.
        trees = sorted(forest.trees, key=lambda tree: tree.id)
        require([tree.id for tree in trees] == list(range(count)), "the trees' ids are not 0, 1, …")
        by_output: list[list[Draft]] = [[] for _ in range(self._n_outputs)]
        for tree, output, weight in zip(trees, forest.tree_info, weights, strict=True):
            drafts = read_tree(tree, self._n_features, weight, zero_as_missing)
            in_range = 0 <= output <= self._n_outputs - len(drafts)
            require(in_range and len(drafts) in (1, len(by_output)), "a tree's output is unknown")
            for position, draft in enumerate(drafts, output):
                by_output[position].append(draft)
        require(len(set(map(len, by_output))) == 1, "its outputs have different numbers of trees")
        return list(zip(*by_output, strict=True))

    def _best_round(self, n_rounds: int, best_iteration: bool | None) -> int | None:
        """Where to cut the model, in our rounds."""
        attributes = self._learner.attributes
        if best_iteration is False or attributes.best_iteration is None:
            return None
        best = (attributes.best_iteration + 1) * self._counts.num_parallel_tree
        if not (best := best or attributes.best_ntree_limit or 0):
            raise ValueError("'best_ntree_limit' is absent")
        if best_iteration or self._arguments is not None:
            return min(best, n_rounds)
        if best < n_rounds:
            self._notes.append(
                f"all {n_rounds} rounds are kept, as in Booster.predict, though early stopping "
                f"chose {best}; pass best_iteration=True or False"
            )
        return None

    def to_model(
        self,
        missing: float | None,
        best_iteration: bool | None,
        feature_names: Iterable[Any] | None,
        categories: Categories | None,
    ) -> Model:
        """The arguments are those of `from_xgboost`."""
        learner, version, notes = self._learner, self._version, self._notes
        objective, settings, base_scores = read_objective(learner, version, self._n_outputs, notes)
        missing = self._missing() if missing is None else float(missing)
        rounds = self._rounds(zero_as_missing=missing == 0)
        best_round = self._best_round(len(rounds), best_iteration)
        drafts = [draft for round_drafts in rounds[:best_round] for draft in round_drafts]

        columns = Columns(self._n_features, learner.feature_names or None, feature_names)
        types = learner.feature_types
        require(len(types) in (0, columns.count), "'feature_types' has the wrong length")
        replaced = columns.by_position(categories)
        encoding = encode_categories(
            drafts,
            columns,
            stored_categories(self._forest.cats.enc, version, columns, replaced) | replaced,
            codes_only={column: () for column, kind in enumerate(types) if kind == "c"},
            zero_as_missing=missing == 0,
            file_size=self._size,
        )
        if learner.feature_names and encoding.code_columns and categories is None:
            check_codes_only(columns.label(encoding.code_columns[0]), version, notes)

        words = (repr(missing).removesuffix(".0"),) if missing and not math.isnan(missing) else ()
        params, constraints = inherited.of_xgboost(
            self._config, self._arguments or {}, learner.objective["name"]
        )
        # A forest's rate and samples would not suit the boosted rounds that its trees become.
        is_forest = self._counts.num_parallel_tree > 1
        ensemble = Ensemble(
            objective=objective,
            base_scores=base_scores,
            trees=tuple(draft.nodes for draft in drafts),
            n_features=columns.count,
            feature_names=columns.names,
            encoding=replace(encoding, absent_as_missing=missing is None or bool(words)),
            classes=None,
            params=settings if is_forest else params | settings,
            offsets_replace_base=bool(base_scores.any()),
            best_round=best_round,
            notation=Notation(words),
        )
        return finished(ensemble, self._source, self._extras, constraints)
