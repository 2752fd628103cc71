"""`from_xgboost`."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.encoding.model_columns import Notation
from gbdt_gpu.ensemble.fields import require
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.interop.readers import sources, training
from gbdt_gpu.interop.readers.assembly import finished
from gbdt_gpu.interop.readers.category_sets import encode_levels
from gbdt_gpu.interop.readers.columns import Categories, by_position, label, names_of
from gbdt_gpu.interop.readers.xgboost_categories import column_levels
from gbdt_gpu.interop.readers.xgboost_fields import Version, optional
from gbdt_gpu.interop.readers.xgboost_objectives import read_base_scores, read_objective
from gbdt_gpu.interop.readers.xgboost_saved import Saved

_KEEPS_LEVELS_SINCE = (3, 1)


def _content(source: Any) -> bytes:
    if sources.is_path(source):
        return sources.read_file(source, sources.XGBOOST)
    booster = source.get_booster() if hasattr(source, "get_booster") else source
    sources.require_booster(booster, "save_raw", sources.XGBOOST)
    return bytes(booster.save_raw("ubj"))


def _check_bare_codes(column: str, version: Version, notes: list[str]) -> None:
    """A model with names may have been trained on a frame's categories, or on their codes."""
    if version < _KEEPS_LEVELS_SINCE:
        raise ValueError(
            f"XGBoost before 3.1 does not store the levels of {column}; pass them in categories=, "
            "or categories={} if the model is to be given codes"
        )
    notes.append(
        f"the levels of {column} are not stored, so it takes codes; for a frame's own levels, "
        "pass categories="
    )


def from_xgboost(
    source: Any,
    *,
    missing: float | None = None,
    best_iteration: bool | None = None,
    feature_names: Iterable[Any] | None = None,
    categories: Categories | None = None,
) -> Model:
    """Read a JSON or UBJSON file of XGBoost's `save_model`, a `Booster` or a fitted estimator.

    The model reads its input as XGBoost does: an absent sparse entry is missing, and `base_margin`
    takes the place of the base score.

    `missing` is the number that was missing in training, which XGBoost's files do not keep. With
    `missing=np.nan`, only NaN is missing, and an absent sparse entry is zero.
    `best_iteration` says whether to cut the model where early stopping chose. By default an
    estimator's is cut and a booster's is not, as in their own `predict`. `feature_names` replaces
    the file's. `categories` lists, for any columns, their levels in the order of their codes.

    Anything that is damaged or has no equal here raises a ValueError. See docs/importing.md.
    """
    if missing is not None and not isinstance(missing, numbers.Real):
        raise TypeError(f"missing must be a number, got {missing!r}")
    if best_iteration is not None and not isinstance(best_iteration, bool):
        raise TypeError(f"best_iteration must be True or False, got {best_iteration!r}")
    with sources.importing(source) as notes:
        content = _content(source)
        saved = Saved(content, source)
        learner, version, count = saved.learner, saved.version, saved.n_features
        objective, settings = read_objective(learner, version, notes)
        base_scores = read_base_scores(learner, version, objective, saved.n_outputs)
        missing = saved.missing() if missing is None else float(missing)
        rounds = list(zip(*saved.by_output(missing == 0), strict=True))
        best = saved.best_round(len(rounds), best_iteration, notes)
        drafts = [draft for own in rounds[:best] for draft in own]

        stored_names = optional(learner, "feature_names", []) or None
        names, types = (
            names_of(stored_names, feature_names, count),
            optional(learner, "feature_types", []),
        )
        require(len(types) in (0, count), "'feature_types' has the wrong length")
        given = by_position(categories, count, names)
        listed = column_levels(saved.model, version, (count, names), given)
        bare = {at: () for at, kind in enumerate(types) if kind == "c"}
        encoding = encode_levels(drafts, listed, bare, (count, names), missing == 0, len(content))
        if stored_names and encoding.code_columns and categories is None:
            _check_bare_codes(label(names, encoding.code_columns[0]), version, notes)

        trees = tuple(draft.nodes for draft in drafts)
        words = (repr(missing).removesuffix(".0"),) if missing and not math.isnan(missing) else ()
        inherited, constraints = training.of_xgboost(saved)
        ensemble = Ensemble(
            objective=objective,
            base_scores=base_scores,
            trees=trees,
            n_features=count,
            feature_names=names,
            encoding=replace(encoding, absent_as_missing=missing is None or bool(words)),
            classes=None,
            params=inherited | settings,
            offsets_replace_base=bool(base_scores.any()),
            best_round=best,
            notation=Notation(words),
        )
        return finished(ensemble, source, saved.extras, constraints)
