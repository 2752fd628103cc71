"""The model file: versioned JSON, described in docs/model-format.md.

A file is untrusted. Everything that a compiled loop will index with is checked here first.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import TREE_NODE, Ensemble, fingerprint
from gbdt_gpu.files import PathLike, atomic_write
from gbdt_gpu.params import MAX_CLASSES

FORMAT = "gbdt_gpu"
VERSION = 1

_FIELDS: tuple[str, ...] = TREE_NODE.names or ()
# JSON has no infinities.
_INFINITIES = {"inf": math.inf, "-inf": -math.inf}
_JSON_TYPES: dict[str, set[type]] = {"i": {int}, "b": {bool}, "f": {int, float}}


def _to_list(values: np.ndarray) -> list[Any]:
    listed = values.tolist()
    for index in np.flatnonzero(np.isinf(values)):
        listed[index] = str(listed[index])
    return listed


def to_bytes(ensemble: Ensemble) -> bytes:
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
        "trees": [{name: _to_list(tree[name]) for name in _FIELDS} for tree in ensemble.trees],
    }
    return json.dumps(document, allow_nan=False, separators=(",", ":")).encode()


def save(ensemble: Ensemble, path: PathLike) -> None:
    content = to_bytes(ensemble)
    with atomic_write(path) as file:
        file.write(content)


def load(path: PathLike) -> Ensemble:
    return from_bytes(Path(path).read_bytes(), path)


def from_bytes(content: bytes, source: PathLike) -> Ensemble:
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source} is not a model file, or is cut short: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{source} is not a gbdt_gpu model file")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this gbdt_gpu reads up to {VERSION}; "
            "upgrade gbdt_gpu"
        )
    try:
        return _parse(document)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"{source} is damaged: {error}") from error


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _field(document: Any, name: str, *kinds: type) -> Any:
    _require(isinstance(document, dict) and name in document, f"{name!r} is absent")
    _require(type(document[name]) in kinds, f"{name!r} has the wrong type")
    return document[name]


def _array(document: Any, name: str, dtype: np.dtype) -> np.ndarray:
    listed = _field(document, name, list)
    if dtype.kind == "f":
        listed = [_INFINITIES.get(each, each) if type(each) is str else each for each in listed]
    _require(set(map(type, listed)) <= _JSON_TYPES[dtype.kind], f"{name!r} holds a wrong type")
    values = np.array(listed, dtype)
    _require(len(values) and not np.isnan(values).any(), f"{name!r} is empty or holds NaN")
    return values


def _distinct(document: Any, name: str, count: int, kinds: set[type]) -> tuple[Any, ...] | None:
    listed = _field(document, name, list, type(None))
    if listed is None:
        return None
    found = set(map(type, listed))
    _require(len(found) == 1 and found <= kinds, f"{name!r} holds a wrong type")
    _require(
        len(listed) == len(set(listed)) == count, f"{name!r} must have {count} distinct entries"
    )
    return tuple(listed)


def _parse_tree(document: Any, n_features: int) -> np.ndarray:
    columns = {name: _array(document, name, TREE_NODE[name]) for name in _FIELDS}
    tree = np.empty(len(columns["left"]), TREE_NODE)
    for name, values in columns.items():
        _require(len(values) == len(tree), f"a tree's {name!r} has the wrong length")
        tree[name] = values
    splits = np.flatnonzero(tree["left"] != NONE)
    left, feature = tree["left"][splits], tree["feature"][splits]
    # Each node but the root is the child of exactly one earlier node, so every walk ends.
    linked = np.array_equal(np.sort(left), np.arange(1, len(tree), 2)) and len(tree) % 2
    _require(linked and (left > splits).all(), "a tree's 'left' links do not form a tree")
    _require(((feature >= 0) & (feature < n_features)).all(), "a tree's 'feature' is out of range")
    _require(np.isfinite(tree["value"]).all(), "a tree's 'value' is not finite")
    _require(
        (tree["rows"] >= 0).all() and (tree["hessian"] >= 0).all(), "a node's size is negative"
    )
    return tree


def _parse(document: dict[str, Any]) -> Ensemble:
    _require(_field(document, "version", int) == VERSION, "'version' is unknown")
    n_features = _field(document, "n_features", int)
    _require(0 < n_features < 2**31, "'n_features' is out of range")
    base_scores = _array(document, "base_scores", np.dtype(np.float64))
    _require(np.isfinite(base_scores).all(), "'base_scores' is not finite")
    _require(len(base_scores) <= MAX_CLASSES, "'base_scores' is too long")
    trees = tuple(_parse_tree(tree, n_features) for tree in _field(document, "trees", list))
    _require(len(trees) % len(base_scores) == 0, "the last round lacks trees")
    ensemble = Ensemble(
        objective=_field(document, "objective", str),
        base_scores=base_scores,
        trees=trees,
        n_features=n_features,
        feature_names=_distinct(document, "feature_names", n_features, {str}),
        classes=_distinct(document, "classes", max(2, len(base_scores)), {str, int, float, bool}),
        params=_field(document, "params", dict),
    )
    stored = _field(document, "fingerprint", str)
    _require(stored == fingerprint(ensemble), "its content does not match its fingerprint")
    return ensemble
