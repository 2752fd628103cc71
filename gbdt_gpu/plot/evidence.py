"""The rows that a report is about, and the model's metrics on them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.inference import prediction
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.metrics import Kind
from gbdt_gpu.params import parse_params
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.gpu_failures import handles_gpu_failures

# Beside the objective's own.
_USUAL_METRICS = {
    Kind.VALUES: ("rmse", "mae"),
    Kind.BINARY: ("error", "auc", "average_precision"),
    Kind.CLASSES: ("merror", "auc"),
    Kind.RANKS: ("ndcg@10", "map"),
    Kind.TIMES: ("concordance",),
    Kind.HAZARDS: ("concordance",),
}


@handles_gpu_failures
def _usual_metrics(model: Model, data: RawData) -> dict[str, float]:
    def score(names: list[str]) -> dict[str, float]:
        if not names:
            return {}
        params = parse_params({"eval_metric": names})
        backend = choose_backend(params, home=data.gpu)
        return prediction.evaluate(model.ensemble, backend, data, params.eval_metric)

    objective = objective_of(model.ensemble)
    default = [objective.metric] if objective.metric else []
    usual = [name for name in _USUAL_METRICS.get(objective.kind, ()) if name not in default]
    with suppress(ValueError):
        return score(default + usual)
    # Some do not suit these labels, such as AUC with one class, and are left out.
    scores = score(default)
    for name in usual:
        with suppress(ValueError):
            scores |= score([name])
    return scores


@dataclass(frozen=True)
class Evidence:
    """Some rows; and if they have labels, how the model did on them."""

    rows: InputTable
    targets: Targets | None = None
    metrics: Mapping[str, float] = field(default_factory=dict)
    # Where labelled rows are from, such as a file's name.
    source: str | None = None

    @classmethod
    def labelled(cls, model: Model, data: RawData, source: str | None = None) -> Self:
        data = data.with_classes(model.classes)
        return cls(data.features, data.targets, _usual_metrics(model, data), source)
