"""What a plot is of: a model, some of its outputs, and some rows."""

import numbers
import os
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model, as_model
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.ensemble.classic import ADABOOST
from gbdt_gpu.explain.text import shortened
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params.spec import Spec

_COUNT = Spec(int, None, "", low=1)


def model_of(source: Any) -> Model:
    if not isinstance(getattr(source, "model_", source), Model | str | os.PathLike):
        raise TypeError(f"expected a Model, its file or a fitted estimator, got {source!r:.80}")
    return as_model(source)  # type: ignore[return-value]


def count(name: str, value: Any) -> int:
    return _COUNT.check(name, value)  # type: ignore[no-any-return]


def index(name: str, value: Any, size: int) -> int:
    if not isinstance(value, numbers.Integral) or not -size <= int(value) < size:
        raise ValueError(f"{name} must be a whole number below {size}, got {value!r}")
    return int(value) % size


def some_rows(model: Model, X: Any, max_rows: Any) -> InputTable:
    """All, or always the same random ones."""
    features, most = model.ensemble.columns.read(X), count("max_rows", max_rows)
    if not (n_rows := features.table.shape[0]):
        raise ValueError("X has no rows to plot")
    if n_rows <= most:
        return features
    return features.select(np.sort(np.random.default_rng(0).choice(n_rows, most, replace=False)))


def scaled_weights(targets: Targets) -> np.ndarray:
    """Below 1, so that their sums cannot overflow. Dividing by a power of 2 rounds none."""
    weights = targets.weights_or_ones
    return np.ldexp(weights, -np.frexp(weights.max())[1])  # type: ignore[no-any-return]


def output_labels(model: Model) -> list[Any]:
    """The classes, the quantiles or else the outputs' numbers."""
    quantiles = objective_of(model.ensemble).params.quantile_alpha
    known = list(model.classes or quantiles or ())[-model.n_outputs :]
    return known if len(known) == model.n_outputs else list(range(model.n_outputs))


def output_index(model: Model, output: Any) -> int:
    labels = output_labels(model)
    if output not in labels:
        raise ValueError(f"output must be one of {labels[:30]}, got {output!r}")
    return labels.index(output)


def of_output(model: Model, output: int) -> str:
    if model.n_outputs == 1 and not model.classes:
        return ""
    return f" of {shortened(str(output_labels(model)[output]), 30)}"


def score_name(model: Model, output: int | None) -> str:
    """What SHAP values add up to."""
    name = "log odds" if STORED[model.objective].kind is Kind.BINARY else "raw score"
    if model.ensemble.votes and model.learner != ADABOOST:
        name = "probability"
    return name if output is None else name + of_output(model, output)
