"""A model in a few words: its size, its parameters, its trials and its columns."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.encoding.encoder import SETS
from gbdt_gpu.data.encoding.words import LENGTH
from gbdt_gpu.data.table.times import DESCRIPTIONS
from gbdt_gpu.ensemble.trees import Ensemble, fingerprint, forest_of
from gbdt_gpu.ensemble.trial_log import TrialLog
from gbdt_gpu.explain.columns import Values, name_of
from gbdt_gpu.explain.text import printable, shortened
from gbdt_gpu.params import SPECS

_MOST_SHOWN = 8
NO_TRIALS = "The model records no trials."


def _first_few(values: Sequence[Any], count: int) -> str:
    more = f" and {count - _MOST_SHOWN:,} more" if count > _MOST_SHOWN else ""
    return ", ".join(shortened(str(value)) for value in values[:_MOST_SHOWN]) + more


def facts(ensemble: Ensemble) -> dict[str, str]:
    trees, outputs, classic = ensemble.trees, len(ensemble.base_scores), ensemble.classic
    leaves = [(tree["left"] == NONE) & ((tree["rows"] > 0) | (not classic)) for tree in trees]
    size = f"{len(trees):,}, with {sum(map(np.count_nonzero, leaves)):,} leaves"
    size += ", which have a value for each output" * bool(ensemble.leaf_vectors)
    texts = {
        "Learner": classic and classic.learner,
        "Objective": not classic and ensemble.objective + ", with offsets" * ensemble.has_offsets,
        "Classes": ensemble.classes and _first_few(ensemble.classes, len(ensemble.classes)),
        "Outputs": outputs > 1 and not ensemble.classes and str(outputs),
        "Columns": f"{ensemble.n_features:,}",
        "Rows": trees and trees[0]["rows"][0] and f"{trees[0]['rows'][0]:,} in training",
        "Trees": size,
        "Depth": trees and not classic and str(forest_of(trees, np.zeros(1)).depths.max()),
        "Best round": ensemble.best_round is not None and f"{ensemble.best_round:,}",
        "Intervals": ensemble.intervals and f"calibrated on {ensemble.intervals.n_rows:,} rows",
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


def _assignments(values: Mapping[str, Any]) -> str:
    def spelled(value: Any) -> str:
        return f"{value:.4g}" if isinstance(value, float) else shortened(str(value), 100)

    return ", ".join(f"{name}={spelled(value)}" for name, value in values.items())


def _figures(scores: tuple[float, ...]) -> str:
    return "; ".join(f"{score:.6g}" for score in scores)


def trial_rows(log: TrialLog) -> list[tuple[str, str, str, str]]:
    """A heading, and a line for each trial."""
    lines = [(log.metric, "Rounds", "Kept", "Parameters, and then each change to the best so far")]
    for change, scores, n_rounds, is_kept in log.trials:
        kept = "yes" if is_kept else "no"
        lines.append((_figures(scores), str(n_rounds), kept, _assignments(change) or "as given"))
    return lines


def trial_facts(log: TrialLog) -> dict[str, str]:
    kept_scores = [trial.scores for trial in log.trials if trial.is_kept]
    facts = {"Judged on": "; and ".join(log.judges), "Chosen": _assignments(log.chosen)}
    return facts | {f"Held-out {log.metric}": _figures(scores) for scores in kept_scores}


def of_trials(log: TrialLog | None) -> list[str]:
    if log is None:
        return [NO_TRIALS]
    rows = trial_rows(log)
    width = max(len(row[0]) for row in rows)
    lines = [
        f"{score:>{width}}  {rounds:>6}  {kept:4}  {text}" for score, rounds, kept, text in rows
    ]
    lines += [f"{name}: {text}" for name, text in trial_facts(log).items()]
    return list(map(printable, lines))


def column(ensemble: Ensemble, position: int) -> tuple[str, str, str]:
    """Its name, its kind and its categories."""
    encoding, name = ensemble.encoding, name_of(ensemble, position)
    categories, time = encoding.categories.get(position), encoding.times.get(position)
    if categories is None:
        return name, DESCRIPTIONS[time] if time else "numbers", ""
    if position in encoding.code_columns:  # its last category only stands for the others
        return name, "categories, by code", ""
    if words := [word for word in encoding.texts.get(position, ()) if word != LENGTH]:
        return name, "free text, by words", _first_few(words, len(words))
    if not categories and not encoding.texts.get(position):
        return name, "categories, unused", ""
    by_sets = all(lookup.kind == SETS for lookup in encoding.lookups if lookup.column == position)
    first = Values(np.arange(min(len(categories), _MOST_SHOWN)) * 1.0, categories, time).texts()
    kind = "categories" if by_sets else "categories, as statistics"
    return name, kind, _first_few(first, len(categories))
