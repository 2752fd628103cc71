"""`gbdt-gpu evaluate`."""

import json
import math
from typing import Annotated, Any

import typer

from gbdt_gpu.api.model import load
from gbdt_gpu.cli.config import Config, configured
from gbdt_gpu.cli.flags import DataPath, ModelPath, parameter_flags
from gbdt_gpu.cli.summary import metrics_of
from gbdt_gpu.cli.table_flags import HINT_FLAGS, ROLE_FLAGS, take_table_flags
from gbdt_gpu.io.labelled import read_whole
from gbdt_gpu.io.options import ReadOptions
from gbdt_gpu.params import PLACEMENT, parse_params

_METRIC_HELP = "May be repeated. Default: the objective's."


@parameter_flags(PLACEMENT, ROLE_FLAGS | HINT_FLAGS)
def evaluate(
    context: typer.Context,
    model: ModelPath,
    data: DataPath,
    metric: Annotated[
        list[str] | None, typer.Option("--metric", "--eval-metric", help=_METRIC_HELP)
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    config: Config = None,
    **params: Any,
) -> None:
    """Score a model on a table with labels. Columns are matched by name."""
    hints, roles = take_table_flags(params)
    params = configured(context, params)
    checked = parse_params(params | {"eval_metric": ",".join(metric or ()) or None})
    loaded = load(model)
    roles.require_offsets(loaded)
    rows, _ = read_whole(data, ReadOptions(hints, roles).for_model(loaded))
    scores = metrics_of(loaded, rows, checked)
    if as_json:
        print(json.dumps({name: v if math.isfinite(v) else None for name, v in scores.items()}))
        return
    for name, value in scores.items():
        print(f"{name:<{max(map(len, scores))}}  {value:.10g}")
