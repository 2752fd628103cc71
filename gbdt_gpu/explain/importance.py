"""How much the trees use each of the user's columns."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import Ensemble, covers, joined
from gbdt_gpu.explain.columns import WHOLE_VALUE, text_position

KINDS = "gain", "cover", "splits"


def _terms(ensemble: Ensemble, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """Each split's feature, and what it adds."""
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}, got {kind!r}")
    nodes = joined(ensemble.trees)
    terms, counted = np.ones(len(nodes)), nodes["left"] != NONE
    if kind == "gain":
        terms = nodes["gain"]
    elif kind == "cover":
        terms = np.concatenate([terms[:0], *map(covers, ensemble.trees)])
    if ensemble.classic and ensemble.trees and kind != "gain":  # a multiway split is one
        counted &= ~np.concatenate([details.joined for details in ensemble.classic.details])
    return nodes["feature"][counted], terms[counted]


def importance(ensemble: Ensemble, kind: str) -> np.ndarray:
    (features, terms), count = _terms(ensemble, kind), ensemble.n_features
    first, second = (
        np.bincount(ensemble.encoding.sources(count, side)[features], terms, count)
        for side in (0, -1)
    )
    return first / 2 + second / 2  # a feature of two columns counts half for each


def word_importance(ensemble: Ensemble, column: Any, kind: str) -> dict[str, float]:
    """The largest first. With WHOLE_VALUE, they add up to the column's."""
    position, (features, terms) = text_position(ensemble, column), _terms(ensemble, kind)
    numbers = ensemble.encoding.word_features(ensemble.n_features)[position]
    totals = np.bincount(features, terms, numbers.stop)[numbers.start : numbers.stop].tolist()
    by_word = dict(zip(ensemble.encoding.texts[position], totals, strict=True))
    is_word = (features >= numbers.start) & (features < numbers.stop)
    for side in (0, -1):
        is_own = ensemble.encoding.sources(ensemble.n_features, side)[features] == position
        if (rest := terms[is_own & ~is_word]).any():
            by_word[WHOLE_VALUE] = by_word.get(WHOLE_VALUE, 0.0) + float(rest.sum()) / 2
    return dict(sorted(by_word.items(), key=lambda item: -item[1]))
