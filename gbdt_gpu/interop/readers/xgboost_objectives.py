"""XGBoost's objective and base score, as ours."""

from typing import Any

import numpy as np

from gbdt_gpu.ensemble.fields import field, require
from gbdt_gpu.formulas.elementary import exp, safe_log
from gbdt_gpu.formulas.losses import sigmoid
from gbdt_gpu.interop.params.xgboost_names import OBJECTIVES, TOP_PLACES, UNSET
from gbdt_gpu.interop.readers.assembly import unsupported_objective
from gbdt_gpu.interop.readers.xgboost_fields import Version, decimals, optional, whole
from gbdt_gpu.objectives import STORED

_RAW = "binary:logitraw"
# It keeps a probability so far from 0 and 1 before it takes the log odds.
_LEAST_SHARE, _CLAMPS_SINCE = np.float32(1e-6), (3, 2)
_SORTS_SINCE = (3, 4)


def _single(document: Any, name: str) -> float:
    """As the user wrote it, before it became a float32."""
    return float(str(np.float32(decimals(document, name)[0])))


def _settings(name: str, document: Any) -> dict[str, Any]:
    if name == "logistic" and (own := optional(document, "reg_loss_param", {})):
        weight = _single(own, "scale_pos_weight")
        return {} if weight == 1 else {"scale_pos_weight": weight}
    if name == "tweedie":
        own = field(document, "tweedie_regression_param", dict)
        return {"tweedie_variance_power": _single(own, "tweedie_variance_power")}
    if name == "quantile":
        own = field(document, "quantile_loss_param", dict)
        return {"quantile_alpha": decimals(own, "quantile_alpha")}
    if name == "aft":
        own = field(document, "aft_loss_param", dict)
        return {
            "aft_loss_distribution": field(own, "aft_loss_distribution", str),
            "aft_loss_distribution_scale": _single(own, "aft_loss_distribution_scale"),
        }
    own = optional(document, "lambdarank_param", {})
    if name in ("lambdarank", "pairwise") and own.get("lambdarank_pair_method") == "topk":
        places = whole(own, "lambdarank_num_pair_per_sample", UNSET)
        return {"lambdarank_truncation_level": TOP_PLACES if places == UNSET else places}
    return {}


def read_objective(learner: Any, version: Version, notes: list[str]) -> tuple[str, dict[str, Any]]:
    """Our name for it, and its settings."""
    document = field(learner, "objective", dict)
    if (theirs := field(document, "name", str)) not in OBJECTIVES:
        raise unsupported_objective(theirs)
    name = OBJECTIVES[theirs]
    settings = _settings(name, document)
    if theirs == _RAW:
        notes.append(f"{_RAW} becomes logistic; raw=True predicts what XGBoost does")
    if len(settings.get("quantile_alpha", ())) > 1 and version < _SORTS_SINCE:
        notes.append("quantiles that cross are sorted here; raw=True leaves them as they are")
    return name, settings


def read_base_scores(learner: Any, version: Version, name: str, n_outputs: int) -> np.ndarray:
    """The file has a prediction for each output, or before XGBoost 3.1 one for all."""
    stored = np.array(decimals(learner["learner_model_param"], "base_score"), np.float32)
    require(len(stored) in (1, n_outputs), "'base_score' has the wrong length")
    require(np.isfinite(stored).all(), "'base_score' is not finite")
    scores, loss = stored.astype(np.float64), STORED[name].loss
    if loss.response is sigmoid and learner["objective"]["name"] != _RAW:
        require(((stored >= 0) & (stored <= 1)).all(), "'base_score' is not a probability")
        if version >= _CLAMPS_SINCE:
            stored = np.clip(stored, _LEAST_SHARE, 1 - _LEAST_SHARE)
        # In float32 like XGBoost, since near 1 the rounding shows.
        odds_against = (1 / stored - 1).astype(np.float64)
        require(((odds_against > 0) & (odds_against < np.inf)).all(), "'base_score' is 0 or 1")
        scores = -safe_log(odds_against)
    elif loss.response is exp:
        require((stored > 0).all(), "'base_score' is not above 0")
        scores = safe_log(scores)
    return np.broadcast_to(scores, n_outputs) + 0.0  # type: ignore[no-any-return]
