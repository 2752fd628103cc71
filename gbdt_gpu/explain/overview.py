"""A model in a few words: its size, its parameters and its columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.encoder import SETS
from gbdt_gpu.data.table.times import DESCRIPTIONS
from gbdt_gpu.ensemble.trees import Ensemble, fingerprint, to_forest
from gbdt_gpu.explain.columns import Values, name_of
from gbdt_gpu.explain.text import shortened
from gbdt_gpu.params import SPECS

_MOST_SHOWN = 8


def _first_few(values: Sequence[Any], count: int) -> str:
    more = f" and {count - _MOST_SHOWN:,} more" if count > _MOST_SHOWN else ""
    return ", ".join(shortened(str(value)) for value in values[:_MOST_SHOWN]) + more


def facts(ensemble: Ensemble) -> dict[str, str]:
    trees, outputs, classic = ensemble.trees, len(ensemble.base_scores), ensemble.classic
    leaves = [(tree["left"] == NONE) & ((tree["rows"] > 0) | (not classic)) for tree in trees]
    size = f"{len(trees):,}, with {sum(map(np.count_nonzero, leaves)):,} leaves"
    texts = {
        "Learner": classic and classic.learner,
        "Objective": not classic and ensemble.objective + ", with offsets" * ensemble.has_offsets,
        "Classes": ensemble.classes and _first_few(ensemble.classes, len(ensemble.classes)),
        "Outputs": outputs > 1 and not ensemble.classes and str(outputs),
        "Columns": f"{ensemble.n_features:,}",
        "Rows": trees and trees[0]["rows"][0] and f"{trees[0]['rows'][0]:,} in training",
        "Trees": size,
        "Depth": trees and not classic and str(to_forest(ensemble).depths.max()),
        "Best round": ensemble.best_round is not None and f"{ensemble.best_round:,}",
        "Fingerprint": fingerprint(ensemble),
    }
    return {name: str(text) for name, text in texts.items() if text}


def params(ensemble: Ensemble) -> dict[str, str]:
    recorded = ensemble.params.items()
    return {name: shortened(str(value), 300) for name, value in recorded if value is not None}


def changed_params(ensemble: Ensemble) -> dict[str, str]:
    """Those that differ from a booster's defaults, or that have none."""
    defaults = {} if ensemble.classic else {name: spec.default for name, spec in SPECS.items()}
    texts = params(ensemble)
    return {name: texts[name] for name in texts if ensemble.params[name] != defaults.get(name)}


def column(ensemble: Ensemble, position: int) -> tuple[str, str, str]:
    """Its name, its kind and its categories."""
    encoding, name = ensemble.encoding, name_of(ensemble, position)
    categories, time = encoding.categories.get(position), encoding.times.get(position)
    if categories is None:
        return name, DESCRIPTIONS[time] if time else "numbers", ""
    if position in encoding.code_columns:  # its last category only stands for the others
        return name, "categories, by code", ""
    if not categories:
        return name, "categories, unused", ""
    by_sets = all(lookup.kind == SETS for lookup in encoding.lookups if lookup.column == position)
    first = Values(np.arange(min(len(categories), _MOST_SHOWN)) * 1.0, categories, time).texts()
    kind = "categories" if by_sets else "categories, as statistics"
    return name, kind, _first_few(first, len(categories))
