"""From a model file's JSON to an `Ensemble`.

A file is untrusted. `schema` has its keys and types, and this module checks what they mean: above
all, every number that a compiled loop will use as an index.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES, NONE
from gbdt_gpu.data.encoding.arithmetic import Arithmetic
from gbdt_gpu.data.encoding.calendar import DATES
from gbdt_gpu.data.encoding.encoder import SETS, Encoding, Lookup
from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.data.encoding.pairs import Pair
from gbdt_gpu.data.targets.classes import WRITTEN
from gbdt_gpu.ensemble import schema
from gbdt_gpu.ensemble.checks import convert, require, require_distinct
from gbdt_gpu.ensemble.classic import ADABOOST, CART, Classic, Details, outputs_for
from gbdt_gpu.ensemble.trees import NODE_ARRAYS, TREE_NODE, Ensemble, Intervals, fingerprint
from gbdt_gpu.ensemble.trial_log import Trial, TrialLog


def _floats(values: Sequence[Any], key: str, count: int) -> np.ndarray:
    require(len(values) == count, f"{key!r} has the wrong length")
    return np.array(values, np.float64)


def _lookups(stored: schema.ModelFile) -> tuple[Lookup, ...]:
    """A column's first feature has the column's number, and its others follow the last column."""
    lookups, previous_column, next_feature = [], NONE, stored.n_features
    for column in stored.categories:
        in_order = previous_column < column.column < stored.n_features
        require(in_order, "a categorical 'column' is out of order")
        previous_column, types = column.column, set(map(type, column.categories))
        require(str not in types or types == {str}, "'levels' mixes text and numbers")
        n_categories = len(column.categories)
        require(len(set(column.categories)) == n_categories, "'levels' repeats a category")
        require(not column.codes or types == {int}, "the 'levels' of 'codes' are not whole numbers")
        require(len(set(words := column.words or ())) == len(words), "'words' repeats a word")
        require(not (column.numbers and types), "'numbers' marks a column that has 'levels'")
        for index, feature in enumerate(column.features):
            number = next_feature if index else column.column
            require(feature.feature == number, "a categorical column's 'feature' is out of order")
            values = _floats(feature.values, "values", n_categories)
            are_numbered = np.isin(values, range(1, MAX_SET_CATEGORIES + 1)) | np.isnan(values)
            require(feature.kind != SETS or are_numbered.all(), "'values' is out of range")
            lookups.append(Lookup(column.column, number, feature.kind, values))
            next_feature += index > 0
    return tuple(lookups)


def _pair(stored: schema.Pair, categories: dict[int, tuple[Any, ...]]) -> Pair:
    first, second = stored.columns
    are_known = first != second and first in categories and second in categories
    require(are_known, "a pair's 'columns' are not two categorical ones")
    combinations = np.array(stored.combinations, np.int64)
    in_range = stored.combinations[-1] < len(categories[first]) * len(categories[second])
    in_order = (np.diff(combinations) > 0).all()
    require(in_range and in_order, "a pair's 'cells' are out of order or range")
    kinds = tuple(feature.kind for feature in stored.features)
    require(SETS not in kinds, "a pair's 'features' are not statistics")
    values = (_floats(feature.values, "values", len(combinations)) for feature in stored.features)
    return Pair(stored.columns, combinations, kinds, tuple(values))


def _encoding(stored: schema.ModelFile) -> Encoding:
    categories = {column.column: column.categories for column in stored.categories}
    times = {time.column: time.kind for time in stored.times}
    require(max(times, default=0) < stored.n_features, "a time's 'column' is out of range")
    require(max(stored.parsed, default=0) < stored.n_features, "'parsed' is out of range")
    for column in stored.calendars:
        is_date = times.get(column) in DATES and column not in categories
        require(is_date, "'calendars' are not of dates")
    for first, _, second in stored.arithmetic:
        are_numbers = max(first, second) < stored.n_features and not {first, second} & {*categories}
        require(are_numbers, "'arithmetic' is not of numeric columns")

    def columns_marked(key: str) -> tuple[int, ...]:
        return tuple(column.column for column in stored.categories if getattr(column, key))

    return Encoding(
        categories,
        _lookups(stored),
        zero_as_missing=stored.zero_as_missing,
        absent_as_missing=stored.absent_as_missing,
        times=times,
        calendars=stored.calendars,
        arithmetic=tuple(Arithmetic(*feature) for feature in stored.arithmetic),
        pairs=tuple(_pair(pair, categories) for pair in stored.pairs),
        texts={text.column: text.words for text in stored.categories if text.words is not None},
        code_columns=columns_marked("codes"),
        empty_number_columns=columns_marked("numbers"),
        respelled_columns=columns_marked("respelled"),
        parsed_columns=stored.parsed,
    )


def _tree(stored: schema.Tree, n_features: int, set_features: set[int]) -> np.ndarray:
    tree = np.zeros(len(stored.left), TREE_NODE)
    for key in NODE_ARRAYS:
        values = getattr(stored, key)
        require(len(values) == len(tree), f"a tree's {key!r} has the wrong length")
        tree[key] = values
    splits = np.flatnonzero(tree["left"] != NONE)
    left, feature = tree["left"][splits], tree["feature"][splits]
    # Each node but the root is the child of exactly one earlier node, so every walk ends.
    linked = np.array_equal(np.sort(left), np.arange(1, len(tree), 2)) and len(tree) % 2
    require(linked and (left > splits).all(), "a tree's 'left' links do not form a tree")
    require(((feature >= 0) & (feature < n_features)).all(), "a tree's 'feature' is out of range")
    for category_set in stored.sets:
        node = category_set.node
        is_split = node < len(tree) and stored.left[node] != NONE
        splits_categories = is_split and stored.feature[node] in set_features
        require(splits_categories, "a set's 'node' is no split of categories")
        require(max(category_set.left) <= MAX_SET_CATEGORIES, "a set's 'left' is out of range")
        members = np.isin(np.arange(MAX_SET_CATEGORIES + 1), category_set.left)
        tree["categories"][node] = np.packbits(members, bitorder="little").tobytes()
    return tree


def _leaf_vectors(stored: schema.ModelFile) -> tuple[np.ndarray, ...] | None:
    if all(tree.vectors is None for tree in stored.trees):
        return None
    is_plain = stored.classic is stored.grown is stored.tree_weights is None
    require(is_plain, "'vectors' are only for plain boosting")
    n_outputs, vectors = len(stored.base_scores), []
    for tree in stored.trees:
        values = _floats(tree.vectors or (), "vectors", tree.left.count(NONE) * n_outputs)
        vectors.append(values.reshape(-1, n_outputs))
    return tuple(vectors)


def _classes(stored: schema.ModelFile) -> tuple[Any, ...] | None:
    require_distinct(stored.classes, "classes", max(2, len(stored.base_scores)))
    if stored.class_type is None:
        return stored.classes
    require(stored.class_type in WRITTEN, "'class_type' is unknown")
    _, write, read = WRITTEN[stored.class_type]
    classes = tuple(read(str(text)) for text in stored.classes or ())
    require(tuple(map(write, classes)) == stored.classes, "'classes' does not suit 'class_type'")
    require(all(label == label for label in classes), "'classes' holds NaN")
    return classes


def _split_flags(nodes: list[int], key: str, tree: np.ndarray) -> np.ndarray:
    require(max(nodes, default=0) < len(tree), f"{key!r} is out of range")
    require((tree["left"][nodes] != NONE).all(), f"{key!r} names a leaf")
    return np.isin(np.arange(len(tree)), nodes)


def _details(stored: schema.ClassicTree, tree: np.ndarray, n_classes: int) -> Details:
    masses = _floats(stored.masses, "masses", len(tree) * n_classes).reshape(len(tree), n_classes)
    if n_classes:
        with np.errstate(over="ignore"):
            totals = masses.sum(axis=1)
        in_range = masses.min() >= 0 and 0 < totals.min() <= totals.max() < np.inf
        require(in_range, "'masses' is out of range")
        require((tree["value"] == masses.argmax(axis=1)).all(), "a 'value' is not its node's class")
    joined = _split_flags(stored.joined, "joined", tree)
    return Details(joined, _split_flags(stored.gaps, "gaps", tree), masses)


def _classic(stored: schema.Classic, ensemble: Ensemble) -> Classic:
    trees, weights, n_classes = ensemble.trees, ensemble.tree_weights, len(ensemble.classes or ())
    outputs = ensemble.objective, len(ensemble.base_scores)
    require(outputs == outputs_for(n_classes), "'objective' does not suit its learner")
    require(n_classes or stored.learner == CART, "'classes' is absent")
    require(len(stored.trees) == len(trees), "'classic' has the wrong number of trees")
    details = tuple(_details(stored.trees[i], tree, n_classes) for i, tree in enumerate(trees))
    if stored.learner != ADABOOST:
        require(len(trees) == 1 and weights is None, "this learner has one tree, with no weight")
        return Classic(stored.learner, details)
    usable = weights is not None and ((weights > 0) & (weights < 1e150)).all()
    require(usable, "'tree_weights' is absent or out of range")
    return Classic(stored.learner, details, _floats(stored.errors, "errors", len(trees)))


def _trial_log(stored: schema.TrialLog) -> TrialLog:
    def trial_of(trial: schema.Trial) -> Trial:
        scores = _floats(trial.scores, "scores", len(stored.judges))
        return Trial(trial.change, tuple(scores.tolist()), trial.n_rounds, trial.kept)

    trials = tuple(map(trial_of, stored.trials))
    return TrialLog(stored.judges, stored.metric, trials, stored.chosen)


def _intervals(stored: schema.Intervals, n_features: int) -> Intervals:
    coverages = np.array(stored.coverages)
    require((np.diff(coverages) > 0).all(), "'coverages' is out of order")
    quantiles, spread = _floats(stored.quantiles, "quantiles", len(coverages)), None
    if stored.spread is not None:
        require(not {"intervals", "classic"} & stored.spread.keys(), "'spread' is no plain model")
        spread = parse(stored.spread)
        form = spread.objective, len(spread.base_scores), spread.n_features, spread.has_offsets
        require(form == ("gamma", 1, n_features + 1, False), "'spread' does not suit the model")
    return Intervals(spread, coverages, quantiles, stored.n_rows)


def parse(document: dict[str, Any]) -> Ensemble:
    """A fault is a ValueError that names the key."""
    stored = convert(document, schema.ModelFile)
    encoding = _encoding(stored)
    width = encoding.width(stored.n_features)
    set_features = {lookup.feature for lookup in encoding.lookups if lookup.kind == SETS}
    trees = tuple(_tree(tree, width, set_features) for tree in stored.trees)
    leaf_vectors = _leaf_vectors(stored)
    has_whole_rounds = stored.classic or leaf_vectors or len(trees) % len(stored.base_scores) == 0
    require(has_whole_rounds, "the last round lacks trees")
    require((stored.best_round or 0) <= len(trees), "'best_round' is out of range")
    require_distinct(stored.feature_names, "feature_names", stored.n_features)
    require_distinct(stored.missing_words, "missing_words", len(stored.missing_words))
    weights, grown = stored.tree_weights, stored.grown
    if grown is not None:
        require(list(map(len, grown)) == list(map(len, trees)), "'grown' has the wrong length")
    ensemble = Ensemble(
        objective=stored.objective,
        base_scores=np.array(stored.base_scores),
        trees=trees,
        n_features=stored.n_features,
        feature_names=stored.feature_names,
        encoding=encoding,
        classes=_classes(stored),
        params=stored.params,
        chose_rate=stored.chose_rate,
        has_offsets=stored.has_offsets,
        has_events=stored.has_events,
        saw_sparse=stored.saw_sparse,
        stored_missing=stored.stored_missing,
        offsets_replace_base=stored.offsets_replace_base,
        tree_weights=None if weights is None else _floats(weights, "tree_weights", len(trees)),
        grown=None if grown is None else tuple(map(np.array, grown)),
        leaf_vectors=leaf_vectors,
        history={
            name: {metric: np.array(curve, float).tolist() for metric, curve in curves.items()}
            for name, curves in stored.history.items()
        },
        best_round=stored.best_round,
        notation=Notation(stored.missing_words, stored.styles, stored.units),
        roles=stored.roles,
        trial_log=_trial_log(stored.trial_log) if stored.trial_log else None,
        intervals=_intervals(stored.intervals, stored.n_features) if stored.intervals else None,
    )
    if stored.classic:
        ensemble = replace(ensemble, classic=_classic(stored.classic, ensemble))
    is_intact = stored.fingerprint == fingerprint(ensemble)
    require(is_intact, "its content does not match its fingerprint")
    return ensemble
