"""Trees and ensembles as plain data."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import MAX_NODES, NODE, NONE, SET_WORDS, Forest, as_bytes
from gbdt_gpu.data.encoding.encoder import Encoding, Lookup
from gbdt_gpu.data.encoding.model_columns import ModelColumns, Notation
from gbdt_gpu.data.table.times import DESCRIPTIONS
from gbdt_gpu.ensemble.classic import Classic
from gbdt_gpu.ensemble.trial_log import TrialLog

# A tree is an array of these, root first. Children come after their parent, at `left` and
# `left + 1`. A leaf has NONE for `left` and `feature`, and 0 for the rest of the split. In a split
# of categories, `categories` has a bit for each category number that goes left.
TREE_NODE = np.dtype(
    [
        ("left", "<i4"),
        ("feature", "<i4"),
        ("threshold", "<f8"),
        ("missing_left", "?"),
        ("categories", f"V{4 * SET_WORDS}"),
        ("value", "<f8"),
        ("gain", "<f8"),
        ("hessian", "<f8"),
        ("rows", "<i8"),
    ]
)
# The fields that a model file holds as one array each. The sets of categories are kept apart.
NODE_ARRAYS = ("left", "feature", "threshold", "missing_left", "value", "gain", "hessian", "rows")

# By validation set and metric, a value for each round. NaN where a round was not scored.
History = dict[str, dict[str, list[float]]]

# How a column of text was read: its decimal mark, or the order of the parts of its dates.
STYLES = (".", ",", "dmy", "mdy", "ymd")
ROLES = ("target", "weight", "base-margin", "exposure", "qid", "event")
# As types, against which files are checked.
Style: Any = Literal[STYLES]
Role: Any = Literal[ROLES]
TimeKind: Any = Literal[tuple(DESCRIPTIONS)]


class Intervals(NamedTuple):
    """What a model knows of its errors on rows that it was not trained on."""

    # A model of an error's size, from the columns and then the prediction. None is a size of 1.
    spread: "Ensemble | None"
    # Rising. For each, `quantiles` has the |error| / spread that this share of the rows is within.
    coverages: np.ndarray
    quantiles: np.ndarray
    # The rows whose errors these were.
    n_rows: int


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Round by round, one tree per output: tree t adds to output `t % len(base_scores)`.

    With `leaf_vectors`, a round is one tree, which adds to all outputs.
    """

    objective: str
    base_scores: np.ndarray
    trees: tuple[np.ndarray, ...]
    n_features: int
    feature_names: tuple[str, ...] | None
    encoding: Encoding
    classes: tuple[Any, ...] | None
    params: dict[str, Any]
    # Whether its learning rate was chosen for its rounds, so that more rounds may need a lower one.
    chose_rate: bool = False
    # Whether training had offsets, which predictions then need too.
    has_offsets: bool = False
    # Whether its times came with events or bounds, as those to score it by must too.
    has_events: bool = False
    # Whether it was trained on a sparse matrix, which XGBoost would read otherwise.
    saw_sparse: bool = False
    # The missing values that its training had beside that matrix's absent values: "nan", "zero".
    stored_missing: frozenset[str] = frozenset()
    # Whether offsets take the place of the base scores, as in XGBoost, and are not added to them.
    offsets_replace_base: bool = False
    # Each tree's weight from a line search, which its values include; or None, if all are 1.
    tree_weights: np.ndarray | None = None
    # For DART and forests: each tree's values as grown, before its share was applied.
    grown: tuple[np.ndarray, ...] | None = None
    # For each tree, its leaves' values, shaped (leaves, outputs). Its nodes' own values are then 0.
    leaf_vectors: tuple[np.ndarray, ...] | None = None
    history: History = field(default_factory=dict)
    best_round: int | None = None
    notation: Notation = Notation()
    classic: Classic | None = None
    trial_log: TrialLog | None = None
    intervals: Intervals | None = None
    # If the command trained it: for some of ROLES, the columns that its flag named.
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def columns(self) -> ModelColumns:
        return ModelColumns(self.feature_names, self.n_features, self.notation, self.encoding)

    @property
    def votes(self) -> bool:
        """Whether its nodes' values are classes, and not terms of a score."""
        return self.classic is not None and self.classes is not None

    @property
    def trees_per_round(self) -> int:
        return 1 if self.classic or self.leaf_vectors is not None else len(self.base_scores)

    @property
    def n_rounds(self) -> int:
        return len(self.trees) // self.trees_per_round

    def for_offsets(self, offsets: Any) -> "Ensemble":
        """With the base scores to which these offsets, if there are any, are added."""
        if offsets is None or not self.offsets_replace_base:
            return self
        zeros = np.zeros(len(self.base_scores))
        return replace(self, base_scores=zeros, offsets_replace_base=False)


def with_values(tree: np.ndarray, values: np.ndarray) -> np.ndarray:
    changed = as_bytes(tree).copy().view(TREE_NODE)
    changed["value"] = values + 0.0  # no -0.0
    return changed


