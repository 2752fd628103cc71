"""The model file: versioned JSON, described in docs/model-format.md.

A file is untrusted. Everything that a compiled loop will index with is checked here first.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import MAX_SET_CATEGORIES, NONE
from gbdt_gpu.data.encoding.encoder import SETS
from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.data.targets.classes import WRITTEN, written_type
from gbdt_gpu.ensemble import classic, encodings
from gbdt_gpu.ensemble.fields import INFINITIES, array, distinct, field, finite, require, to_list
from gbdt_gpu.ensemble.trees import ROLES, STYLES, TREE_NODE, Ensemble, category_sets, fingerprint
from gbdt_gpu.files import PathLike, atomic_write, locate
from gbdt_gpu.params import MAX_CLASSES

FORMAT = "gbdt_gpu"
VERSION = 2
_PEERS = {
    (b"tree\n", b"tree\r\n"): "from_lightgbm",
    (b'{"learner"', b"{L\0\0\0\0\0\0\0\7learner"): "from_xgboost",
}

_FIELDS = tuple(name for name in TREE_NODE.names or () if name != "categories")


def _tree_document(tree: np.ndarray) -> dict[str, Any]:
    document = {name: to_list(tree[name]) for name in _FIELDS}
    which, words = category_sets(tree)
    if len(which):
        members = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
        document["sets"] = [
            {"node": node, "left": np.flatnonzero(bits).tolist()}
            for node, bits in zip(which.tolist(), members, strict=True)
        ]
    return document


def _dumps(document: Any) -> str:
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


class TreeTexts:
    """Keeps the last trees' JSON, so that writing a growing model again costs only its new ones."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[np.ndarray, str]] = {}

    def of(self, trees: Sequence[np.ndarray]) -> str:
        known = self._known
        self._known = {id(t): known.get(id(t)) or (t, _dumps(_tree_document(t))) for t in trees}
        return f"[{','.join(self._known[id(tree)][1] for tree in trees)}]"


def _training_document(ensemble: Ensemble) -> dict[str, Any]:
    """The keys that only some models have."""
    weights, grown = ensemble.tree_weights, ensemble.grown
    document = {
        "chose_rate": ensemble.chose_rate or None,
        "has_offsets": ensemble.has_offsets or None,
        "has_events": ensemble.has_events or None,
        "saw_sparse": ensemble.saw_sparse or None,
        "stored_missing": sorted(ensemble.stored_missing) or None,
        "offsets_replace_base": ensemble.offsets_replace_base or None,
        "tree_weights": None if weights is None else weights.tolist(),
        "grown": None if grown is None else [values.tolist() for values in grown],
        "history": {
            name: {metric: to_list(np.array(values)) for metric, values in metrics.items()}
            for name, metrics in ensemble.history.items()
        }
        or None,
        "best_round": ensemble.best_round,
        "missing_words": ensemble.notation.missing_words or None,
        "styles": ensemble.notation.styles or None,
        "roles": ensemble.roles or None,
        "classic": ensemble.classic and classic.to_document(ensemble.classic),
    }
    return {key: value for key, value in document.items() if value is not None}


def to_bytes(
    ensemble: Ensemble, more: dict[str, Any] | None = None, texts: TreeTexts | None = None
) -> bytes:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "fingerprint": fingerprint(ensemble),
        "objective": ensemble.objective,
        "n_features": ensemble.n_features,
        "feature_names": ensemble.feature_names,
        "classes": ensemble.classes,
        "params": ensemble.params,
        "base_scores": ensemble.base_scores.tolist(),
        **encodings.to_document(ensemble.encoding),
    }
    if ensemble.classes and (name := written_type(ensemble.classes[0])):
        document |= {"classes": list(map(WRITTEN[name][1], ensemble.classes)), "class_type": name}
    document |= _training_document(ensemble) | (more or {})
    trees = (texts or TreeTexts()).of(ensemble.trees)
    return f'{_dumps(document)[:-1]},"trees":{trees}}}'.encode()


