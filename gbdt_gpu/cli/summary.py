"""What the commands say about a table, a fit and a model."""

from collections.abc import Iterator, Mapping

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.table.times import DATETIME, DURATION, TIME, ZONED
from gbdt_gpu.explain import overview
from gbdt_gpu.explain.text import printable, shortened
from gbdt_gpu.io.job import Reading
from gbdt_gpu.io.terminal import listed, one_line
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import positions

_NUMERIC, _CATEGORICAL = "Numeric", "Categorical"
_MOST_COLUMNS = 20
_TIMES = {DATETIME: "Dates", ZONED: "Zoned dates", TIME: "Times of day", DURATION: "Durations"}


def _line(subject: str, text: str) -> str:
    return f"{subject + ':':14}{text}"


def describe(n_rows: int, reading: Reading, params: Params) -> Iterator[str]:
    given, width, classes = reading.schema, reading.schema.width, reading.classes
    yield _line("Data", f"{n_rows:,} rows, {width:,} features")
    declared = params.categorical_features or ()
    categorical = [
        *positions("--categorical-features", declared, width, given.names),
        *given.categories,
    ]
    kinds = {position: _TIMES[kind] for position, kind in given.times.items()}
    kinds |= dict.fromkeys(categorical, _CATEGORICAL)
    for kind in (_NUMERIC, _CATEGORICAL, *_TIMES.values()):
        if names := [
            n for at, n in enumerate(given.names or ()) if kinds.get(at, _NUMERIC) == kind
        ]:
            yield _line(kind, listed(names))
    for note in reading.notes:
        yield _line("Note", note)
    counted = "" if classes is None else f", {len(classes)} classes"
    yield _line("Objective", f"{reading.objective}{counted}")


def of_fit(model: Model, device: str, seconds: float) -> list[str]:
    facts = {"Device": device, "Time": f"{seconds:.1f} s", "Fingerprint": model.fingerprint()}
    facts |= {} if model.best_round is None else {"Best round": str(model.best_round)}
    return [_line(*fact) for fact in facts.items()]


def of_metrics(name: str, metrics: Mapping[str, float]) -> list[str]:
    figures = [f"{metric} {value:.6g}" for metric, value in metrics.items() if value == value]
    return [_line("Validation", f"{name!r}: {', '.join(figures)}")] if figures else []


def of_training(model: Model, device: str, seconds: float) -> list[str]:
    lines = of_fit(model, device, seconds)
    for name, curves in model.history.items() if model.n_rounds else ():
        lines += of_metrics(name, {key: own[model.n_rounds - 1] for key, own in curves.items()})
    return lines


def of_model(model: Model, metrics: Mapping[str, float] | None) -> Iterator[str]:
    ensemble, gains = model.ensemble, model.importance()
    yield from (_line(*fact) for fact in overview.facts(ensemble).items())
    chosen = ", ".join(map("=".join, overview.changed_params(ensemble).items()))
    yield _line("Parameters", one_line(chosen))
    for name, curves in model.history.items():
        own = {metric: values[: model.n_rounds] for metric, values in curves.items()}
        last = {metric: values[-1] for metric, values in own.items() if values}
        yield from map(printable, of_metrics(name, last))
    if metrics:
        yield _line("On the data", ", ".join(f"{n} {value:.6g}" for n, value in metrics.items()))
    top = np.argsort(-gains, kind="stable")[:_MOST_COLUMNS]
    described = [overview.column(ensemble, position) for position in top.tolist()]
    names = [shortened(name) for name, _, _ in described]
    width = max(map(len, [*names, "Column"]))
    yield f"\n  Gain  {'Column':{width}}  Kind"
    for share, name, column in zip(gains[top] / (gains.sum() or 1), names, described, strict=True):
        yield f"{share:6.1%}  {name:{width}}  {column[1]}"
    if len(gains) > len(top):
        yield f"        and {len(gains) - len(top):,} more"
