"""XGBoost's objective and base score, as ours."""

from typing import Any

import numpy as np

from gbdt_gpu.ensemble.checks import convert, require
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.formulas.losses import sigmoid
from gbdt_gpu.interop.readers.inherited import as_typed
from gbdt_gpu.interop.readers.xgboost_schema import Learner, ObjectiveSettings, Version
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params.peers.xgboost import OBJECTIVES, TOP_PLACES, UNSET

_RAW = "binary:logitraw"
# It keeps a probability so far from 0 and 1 before it takes the log odds.
_LEAST_PROBABILITY, _CLAMPS_SINCE = np.float32(1e-6), (3, 2)
_SORTS_QUANTILES_SINCE = (3, 4)


def _numbers(text: str, key: str) -> list[float]:
    """From a number, or several in brackets."""
    try:
        return list(map(float, text.strip("[]() ").removesuffix(",").split(",")))
    except ValueError:
        raise ValueError(f"{key!r} is not a number, but {text!r:.40}") from None


def _settings(name: str, stored: ObjectiveSettings) -> dict[str, Any]:
    if name == "logistic" and stored.scale_pos_weight != 1:
        return {"scale_pos_weight": as_typed(stored.scale_pos_weight)}
    if name == "tweedie":
        return {"tweedie_variance_power": as_typed(stored.tweedie_variance_power)}
    if name == "quantile":
        return {"quantile_alpha": _numbers(stored.quantile_alpha, "quantile_alpha")}
    if name == "aft":
        return {
            "aft_loss_distribution": stored.aft_loss_distribution,
            "aft_loss_distribution_scale": as_typed(stored.aft_loss_distribution_scale),
        }
    if name in ("lambdarank", "pairwise") and stored.lambdarank_pair_method == "topk":
        places = stored.lambdarank_num_pair_per_sample
        return {"lambdarank_truncation_level": TOP_PLACES if places == UNSET else places}
    return {}


def _raw_scores(predictions: np.ndarray, response: Any, version: Version) -> np.ndarray:
    """Undo the objective's `response`, which makes a prediction of a raw score."""
    require(np.isfinite(predictions).all(), "'base_score' is not finite")
    if response is exp:
        require((predictions > 0).all(), "'base_score' is not above 0")
        return safe_log(predictions.astype(np.float64))  # type: ignore[no-any-return]
    if response is not sigmoid:
        return predictions.astype(np.float64)
    require(((predictions >= 0) & (predictions <= 1)).all(), "'base_score' is not a probability")
    if version >= _CLAMPS_SINCE:
        predictions = np.clip(predictions, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    # In float32 like XGBoost, since near 1 the rounding shows.
    odds_against = (1 / predictions - 1).astype(np.float64)
    require(((odds_against > 0) & (odds_against < np.inf)).all(), "'base_score' is 0 or 1")
    return -safe_log(odds_against)  # type: ignore[no-any-return]


def read_objective(
    learner: Learner, version: Version, n_outputs: int, notes: list[str]
) -> tuple[str, dict[str, Any], np.ndarray]:
    """Our name for it, its settings, and the base scores."""
    groups = (group for group in learner.objective.values() if isinstance(group, dict))
    flat = {key: value for group in groups for key, value in group.items()} | learner.objective
    stored = convert(flat, ObjectiveSettings, strict=False)
    require(stored.name in OBJECTIVES, f"its objective {stored.name!r:.60} has no equal here")
    name = OBJECTIVES[stored.name]
    settings = _settings(name, stored)
    if stored.name == _RAW:
        notes.append(f"{_RAW} becomes logistic; raw=True predicts what XGBoost does")
    if len(settings.get("quantile_alpha", ())) > 1 and version < _SORTS_QUANTILES_SINCE:
        notes.append("quantiles that cross are sorted here; raw=True leaves them as they are")
    # The file has a prediction for each output, or before XGBoost 3.1 one for all.
    base = np.array(_numbers(learner.learner_model_param.base_score, "base_score"), np.float32)
    require(len(base) in (1, n_outputs), "'base_score' has the wrong length")
    scores = _raw_scores(base, None if stored.name == _RAW else STORED[name].loss.response, version)
    return name, settings, np.broadcast_to(scores, n_outputs) + 0.0
