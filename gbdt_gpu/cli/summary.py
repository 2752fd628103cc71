"""What `train` says about the table that it read, and about its fit."""

from collections.abc import Iterator, Mapping
from typing import Any

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model
from gbdt_gpu.cli.labelled import Reading
from gbdt_gpu.cli.terminal import listed
from gbdt_gpu.data.times import DATETIME, DURATION, TIME, ZONED
from gbdt_gpu.params import parse_params
from gbdt_gpu.params.columns import positions

_NUMERIC, _CATEGORICAL = "Numeric", "Categorical"
_TIMES = {DATETIME: "Dates", ZONED: "Zoned dates", TIME: "Times of day", DURATION: "Durations"}


def _line(subject: str, text: str) -> str:
    return f"{subject + ':':14}{text}"


def describe(dataset: Dataset, reading: Reading, params: Mapping[str, Any]) -> Iterator[str]:
    given, width, classes = dataset._input, reading.schema.width, reading.classes
    yield _line("Data", f"{len(dataset._all_targets):,} rows, {width:,} features")
    declared = parse_params(params).categorical_features or ()
    categorical = [*positions("--categorical-features", declared, width, given.names), *given.coded]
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
