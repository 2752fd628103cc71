"""The model file: versioned JSON, described in docs/model-format.md.

This module writes it, and recognises it. `parsing` checks what it holds.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import numpy as np

from gbdt_gpu.data.encoding.encoder import Encoding
from gbdt_gpu.data.encoding.pairs import Pair
from gbdt_gpu.data.targets.classes import WRITTEN, written_type
from gbdt_gpu.ensemble.classic import Classic, Details
from gbdt_gpu.ensemble.trees import NODE_ARRAYS, Ensemble, Intervals, category_sets, fingerprint
from gbdt_gpu.ensemble.trial_log import TrialLog
from gbdt_gpu.files import PathLike, atomic_write, locate

FORMAT = "gbdt_gpu"
VERSION = 2
# How other libraries' files begin, and the function that reads them.
_OTHER_FORMATS = {
    (b"tree\n", b"tree\r\n"): "from_lightgbm",
    (b'{"learner"', b"{L\0\0\0\0\0\0\0\7learner"): "from_xgboost",
    (b"CBM1", b'{\n  "features_info"', b'{\n  "ctr_data"'): "from_catboost",
}


def _to_list(values: np.ndarray) -> list[Any]:
    """JSON has no NaN and no infinities, so they become null and text."""
    numbers: list[Any] = values.tolist()
    for index in np.flatnonzero(~np.isfinite(values)):
        numbers[index] = None if math.isnan(numbers[index]) else str(numbers[index])
    return numbers


def _without_defaults(document: dict[str, Any]) -> dict[str, Any]:
    """Optional keys are left out if they are false or empty."""
    return {key: value for key, value in document.items() if value}


def _tree_document(tree: np.ndarray, leaf_vectors: np.ndarray | None) -> dict[str, Any]:
    nodes, words = category_sets(tree)
    members = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    sets = [
        {"node": node, "left": np.flatnonzero(bits).tolist()}
        for node, bits in zip(nodes.tolist(), members, strict=True)
    ]
    optional = {"sets": sets, "vectors": leaf_vectors is not None and leaf_vectors.ravel().tolist()}
    return {key: _to_list(tree[key]) for key in NODE_ARRAYS} | _without_defaults(optional)


def _column_document(encoding: Encoding, column: int) -> dict[str, Any]:
    features = [
        {"feature": lookup.feature, "kind": lookup.kind, "values": _to_list(lookup.values)}
        for lookup in encoding.lookups
        if lookup.column == column
    ]
    flags = {
        "codes": column in encoding.code_columns,
        "numbers": column in encoding.empty_number_columns,
        "respelled": column in encoding.respelled_columns,
    }
    document = {"column": column, "levels": encoding.categories[column], "features": features}
    words = {"words": encoding.texts[column]} if column in encoding.texts else {}
    return document | _without_defaults(flags) | words


def _pair_document(pair: Pair) -> dict[str, Any]:
    statistics = zip(pair.kinds, pair.values, strict=True)
    features = [{"kind": kind, "values": _to_list(values)} for kind, values in statistics]
    return {"columns": pair.columns, "cells": pair.combinations.tolist(), "features": features}


def _details_document(details: Details) -> dict[str, Any]:
    masses = details.masses.ravel()
    are_whole = (masses == np.rint(masses)).all() and (masses < 2**53).all()
    return {
        "joined": np.flatnonzero(details.joined).tolist(),
        "gaps": np.flatnonzero(details.gaps).tolist(),
        "masses": (masses.astype(np.int64) if are_whole else masses).tolist(),
    }


def _classic_document(classic: Classic) -> dict[str, Any]:
    document = {"learner": classic.learner, "trees": list(map(_details_document, classic.details))}
    return document | ({} if classic.errors is None else {"errors": classic.errors.tolist()})


def _trial_log_document(log: TrialLog) -> dict[str, Any]:
    trials = [
        {"change": change, "scores": _to_list(np.array(scores)), "n_rounds": n_rounds, "kept": kept}
        for change, scores, n_rounds, kept in log.trials
    ]
    return {"judges": log.judges, "metric": log.metric, "trials": trials, "chosen": log.chosen}


def _intervals_document(intervals: Intervals) -> dict[str, Any]:
    return {
        "n_rows": intervals.n_rows,
        "coverages": intervals.coverages.tolist(),
        "quantiles": intervals.quantiles.tolist(),
        "spread": intervals.spread and json.loads(to_bytes(intervals.spread)),
    }


def _optional_keys(ensemble: Ensemble) -> dict[str, Any]:
    encoding, weights, grown = ensemble.encoding, ensemble.tree_weights, ensemble.grown
    class_type = ensemble.classes and written_type(ensemble.classes[0])
    document = {
        "zero_as_missing": encoding.zero_as_missing,
        "absent_as_missing": encoding.absent_as_missing,
        "times": [{"column": at, "kind": kind} for at, kind in sorted(encoding.times.items())],
        "parsed": encoding.parsed_columns,
        "calendars": encoding.calendars,
        "arithmetic": encoding.arithmetic,
        "pairs": list(map(_pair_document, encoding.pairs)),
        "classes": class_type and list(map(WRITTEN[class_type][1], ensemble.classes or ())),
        "class_type": class_type,
        "chose_rate": ensemble.chose_rate,
        "has_offsets": ensemble.has_offsets,
        "has_events": ensemble.has_events,
        "saw_sparse": ensemble.saw_sparse,
        "stored_missing": sorted(ensemble.stored_missing),
        "offsets_replace_base": ensemble.offsets_replace_base,
        "tree_weights": None if weights is None else weights.tolist(),
        "grown": None if grown is None else [values.tolist() for values in grown],
        "history": {
            name: {metric: _to_list(np.array(values)) for metric, values in metrics.items()}
            for name, metrics in ensemble.history.items()
        },
        "best_round": ensemble.best_round,
        "missing_words": ensemble.notation.missing_words,
        "styles": ensemble.notation.styles,
        "units": ensemble.notation.units,
        "roles": ensemble.roles,
        "trial_log": ensemble.trial_log and _trial_log_document(ensemble.trial_log),
        "intervals": ensemble.intervals and _intervals_document(ensemble.intervals),
        "classic": ensemble.classic and _classic_document(ensemble.classic),
    }
    # In a model of no rounds, these are 0 or empty, and still differ from being absent.
    kept = ("tree_weights", "grown", "best_round")
    return {k: value for k, value in document.items() if value or (k in kept and value is not None)}


def _dumps(document: Any) -> str:
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


class TreeTexts:
    """Keeps the last trees' JSON, so that writing a growing model again costs only its new ones."""

    def __init__(self) -> None:
        # By a tree's id. The tree is kept too, so that no other can get that id.
        self._known: dict[int, tuple[np.ndarray, str]] = {}

    def of(self, ensemble: Ensemble) -> str:
        known, trees = self._known, ensemble.trees
        self._known = {
            id(tree): known.get(id(tree)) or (tree, _dumps(_tree_document(tree, vectors)))
            for tree, vectors in zip(trees, ensemble.leaf_vectors or repeat(None), strict=False)
        }
        return f"[{','.join(self._known[id(tree)][1] for tree in trees)}]"