def category_sets(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of some TREE_NODEs split categories, and the words of their sets."""
    words = np.ascontiguousarray(nodes["categories"]).view("<u4").reshape(-1, SET_WORDS)
    which = np.flatnonzero(words.any(axis=1))
    return which, words[which]


def categories_going_left(node: np.void, lookup: Lookup, zero_as_missing: bool) -> np.ndarray:
    """For a TREE_NODE that splits `lookup`'s feature, a flag for each category."""
    values = lookup.values
    bits = np.unpackbits(np.frombuffer(node["categories"], np.uint8), bitorder="little") > 0
    left = bits[np.nan_to_num(values).astype(int)] if bits.any() else values <= node["threshold"]
    missing = np.isnan(values) | (zero_as_missing & (values == 0))
    return np.where(missing, node["missing_left"], left)


def covers(tree: np.ndarray) -> np.ndarray:
    """The nodes' training rows; or their hessian sums, in a tree of XGBoost's, which has none."""
    return tree["rows"] * 1.0 if tree["rows"][0] else tree["hessian"]


def fingerprint(ensemble: Ensemble) -> str:
    """SHA-256 of the numbers that decide predictions."""
    sizes = [len(tree) for tree in ensemble.trees]
    header = [ensemble.objective, ensemble.n_features, len(ensemble.base_scores), sizes]
    digest = hashlib.sha256(json.dumps(header).encode())
    digest.update(ensemble.base_scores.astype("<f8").tobytes())
    for tree in ensemble.trees:
        for name in ("left", "feature", "threshold", "missing_left"):
            digest.update(tree[name].tobytes())
        digest.update(tree["value"][tree["left"] == NONE].tobytes())
        for part in category_sets(tree):
            digest.update(part.astype("<i8").tobytes())
    for vectors in ensemble.leaf_vectors or ():
        digest.update(vectors.astype("<f8").tobytes())
    for column, categories in ensemble.encoding.categories.items():
        digest.update(json.dumps([column, categories]).encode())
    for lookup in ensemble.encoding.lookups:
        values = [None if math.isnan(value) else value.hex() for value in lookup.values.tolist()]
        digest.update(json.dumps([lookup.column, lookup.feature, values]).encode())
    if ensemble.encoding.calendars:
        digest.update(json.dumps({"calendars": ensemble.encoding.calendars}).encode())
    if ensemble.encoding.arithmetic:
        digest.update(json.dumps({"arithmetic": ensemble.encoding.arithmetic}).encode())
    if ensemble.encoding.texts:
        digest.update(json.dumps({"texts": ensemble.encoding.texts}).encode())
    for pair in ensemble.encoding.pairs:
        digest.update(json.dumps([pair.columns, len(pair.combinations), len(pair.values)]).encode())
        digest.update(pair.combinations.astype("<i8").tobytes())
        digest.update(np.array(pair.values, "<f8").tobytes())
    digest.update(b"zero_as_missing" * ensemble.encoding.zero_as_missing)
    digest.update(b"absent_as_missing" * ensemble.encoding.absent_as_missing)
    digest.update(b"offsets_replace_base" * ensemble.offsets_replace_base)
    if ensemble.encoding.code_columns:
        digest.update(json.dumps({"code_columns": ensemble.encoding.code_columns}).encode())
    if ensemble.classic:
        digest.update(ensemble.classic.learner.encode())
        for tree, details in zip(ensemble.trees, ensemble.classic.details, strict=True):
            digest.update(details.masses[tree["left"] == NONE].astype("<f8").tobytes())
        if ensemble.tree_weights is not None:
            digest.update(ensemble.tree_weights.astype("<f8").tobytes())
    return digest.hexdigest()


def node_depths(left: np.ndarray, leaf: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Each node keeps its distance to one above it, and that reach doubles in each pass."""
    above, parents = np.arange(len(left)), (~leaf).nonzero()[0]
    children, distance = left[parents], np.ones(len(left), np.int64)
    above[children] = above[children + 1] = parents
    distance[roots] = 0
    while np.count_nonzero(further := distance[above]):
        distance, above = distance + further, above[above]
    return distance


def joined(trees: Sequence[np.ndarray]) -> np.ndarray:
    return np.concatenate([*map(as_bytes, [np.empty(0, TREE_NODE), *trees])]).view(TREE_NODE)


def numbering_forest(trees: Sequence[np.ndarray]) -> Forest:
    """Each tree is an output of its own, whose values are its nodes' numbers."""
    numbered = [with_values(tree, np.arange(len(tree))) for tree in trees]
    return forest_of(numbered, np.zeros(len(trees)))


def forest_of(by_round: Sequence[np.ndarray], base_scores: np.ndarray) -> Forest:
    n_outputs = len(base_scores)
    trees = [tree for output in range(n_outputs) for tree in by_round[output::n_outputs]]
    sizes = np.array([len(tree) for tree in trees], np.int64)
    roots = sizes.cumsum() - sizes
    if len(trees) > 1 and roots[-1] + sizes[-1] > MAX_NODES:
        raise ValueError(f"a model may have {MAX_NODES:,} nodes; use fewer or smaller trees")
    flat = trees[0] if len(trees) == 1 else joined(trees)
    leaf = flat["left"] == NONE
    nodes = np.zeros(len(flat), NODE)
    sets = np.zeros((1, SET_WORDS), np.uint32)
    if flat["categories"].tobytes().strip(b"\0"):  # a validation set pays for this in every round
        by_set, words = category_sets(flat)
        nodes["set"][by_set], sets = np.arange(1, len(by_set) + 1), np.concatenate([sets, words])
    nodes["left"] = left = np.where(leaf, np.arange(len(flat)), flat["left"] + roots.repeat(sizes))
    nodes["feature"] = np.where(leaf, 0, flat["feature"])
    nodes["threshold"] = np.where(leaf, np.inf, flat["threshold"])
    nodes["missing_left"] = leaf | flat["missing_left"]
    nodes["value"] = flat["value"]
    first_tree = np.arange(n_outputs + 1, dtype=np.int64) * (len(trees) // n_outputs)
    depths = np.maximum.reduceat(node_depths(left, leaf, roots), roots)
    return Forest(nodes, sets, roots, depths, first_tree, base_scores)