def save(ensemble: Ensemble, path: PathLike) -> None:
    content = to_bytes(ensemble)
    with atomic_write(path) as file:
        file.write(content)


def load(path: PathLike) -> Ensemble:
    return from_bytes(locate(path).read_bytes(), path)


def refuse_later(document: Any, known: int, source: PathLike) -> None:
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is int and version > known:
        raise ValueError(
            f"{source} has format version {version}, and this gbdt_gpu reads up to {known}; "
            "upgrade gbdt_gpu"
        )


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def read_document(content: bytes, source: PathLike) -> dict[str, Any]:
    for start, reader in _PEERS.items():
        if content.startswith(start):
            raise ValueError(f"{source} is another library's; convert it with gg.interop.{reader}")
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source} is not a model file, or is cut short: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{source} is not a gbdt_gpu model file")
    refuse_later(document, VERSION, source)
    return document


@contextmanager
def reporting_damage(source: PathLike) -> Iterator[None]:
    try:
        yield
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"{source} is damaged: {error}") from error


def from_bytes(content: bytes, source: PathLike) -> Ensemble:
    document = read_document(content, source)
    with reporting_damage(source):
        return parse(document)


def _parse_classes(document: Any, count: int) -> tuple[Any, ...] | None:
    if "class_type" not in document:
        return distinct(document, "classes", count, {str, int, float, bool})
    name, texts = field(document, "class_type", str), distinct(document, "classes", count, {str})
    require(name in WRITTEN, "'class_type' is unknown")
    _, write, read = WRITTEN[name]
    classes = tuple(map(read, texts or ()))
    require(tuple(map(write, classes)) == texts, "'classes' does not suit 'class_type'")
    require(all(each == each for each in classes), "'classes' holds NaN")
    return classes


def _parse_sets(document: Any, tree: np.ndarray, set_features: set[int]) -> None:
    for entry in field(document, "sets", list) if "sets" in document else ():
        node, left = field(entry, "node", int), array(entry, "left", np.dtype(np.int64))
        is_split = 0 <= node < len(tree) and tree["left"][node] != NONE
        require(
            is_split and tree["feature"][node] in set_features,
            "a set belongs to no split of levels",
        )
        require(
            left.min() >= 0 and left.max() <= MAX_SET_CATEGORIES, "a set's level is out of range"
        )
        members = np.isin(np.arange(MAX_SET_CATEGORIES + 1), left)
        tree["categories"][node] = np.packbits(members, bitorder="little").tobytes()


def _parse_tree(document: Any, n_features: int, set_features: set[int]) -> np.ndarray:
    columns = {name: array(document, name, TREE_NODE[name]) for name in _FIELDS}
    tree = np.zeros(len(columns["left"]), TREE_NODE)
    for name, values in columns.items():
        require(len(values) == len(tree), f"a tree's {name!r} has the wrong length")
        tree[name] = values
    splits = np.flatnonzero(tree["left"] != NONE)
    left, feature = tree["left"][splits], tree["feature"][splits]
    # Each node but the root is the child of exactly one earlier node, so every walk ends.
    linked = np.array_equal(np.sort(left), np.arange(1, len(tree), 2)) and len(tree) % 2
    require(linked and (left > splits).all(), "a tree's 'left' links do not form a tree")
    require(((feature >= 0) & (feature < n_features)).all(), "a tree's 'feature' is out of range")
    require(np.isfinite(tree["value"]).all(), "a tree's 'value' is not finite")
    require((tree["rows"] >= 0).all() and (tree["hessian"] >= 0).all(), "a node's size is negative")
    _parse_sets(document, tree, set_features)
    return tree


def _parse_curve(listed: Any) -> list[float]:
    require(type(listed) is list, "'history' holds a wrong type")
    values = [INFINITIES.get(each, each) if type(each) is str else each for each in listed]
    require(set(map(type, values)) <= {int, float, type(None)}, "'history' holds a wrong type")
    return np.array(values, np.float64).tolist()  # type: ignore[no-any-return]