def to_bytes(
    ensemble: Ensemble, extra_keys: dict[str, Any] | None = None, texts: TreeTexts | None = None
) -> bytes:
    encoding = ensemble.encoding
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
        "categories": [_column_document(encoding, column) for column in encoding.categories],
    }
    document |= _optional_keys(ensemble) | (extra_keys or {})
    trees = (texts or TreeTexts()).of(ensemble)
    return f'{_dumps(document)[:-1]},"trees":{trees}}}'.encode()


def save(ensemble: Ensemble, path: PathLike) -> None:
    content = to_bytes(ensemble)
    with atomic_write(path) as file:
        file.write(content)


def load(path: PathLike) -> Ensemble:
    return from_bytes(locate(path).read_bytes(), path)


def refuse_later_version(document: Any, known: int, source: PathLike) -> None:
    version = document.get("version") if isinstance(document, dict) else None
    if type(version) is int and version > known:
        raise ValueError(
            f"{source} has format version {version}, and this gbdt_gpu reads up to {known}; "
            "upgrade gbdt_gpu"
        )


def _refuse_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")


def read_document(content: bytes, source: PathLike) -> dict[str, Any]:
    for start, reader in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise ValueError(f"{source} is another library's; convert it with gg.interop.{reader}")
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{source} is not a model file, or is cut short: {error}") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{source} is not a gbdt_gpu model file")
    refuse_later_version(document, VERSION, source)
    return document


@contextmanager
def reporting_damage(source: PathLike) -> Iterator[None]:
    try:
        yield
    except (ValueError, ArithmeticError) as error:
        raise ValueError(f"{source} is damaged: {error}") from error


def from_bytes(content: bytes, source: PathLike) -> Ensemble:
    from gbdt_gpu.ensemble.parsing import parse  # only reading needs msgspec

    document = read_document(content, source)
    with reporting_damage(source):
        return parse(document)
