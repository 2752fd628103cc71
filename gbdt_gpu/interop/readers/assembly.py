"""The last checks of an imported model, which are the same for all libraries."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.data.table.inputs import MAX_FEATURES
from gbdt_gpu.data.table.spellings import number_in
from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.annotations import Annotations
from gbdt_gpu.interop.constraints import INTERACTION, by_position
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import MAX_CLASSES, parse_params


def require_sizes(n_features: int, n_outputs: int) -> None:
    """Check these before anything is allocated by them."""
    require(0 < n_features <= MAX_FEATURES, "its number of features is out of range")
    require(0 < n_outputs <= MAX_CLASSES, "its number of outputs is out of range")


def _constraint_params(constraints: Mapping[str, Any], ensemble: Ensemble) -> dict[str, Any]:
    """As our parameters. In the other libraries, a number is always a position."""
    names = ensemble.feature_names
    are_numbered = any(number_in(name) is not None for name in names or ())
    try:
        params = by_position(constraints, ensemble.n_features, None if are_numbered else names)
    except TypeError as error:
        raise ValueError(error) from error
    if names and are_numbered and INTERACTION in params:
        params[INTERACTION] = [[names[at] for at in group] for group in params[INTERACTION]]
    return params


def _classes(source: Any, ensemble: Ensemble, extras: Annotations) -> tuple[Any, ...] | None:
    """A fitted classifier knows its labels, and so does a file that was exported from here."""
    count, labels = len(ensemble.base_scores), extras.classes or getattr(source, "classes_", ())
    has_classes = ensemble.objective == ("logistic" if count == 1 else "softmax")
    return tuple(map(storable, labels)) if has_classes and len(labels) == max(2, count) else None


def _reading_as_exported(ensemble: Ensemble, extras: Annotations) -> Ensemble:
    """It reads dates and text as the model did that was exported from here."""
    names = ensemble.feature_names
    words = dict.fromkeys((*ensemble.notation.missing_words, *extras.missing_words))
    styles = {names[at] if names else str(at): style for at, style in extras.styles.items()}
    encoding = replace(ensemble.encoding, times=extras.times, parsed_columns=extras.parsed)
    return replace(ensemble, encoding=encoding, notation=Notation(tuple(words), styles))


def finished(
    ensemble: Ensemble, source: Any, extras: Annotations, constraints: Mapping[str, Any]
) -> Model:
    """`ensemble.params` has the parameters that the source gave, but for its `constraints`."""
    ensemble = _reading_as_exported(ensemble, extras)
    name, count = ensemble.objective, len(ensemble.base_scores)
    zero_as_missing = ensemble.encoding.zero_as_missing
    params = {"objective": name, "zero_as_missing": zero_as_missing, **ensemble.params}
    params |= _constraint_params(extras.constraints, ensemble)
    params |= _constraint_params(constraints, ensemble)
    if name in ("softmax", "custom") and count > 1:
        params["num_class"] = count
    if ensemble.encoding.code_columns:
        params["categorical_features"] = list(ensemble.encoding.code_columns)
    checked = parse_params(params)
    suits = name != "quantile" or len(checked.quantile_alpha or ()) == count
    require(suits and STORED[name].allows(count), "its outputs do not suit its objective")
    require(np.isfinite(ensemble.base_scores).all(), "its base score is not finite")
    for tree in ensemble.trees:
        require(np.isfinite(tree["value"]).all(), "a leaf's value is not finite")
    settled = {key: getattr(checked, key) for key in params}
    classes = _classes(source, ensemble, extras)
    return Model(replace(ensemble, params=settled, classes=classes, has_offsets=extras.has_offsets))
