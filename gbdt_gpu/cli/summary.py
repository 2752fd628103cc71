"""What the commands say about a table, a fit and a model."""

from collections.abc import Iterator, Mapping
from itertools import starmap

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.times import DATETIME, DURATION, TIME, ZONED
from gbdt_gpu.explain import overview
from gbdt_gpu.explain.columns import name_of
from gbdt_gpu.explain.text import printable, shortened
from gbdt_gpu.inference import prediction
from gbdt_gpu.io.features import declared_positions
from gbdt_gpu.io.options import Layout
from gbdt_gpu.io.terminal import one_line, quoted_names
from gbdt_gpu.params import Params
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.gpu_failures import handles_gpu_failures

_NUMERIC, _CATEGORICAL = "Numeric", "Categorical"
_MOST_COLUMNS = 20
_TIMES = {DATETIME: "Dates", ZONED: "Zoned dates", TIME: "Times of day", DURATION: "Durations"}


def _line(subject: str, text: str) -> str:
    return f"{subject + ':':14}{text}"


@handles_gpu_failures
def metrics_of(model: Model, data: RawData, params: Params) -> dict[str, float]:
    """The metrics that `params.eval_metric` names, or else the objective's."""
    return prediction.evaluate(model.ensemble, choose_backend(params), data, params.eval_metric)


def of_table(n_rows: int, layout: Layout, params: Params) -> Iterator[str]:
    schema, names = layout.schema, layout.schema.names
    yield _line("Data", f"{n_rows:,} rows, {schema.width:,} features")
    declared = declared_positions(params.categorical_features or (), schema.width, names)
    kinds = {position: _TIMES[kind] for position, kind in schema.times.items()}
    kinds |= dict.fromkeys([*declared, *schema.categories], _CATEGORICAL)
    for kind in (_NUMERIC, _CATEGORICAL, *_TIMES.values()):
        if of_kind := [n for i, n in enumerate(names or ()) if kinds.get(i, _NUMERIC) == kind]:
            yield _line(kind, quoted_names(of_kind))
    yield from (_line("Note", note) for note in layout.notes)
    classes = "" if layout.classes is None else f", {len(layout.classes)} classes"
    yield _line("Objective", f"{layout.objective}{classes}")


def of_fit(model: Model, device: str, seconds: float) -> list[str]:
    facts = {"Device": device, "Time": f"{seconds:.1f} s", "Fingerprint": model.fingerprint()}
    facts |= {} if model.best_round is None else {"Best round": str(model.best_round)}
    return list(starmap(_line, facts.items()))


def of_metrics(name: str, metrics: Mapping[str, float]) -> list[str]:
    figures = [f"{metric} {value:.6g}" for metric, value in metrics.items() if value == value]
    return [_line("Validation", f"{name!r}: {', '.join(figures)}")] if figures else []


def _of_validation(model: Model) -> Iterator[str]:
    """Each validation set's metrics at the model's last round."""
    for name, curves in model.history.items():
        kept = {metric: values[: model.n_rounds] for metric, values in curves.items()}
        last = {metric: values[-1] for metric, values in kept.items() if values}
        yield from map(printable, of_metrics(name, last))


def of_training(model: Model, device: str, seconds: float) -> str:
    lines = [*of_fit(model, device, seconds), *_of_validation(model)]
    if texts := [name_of(model.ensemble, at) for at in model.ensemble.encoding.texts]:
        lines.insert(0, _line("Free text", quoted_names(texts)))
    return "\n".join(lines)


def of_model(model: Model, metrics: Mapping[str, float] | None) -> Iterator[str]:
    ensemble, gains = model.ensemble, model.importance()
    yield from starmap(_line, overview.facts(ensemble).items())
    chosen = ", ".join(map("=".join, overview.changed_params(ensemble).items()))
    yield _line("Parameters", one_line(chosen))
    yield from _of_validation(model)
    if metrics:
        yield _line("On the data", ", ".join(f"{n} {value:.6g}" for n, value in metrics.items()))
    if ensemble.trial_log:
        yield "\n" + "\n".join(overview.of_trials(ensemble.trial_log))
    top = np.argsort(-gains, kind="stable")[:_MOST_COLUMNS]
    described = [overview.column(ensemble, position) for position in top.tolist()]
    names = [shortened(name) for name, _, _ in described]
    width = max(map(len, [*names, "Column"]))
    yield f"\n  Gain  {'Column':{width}}  Kind"
    for share, name, column in zip(gains[top] / (gains.sum() or 1), names, described, strict=True):
        yield f"{share:6.1%}  {name:{width}}  {column[1]}"
    if len(gains) > len(top):
        yield f"        and {len(gains) - len(top):,} more"
