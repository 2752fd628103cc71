"""The parameters that follow from a table's class labels."""

from collections.abc import Mapping, Sequence
from typing import Any

from gbdt_gpu.data.targets.classes import storable
from gbdt_gpu.objectives import Linked, find_objective
from gbdt_gpu.params import parse_params, suggestion


def _by_number(weights: Any, classes: Sequence[Any]) -> Any:
    if not isinstance(weights, dict):
        return weights
    numbers = {storable(label): number for number, label in enumerate(classes)}
    numbers |= {str(label): number for label, number in numbers.items()}  # as JSON's keys are
    for label in weights:
        if storable(label) not in numbers:
            hint = suggestion(str(label), map(str, numbers)) if isinstance(label, str) else ""
            raise ValueError(f"class_weight names {label!r}, which is no class in y{hint}")
    return {numbers[storable(label)]: weight for label, weight in weights.items()}


def for_classes(params: Mapping[str, Any], classes: Sequence[Any]) -> dict[str, Any]:
    """`params`, with the objective and class_weight settled for these class labels."""
    checked, n_classes = parse_params(params), len(classes)
    requested: Any = params.get("objective")
    if isinstance(requested, str) and requested == "log_loss":  # scikit-learn's name for both
        requested = None
    by_count = "logistic" if n_classes == 2 else "softmax"
    objective = find_objective(by_count if requested is None or callable(requested) else requested)
    if not objective.classifies:
        raise ValueError(f"objective {objective.name!r} does not predict classes")
    if n_classes > 2 and not objective.loss.softmax:
        raise ValueError(
            f"objective {objective.name!r} is for 2 classes, but y has {n_classes}; write 'softmax'"
        )
    if checked.num_class not in (None, n_classes):
        raise ValueError(f"num_class is {checked.num_class}, but y has {n_classes} classes")
    return {
        **params,
        "objective": Linked(requested, objective.name) if callable(requested) else objective.name,
        "num_class": n_classes if objective.loss.softmax else None,
        "class_weight": _by_number(checked.class_weight, classes),
    }
