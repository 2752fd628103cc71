"""`from_lightgbm`."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.encoder import Encoding
from gbdt_gpu.ensemble.fields import require
from gbdt_gpu.ensemble.trees import Ensemble, with_values
from gbdt_gpu.interop import annotations
from gbdt_gpu.interop.params import lightgbm_names
from gbdt_gpu.interop.readers import sources, training
from gbdt_gpu.interop.readers.assembly import finished, require_sizes, unsupported_objective
from gbdt_gpu.interop.readers.category_sets import encode_levels
from gbdt_gpu.interop.readers.columns import Categories, by_position, names_of
from gbdt_gpu.interop.readers.documents import read_json
from gbdt_gpu.interop.readers.lightgbm_categories import place_levels, read_infos
from gbdt_gpu.interop.readers.lightgbm_text import Section, Text, read_text
from gbdt_gpu.interop.readers.lightgbm_trees import Zeros, read_tree

_VERSIONS = ("v2", "v3", "v4")
_OBJECTIVES = {**lightgbm_names.OBJECTIVES, "custom": "custom"}
# By LightGBM's objective: our setting, its name there, and its default there.
_SETTINGS = {
    "huber": ("huber_delta", "alpha", 0.9),
    "quantile": ("quantile_alpha", "alpha", 0.9),
    "tweedie": ("tweedie_variance_power", "tweedie_variance_power", 1.5),
    "binary": ("scale_pos_weight", "scale_pos_weight", 1),
    "lambdarank": ("lambdarank_truncation_level", "lambdarank_truncation_level", 30),
}


def _content(source: Any) -> bytes:
    if sources.is_path(source):
        return sources.read_file(source, sources.LIGHTGBM)
    booster = source.booster_ if hasattr(type(source), "booster_") else source
    sources.require_booster(booster, "model_to_string", sources.LIGHTGBM)
    return booster.model_to_string().encode()  # type: ignore[no-any-return]


def _settings(theirs: str, params: Section) -> dict[str, Any]:
    if theirs not in _SETTINGS:
        return {}
    ours, name, default = _SETTINGS[theirs]
    read = params.integer if theirs == "lambdarank" else params.number
    value = read(name) if name in params else default
    return {} if (theirs, value) == ("binary", default) else {ours: value}


def _objective(text: Text, notes: list[str]) -> tuple[str, dict[str, Any], float]:
    """Our name for it, its settings, and the factor on the scores inside its link."""
    theirs, *words = text.header.get("objective", "custom").split(" ")
    if theirs not in _OBJECTIVES:
        raise unsupported_objective(theirs)
    options = Section(word.partition(":")[::2] for word in words if word)
    require("sqrt" not in options, "it predicts the square of its score (reg_sqrt)")
    for option in options:
        require(option in ("sigmoid", "num_class"), f"its objective has the unknown {option!r:.60}")
    factor = options.number("sigmoid") if theirs == "binary" else 1.0
    require(0 < factor < math.inf, "'sigmoid' is not above 0")
    if factor != 1:
        notes.append(
            f"raw scores and contributions are log odds, and so {factor:g} (its sigmoid) times "
            "LightGBM's; probabilities are the same"
        )
    return _OBJECTIVES[theirs], _settings(theirs, text.params), factor


def _zero_as_missing(zeros: list[Zeros], params: Section) -> bool:
    """LightGBM has the choice in each split, and we have it once."""
    missing, ordinary = any(z.missing for z in zeros), any(z.ordinary for z in zeros)
    require(
        not (missing and ordinary),
        "some of its splits take 0 as missing and others do not (zero_as_missing changed)",
    )
    was_set = params.get("zero_as_missing") == "1" and params.get("use_missing") != "0"
    return missing or (was_set and not ordinary)


def _unknown_as_missing(encoding: Encoding) -> Encoding:
    """LightGBM never tells the two apart, so it could not hold later trees that did."""
    lookups = tuple(
        replace(each, values=np.append(each.values[:-1], np.nan))
        if each.column in encoding.code_columns
        else each
        for each in encoding.lookups
    )
    return replace(encoding, lookups=lookups)


def _averaged(ensemble: Ensemble) -> Ensemble:
    """Each tree of LightGBM's forest includes the base score, from which ours start anew."""
    count, n_rounds = len(ensemble.base_scores), ensemble.n_rounds
    means = [float(tree["value"][0]) / n_rounds for tree in ensemble.trees]
    base = np.array([math.fsum(means[output::count]) for output in range(count)]) + 0.0
    grown = tuple(tree["value"] - base[at % count] + 0.0 for at, tree in enumerate(ensemble.trees))
    trees = tuple(map(with_values, ensemble.trees, (own * (1 / n_rounds) for own in grown)))
    params = ensemble.params | {"booster": "rf"}
    return replace(ensemble, base_scores=base, trees=trees, grown=grown, params=params)


def from_lightgbm(
    source: Any, *, feature_names: Iterable[Any] | None = None, categories: Categories | None = None
) -> Model:
    """Read a text file of LightGBM's `save_model`, a `Booster` or a fitted estimator.

    LightGBM has made every space in a name a `_`, and a table may have either. `feature_names`
    replaces the names. `categories` replaces the levels; it lists them by column, in their codes'
    order.

    Anything that is damaged or has no equal here raises a ValueError. See docs/importing.md.
    """
    with sources.importing(source) as notes:
        content = _content(source)
        text = read_text(content)
        header = text.header
        require(header["version"] in _VERSIONS, f"its version {header['version']!r:.20} is unknown")
        count, n_outputs = header.integer("max_feature_idx") + 1, header.integer("num_class")
        require_sizes(count, n_outputs)
        objective, settings, factor = _objective(text, notes)
        suits = n_outputs == 1 or objective in ("softmax", "custom")
        suits &= header.integer("num_tree_per_iteration") == n_outputs
        require(suits, "'num_class' does not suit its objective")
        require(not len(text.trees) % n_outputs, "the last round lacks trees")
        read = [read_tree(section, count, factor) for section in text.trees]
        drafts = [draft for draft, _ in read]
        zero_as_missing = _zero_as_missing([zeros for _, zeros in read], text.params)

        stored = header["feature_names"].split(" ")
        require(len(stored) == count, "'feature_names' has the wrong length")
        is_unnamed = all(name == f"Column_{at}" for at, name in enumerate(stored))
        noted = read_json(header.get(annotations.KEY, "{}"))
        extras = annotations.Annotations.from_document(noted, count)
        stored = [extras.true_names.get(name, name) for name in stored]
        names = names_of(None if is_unnamed else stored, feature_names, count)
        infos = read_infos(text, count)
        listed = by_position(categories, count, names)
        if [listed[at] for at in sorted(listed)] != text.pandas_levels:
            listed = place_levels(text.pandas_levels, infos) | listed
        bare = {at: info.codes for at, info in enumerate(infos) if info.codes}
        encoding = encode_levels(
            drafts, listed, bare, (count, names), zero_as_missing, len(content)
        )

        inherited, constraints = training.of_lightgbm(text, source)
        ensemble = Ensemble(
            objective=objective,
            base_scores=np.zeros(n_outputs),
            trees=tuple(draft.nodes for draft in drafts),
            n_features=count,
            feature_names=names,
            encoding=_unknown_as_missing(encoding),
            classes=None,
            params=inherited | settings,
        )
        ensemble = _averaged(ensemble) if "average_output" in header else ensemble
        return finished(ensemble, source, extras, constraints)
