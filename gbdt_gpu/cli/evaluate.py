"""`gbdt-gpu evaluate`."""

import json
import math
from typing import Annotated, Any

import typer

from gbdt_gpu.api import prediction
from gbdt_gpu.api.model import load
from gbdt_gpu.cli.config import Config, configured
from gbdt_gpu.cli.flags import Location, parameter_flags, path_argument
from gbdt_gpu.cli.predict import require_offsets
from gbdt_gpu.params import PLACEMENT, parse_params
from gbdt_gpu.reading import roles as columns
from gbdt_gpu.reading.features import Schema
from gbdt_gpu.reading.hints import HINT_FLAGS, Hints
from gbdt_gpu.reading.labelled import Reading, read_known


@parameter_flags(PLACEMENT, HINT_FLAGS)
def evaluate(
    context: typer.Context,
    model: Annotated[Location, path_argument("A model file.")],
    data: Annotated[Location, path_argument("A file, folder or pattern, with labels.")],
    target: columns.Target = None,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            "--metric", "--eval-metric", help="May be repeated. Default: the objective's."
        ),
    ] = None,
    weight: columns.Weight = None,
    base_margin: columns.BaseMargin = None,
    exposure: columns.Exposure = None,
    qid: columns.Qid = None,
    event: columns.Event = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
    **params: Any,
) -> None:
    """Score a model on a table. Columns are matched by name."""
    hints = Hints.take(params)
    params = configured(context, params)
    checked = parse_params(params | {"eval_metric": ",".join(metric or ()) or None})
    loaded = load(model)
    hints = hints.beside(loaded)
    roles = columns.Roles(target or (), weight, base_margin, exposure, qid, event)
    require_offsets(loaded, roles)
    reading = Reading(Schema.of_model(loaded), loaded.objective, loaded.classes)
    found = prediction.evaluate(loaded._ensemble, read_known(data, hints, roles, reading), checked)
    if as_json:
        print(json.dumps({name: v if math.isfinite(v) else None for name, v in found.items()}))
        return
    for name, value in found.items():
        print(f"{name:<{max(map(len, found))}}  {value:.10g}")