def _parse_notation(document: dict[str, Any]) -> Notation:
    count = len(field(document, "missing_words", list)) if "missing_words" in document else 0
    words = distinct(document, "missing_words", count, {str}) if count else None
    styles = field(document, "styles", dict) if "styles" in document else {}
    require(all(style in STYLES for style in styles.values()), "a column's style is unknown")
    return Notation(words or (), styles)


def _parse_roles(roles: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    require(set(roles) <= set(ROLES), "a column's role is unknown")
    for role in roles:
        require(set(map(type, field(roles, role, list))) == {str}, "'roles' holds a wrong type")
    return {role: tuple(names) for role, names in roles.items()}


def _parse_training(document: dict[str, Any], trees: tuple[np.ndarray, ...]) -> dict[str, Any]:
    kinds: dict[str, type] = {"has_offsets": bool, "has_events": bool, "saw_sparse": bool}
    kinds |= {"best_round": int, "history": dict, "offsets_replace_base": bool, "chose_rate": bool}
    found: dict[str, Any] = {
        name: field(document, name, kind) for name, kind in kinds.items() if name in document
    }
    require(0 <= found.get("best_round", 0) <= len(trees), "'best_round' is out of range")
    sets = found.get("history", {})
    found["history"] = {
        name: {metric: _parse_curve(values) for metric, values in field(sets, name, dict).items()}
        for name in sets
    }
    found["notation"] = _parse_notation(document)
    if "stored_missing" in document:
        stored = field(document, "stored_missing", list)
        require(all(kind in ("nan", "zero") for kind in stored), "'stored_missing' is unknown")
        found["stored_missing"] = frozenset(stored)
    if "roles" in document:
        found["roles"] = _parse_roles(field(document, "roles", dict))
    if "tree_weights" in document:
        found["tree_weights"] = finite(document["tree_weights"], "tree_weights", len(trees))
    if "grown" in document:
        grown = field(document, "grown", list)
        require(len(grown) == len(trees), "'grown' has the wrong length")
        found["grown"] = tuple(map(finite, grown, repeat("grown"), map(len, trees)))
    return found


def _with_classic(ensemble: Ensemble, document: Any) -> Ensemble:
    count = len(ensemble.classes or ())
    outputs = ensemble.objective, len(ensemble.base_scores)
    require(outputs == classic.outputs_for(count), "'objective' does not suit its learner")
    found = classic.parse(document, ensemble.trees, count, ensemble.tree_weights)
    return replace(ensemble, classic=found)


def parse(document: dict[str, Any]) -> Ensemble:
    require(1 <= field(document, "version", int) <= VERSION, "'version' is unknown")
    n_features = field(document, "n_features", int)
    require(0 < n_features < 2**31, "'n_features' is out of range")
    base_scores = array(document, "base_scores", np.dtype(np.float64))
    require(np.isfinite(base_scores).all(), "'base_scores' is not finite")
    require(len(base_scores) <= MAX_CLASSES, "'base_scores' is too long")
    encoding = encodings.parse(document, n_features)
    width = encoding.width(n_features)
    set_features = {each.feature for each in encoding.lookups if each.kind == SETS}
    trees = tuple(_parse_tree(tree, width, set_features) for tree in field(document, "trees", list))
    require(
        "classic" in document or not len(trees) % len(base_scores), "the last round lacks trees"
    )
    ensemble = Ensemble(
        objective=field(document, "objective", str),
        base_scores=base_scores,
        trees=trees,
        n_features=n_features,
        feature_names=distinct(document, "feature_names", n_features, {str}),
        encoding=encoding,
        classes=_parse_classes(document, max(2, len(base_scores))),
        params=field(document, "params", dict),
        **_parse_training(document, trees),
    )
    if "classic" in document:
        ensemble = _with_classic(ensemble, document["classic"])
    stored = field(document, "fingerprint", str)
    require(stored == fingerprint(ensemble), "its content does not match its fingerprint")
    return ensemble
