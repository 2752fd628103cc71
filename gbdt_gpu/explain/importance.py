"""How much the trees use each of the user's columns."""

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import Ensemble, covers, joined

KINDS = "gain", "cover", "splits"


def importance(ensemble: Ensemble, kind: str) -> np.ndarray:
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
    features, count = nodes["feature"][counted], ensemble.n_features
    first, second = (
        np.bincount(ensemble.encoding.sources(count, side)[features], terms[counted], count)
        for side in (0, -1)
    )
    return first / 2 + second / 2  # a feature of two columns counts half for each
