"""`gbdt-gpu inspect`."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import typer

from gbdt_gpu.api import prediction
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model, load
from gbdt_gpu.cli.config import Config
from gbdt_gpu.cli.flags import Location, parameter_flags, path_argument, path_option
from gbdt_gpu.cli.predict import require_offsets
from gbdt_gpu.cli.summary import of_model
from gbdt_gpu.cli.writing import check_output
from gbdt_gpu.files import atomic_write
from gbdt_gpu.metrics import Kind
from gbdt_gpu.params import parse_params
from gbdt_gpu.plot.canvas import require_matplotlib
from gbdt_gpu.plot.report import Evidence, report
from gbdt_gpu.reading import roles as columns
from gbdt_gpu.reading.features import Schema, known_features
from gbdt_gpu.reading.hints import HINT_FLAGS, Hints
from gbdt_gpu.reading.labelled import Reading, read_parts
from gbdt_gpu.reading.parts import LIBSVM, open_parts
from gbdt_gpu.reading.source import Source
from gbdt_gpu.reading.table_file import TableFile
from gbdt_gpu.reading.terminal import warn

# Beside the objective's own.
_USUAL_METRICS = {
    Kind.VALUES: ("rmse", "mae"),
    Kind.BINARY: ("error", "auc", "average_precision"),
    Kind.CLASSES: ("merror", "auc"),
    Kind.RANKS: ("ndcg@10", "map"),
    Kind.TIMES: ("concordance",),
    Kind.HAZARDS: ("concordance",),
}


def _metrics(model: Model, data: Dataset) -> dict[str, float]:
    objective, found = prediction.objective_of(model._ensemble), dict[str, float]()

    def score(name: str) -> dict[str, float]:
        return prediction.evaluate(model._ensemble, data, parse_params({"eval_metric": name}))

    if objective.metric:
        found |= score(objective.metric)
    for name in _USUAL_METRICS.get(objective.kind, ()):
        with suppress(ValueError):  # such as AUC with one class
            found |= {} if name in found else score(name)
    return found


def _evidence(model: Model, path: Location, hints: Hints, roles: columns.Roles) -> Evidence:
    schema, recorded = Schema.of_model(model), model._ensemble.roles
    with open_parts(path, hints.encoding) as parts:
        if parts[0].kind != LIBSVM:
            source = Source(str(path), parts, hints)
            roles = roles.filled(recorded, TableFile(source, [next(source.blocks())]).names)
        if parts[0].kind != LIBSVM and not roles.target:
            warn("there are no metrics without labels; name their column in --target")
            features = known_features(TableFile.whole(source), roles.names, schema)
            return Evidence(path.name, prediction.arranged(model._ensemble, features))
        require_offsets(model, roles)
        data = read_parts(
            path, parts, hints, roles, Reading(schema, model.objective, model.classes)
        )
    labels = f", with the labels in {', '.join(map(repr, roles.target))}" * bool(roles.target)
    return Evidence(path.name + labels, data._input, data._targets, _metrics(model, data))


@parameter_flags((), HINT_FLAGS)
def inspect(
    model: Annotated[Location, path_argument("A model file.")],
    data: Annotated[Location | None, path_option("Rows to score and to explain.")] = None,
    html: Annotated[Location | None, path_option("Where to write a report as one page.")] = None,
    target: Annotated[
        list[str] | None, typer.Option(help="The labels' column. Default: that of training.")
    ] = None,
    weight: columns.Weight = None,
    base_margin: columns.BaseMargin = None,
    exposure: columns.Exposure = None,
    qid: columns.Qid = None,
    event: columns.Event = None,
    config: Config = None,
    **flags: Any,
) -> None:
    """Describe a model; and with --html, write a report with plots."""
    hints = Hints.take(flags)
    if html:
        require_matplotlib()
        check_output(html, *filter(None, (model, data, config)))
    loaded = load(model)
    hints = hints.beside(loaded)
    loaded = Model(replace(loaded._ensemble, notation=hints.notation))
    roles = columns.Roles(target or (), weight, base_margin, exposure, qid, event)
    evidence = _evidence(loaded, data, hints, roles) if data else None
    print(*of_model(loaded, evidence.metrics if evidence else None), sep="\n")
    if html:
        content = report(loaded, model.name, evidence).encode()
        with atomic_write(html) as file:
            file.write(content)
