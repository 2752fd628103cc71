"""Read a model that LightGBM trained."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.encoder import Encoding
from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.ensemble.trees import Ensemble, with_values
from gbdt_gpu.interop import annotations
from gbdt_gpu.interop.readers import inherited, sources
from gbdt_gpu.interop.readers.assembly import finished, require_sizes
from gbdt_gpu.interop.readers.category_sets import encode_categories
from gbdt_gpu.interop.readers.columns import Categories, Columns
from gbdt_gpu.interop.readers.documents import read_json
from gbdt_gpu.interop.readers.lightgbm_categories import place_categories, read_infos
from gbdt_gpu.interop.readers.lightgbm_text import Section, Text, read_text
from gbdt_gpu.interop.readers.lightgbm_trees import Zeros, read_tree
from gbdt_gpu.params.peers import lightgbm as lightgbm_names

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
    require(theirs in _OBJECTIVES, f"its objective {theirs!r:.60} has no equal here")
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


def _stored_names(header: Section, count: int, true_names: Mapping[str, str]) -> list[str] | None:
    names = header["feature_names"].split(" ")
    require(len(names) == count, "'feature_names' has the wrong length")
    is_unnamed = all(name == f"Column_{at}" for at, name in enumerate(names))
    return None if is_unnamed else [true_names.get(name, name) for name in names]


def _unknown_as_missing(encoding: Encoding) -> Encoding:
    """LightGBM never tells the two apart, so it could not hold later trees that did."""
    lookups = tuple(
        replace(lookup, values=np.append(lookup.values[:-1], np.nan))
        if lookup.column in encoding.code_columns
        else lookup
        for lookup in encoding.lookups
    )
    return replace(encoding, lookups=lookups)


def _averaged(ensemble: Ensemble) -> Ensemble:
    """Each tree of LightGBM's forest includes the base score, from which ours start anew."""
    count, n_rounds = len(ensemble.base_scores), ensemble.n_rounds
    means = [float(tree["value"][0]) / n_rounds for tree in ensemble.trees]
    base = np.array([math.fsum(means[output::count]) for output in range(count)]) + 0.0
    grown = tuple(tree["value"] - base[at % count] + 0.0 for at, tree in enumerate(ensemble.trees))
    trees = tuple(map(with_values, ensemble.trees, (values * (1 / n_rounds) for values in grown)))
    params = ensemble.params | {"booster": "rf"}
    return replace(ensemble, base_scores=base, trees=trees, grown=grown, params=params)


def from_lightgbm(
    source: Any, *, feature_names: Iterable[Any] | None = None, categories: Categories | None = None
) -> Model:
    """Read a model that LightGBM trained, to score, explain or train on from.

    LightGBM itself need not be installed.

    Parameters
    ----------
    source : path, lightgbm.Booster or fitted LightGBM estimator
        A file must be the text that LightGBM's `save_model` writes.
    feature_names : list of str, optional
        The columns' names, in place of those in the file. LightGBM has made every space in a name
        a `_`; without this argument, a table may have either.
    categories : dict, optional
        By a column's name or position, its categories in the order of their codes, in place of
        those in the file.

    Returns
    -------
    Model
        A model that predicts what LightGBM does.

    Raises
    ------
    ValueError
        If the file is damaged, or uses something that has no equal here, such as linear trees.

    Examples
    --------
    >>> import lightgbm
    >>> import gbdt_gpu as gg
    >>> X, y = [[0.0], [1.0]] * 30, [0, 1] * 30
    >>> theirs = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1).fit(X, y)
    >>> model = gg.interop.from_lightgbm(theirs)
    >>> model.predict([[0.0], [1.0]]).round().tolist()
    [0.0, 1.0]
    """
    with sources.importing(source) as notes:
        content = sources.lightgbm_content(source)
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

        extras = annotations.Annotations.parse(read_json(header.get(annotations.KEY, "{}")), count)
        columns = Columns(count, _stored_names(header, count, extras.true_names), feature_names)
        infos = read_infos(text, count)
        by_code = columns.by_position(categories)
        if [by_code[at] for at in sorted(by_code)] != text.pandas_categories:
            by_code = place_categories(text.pandas_categories, infos) | by_code
        encoding = encode_categories(
            drafts,
            columns,
            by_code,
            codes_only={column: info.codes for column, info in enumerate(infos) if info.codes},
            zero_as_missing=_zero_as_missing([zeros for _, zeros in read], text.params),
            file_size=len(content),
        )

        params, constraints = inherited.of_lightgbm(text, source)
        ensemble = Ensemble(
            objective=objective,
            base_scores=np.zeros(n_outputs),
            trees=tuple(draft.nodes for draft in drafts),
            n_features=count,
            feature_names=columns.names,
            encoding=_unknown_as_missing(encoding),
            classes=None,
            params=params | settings,
        )
        ensemble = _averaged(ensemble) if "average_output" in header else ensemble
        return finished(ensemble, source, extras, constraints)
