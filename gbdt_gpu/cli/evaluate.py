"""`gbdt-gpu evaluate`."""

import json
import math
from typing import Annotated, Any

import typer

from gbdt_gpu.api.model import load
from gbdt_gpu.cli.config import Config, configured
from gbdt_gpu.cli.flags import Location, parameter_flags, path_argument
from gbdt_gpu.cli.scoring import metrics_of
from gbdt_gpu.cli.table_flags import HINT_FLAGS, ROLE_FLAGS, take_table_flags
from gbdt_gpu.io.job import Job
from gbdt_gpu.io.labelled import read_whole
from gbdt_gpu.params import PLACEMENT, parse_params


@parameter_flags(PLACEMENT, ROLE_FLAGS | HINT_FLAGS)
def evaluate(
    context: typer.Context,
    model: Annotated[Location, path_argument("A model file.")],
    data: Annotated[Location, path_argument("A file, folder or pattern, with labels.")],
    metric: Annotated[
        list[str] | None,
        typer.Option(
            "--metric", "--eval-metric", help="May be repeated. Default: the objective's."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
    **params: Any,
) -> None:
    """Score a model on a table. Columns are matched by name."""
    hints, roles = take_table_flags(params)
    params = configured(context, params)
    checked = parse_params(params | {"eval_metric": ",".join(metric or ()) or None})
    loaded = load(model)
    roles.require_offsets(loaded)
    rows, _ = read_whole(data, Job(hints, roles).beside(loaded))
    found = metrics_of(loaded, rows, checked)
    if as_json:
        print(json.dumps({name: v if math.isfinite(v) else None for name, v in found.items()}))
        return
    for name, value in found.items():
        print(f"{name:<{max(map(len, found))}}  {value:.10g}")
