"""CatBoost's loss and class labels, as ours."""

from typing import Any

from gbdt_gpu.ensemble.checks import convert, require, require_distinct
from gbdt_gpu.interop.readers.catboost_schema import ClassParams, Loss, ModelInfo
from gbdt_gpu.interop.readers.documents import read_json

_LOSSES = {
    "squared_error": ("RMSE", "MultiRMSE", "MultiRMSEWithMissingValues"),
    "l1": ("MAE",),
    "huber": ("Huber",),
    "quantile": ("Quantile", "MultiQuantile"),
    "poisson": ("Poisson",),
    "tweedie": ("Tweedie",),
    "logistic": ("Logloss", "CrossEntropy", "MultiLogloss", "MultiCrossEntropy"),
    "softmax": ("MultiClass",),
    "pairwise": ("PairLogit", "PairLogitPairwise"),
    "lambdarank": ("LambdaMart", "YetiRank", "YetiRankPairwise"),
    "aft": ("SurvivalAft",),
    "cox": ("Cox",),
    "custom": ("PythonUserDefinedPerObject", "PythonUserDefinedMultiTarget"),
}
_OBJECTIVES = {loss: name for name, losses in _LOSSES.items() for loss in losses}


def _numbers(loss: Loss, key: str, default: str = "") -> list[float]:
    text = loss.params.get(key, default)
    try:
        return list(map(float, text.split(",")))
    except ValueError:
        raise ValueError(f"its loss's {key!r} is not a number, but {text!r:.40}") from None


def _settings(name: str, loss: Loss) -> dict[str, Any]:
    if name == "huber":
        return {"huber_delta": _numbers(loss, "delta")[0]}
    if name == "tweedie":
        return {"tweedie_variance_power": _numbers(loss, "variance_power")[0]}
    if name == "quantile":
        return {"quantile_alpha": _numbers(loss, "alpha", default="0.5")}
    if name == "aft":
        return {
            "aft_loss_distribution": loss.params.get("dist", "Normal").lower(),
            "aft_loss_distribution_scale": _numbers(loss, "scale", default="1")[0],
        }
    return {}


def read_objective(info: ModelInfo, notes: list[str]) -> tuple[str, dict[str, Any]]:
    """Our name for it, and its settings."""
    loss = info.params.loss_function
    if loss is None and info.loss_function is not None:
        loss = convert(read_json(info.loss_function), Loss)
    if loss is None:
        notes.append("it names no loss, so it predicts raw scores")
        return "custom", {}
    require(loss.type in _OBJECTIVES, f"its loss {loss.type!r:.60} has no equal here")
    name = _OBJECTIVES[loss.type]
    if name in ("aft", "cox"):
        notes.append("predictions are the exponentials of CatBoost's; raw=True gives those")
    if loss.type == "MultiQuantile":
        notes.append("quantiles that cross are sorted here; raw=True leaves them as they are")
    if (threshold := float(info.binclass_probability_threshold)) != 0.5:
        notes.append(f"its probability threshold is not kept; compare predictions with {threshold}")
    return name, _settings(name, loss)


def class_labels(stored: ClassParams | None) -> tuple[Any, ...]:
    """In the order of the outputs. A class that training had no row of has no output."""
    if stored is None:
        return ()
    require(all(place.is_integer() for place in stored.class_to_label), "a class is not whole")
    labels: list[Any] = list(map(int, stored.class_to_label))
    if names := stored.class_names:
        require(all(0 <= place < len(names) for place in labels), "a class has no name")
        labels = [names[place] for place in labels]
    if stored.class_label_type == "Float":
        labels = list(map(float, labels))
    require_distinct(labels, "class_names", len(labels))
    return tuple(labels)
