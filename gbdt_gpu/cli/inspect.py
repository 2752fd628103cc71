"""`gbdt-gpu inspect`."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

from gbdt_gpu.api.model import Model, load
from gbdt_gpu.cli.config import Config
from gbdt_gpu.cli.flags import Location, parameter_flags, path_argument, path_option
from gbdt_gpu.cli.scoring import metrics_of
from gbdt_gpu.cli.summary import of_model
from gbdt_gpu.cli.table_flags import HINT_FLAGS, ROLE_FLAGS, take_table_flags
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.files import atomic_write
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.io.features import Schema, known_features
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.job import Job
from gbdt_gpu.io.labelled import read_known
from gbdt_gpu.io.parts import LIBSVM, open_parts
from gbdt_gpu.io.roles import Roles
from gbdt_gpu.io.source import Source
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.io.terminal import warn
from gbdt_gpu.io.writing import check_output
from gbdt_gpu.metrics import Kind
from gbdt_gpu.params import parse_params
from gbdt_gpu.plot.canvas import require_matplotlib
from gbdt_gpu.plot.report import Evidence, report

# Beside the objective's own.
_USUAL_METRICS = {
    Kind.VALUES: ("rmse", "mae"),
    Kind.BINARY: ("error", "auc", "average_precision"),
    Kind.CLASSES: ("merror", "auc"),
    Kind.RANKS: ("ndcg@10", "map"),
    Kind.TIMES: ("concordance",),
    Kind.HAZARDS: ("concordance",),
}


def _metrics(model: Model, data: RawData) -> dict[str, float]:
    def score(names: list[str]) -> dict[str, float]:
        params = parse_params({"eval_metric": names})
        return metrics_of(model, data, params) if names else {}

    objective = objective_of(model.ensemble)
    own = [objective.metric] if objective.metric else []
    usual = [name for name in _USUAL_METRICS.get(objective.kind, ()) if name not in own]
    with suppress(ValueError):
        return score(own + usual)
    # Some do not suit these labels, such as AUC with one class, and are left out.
    found = score(own)
    for name in usual:
        with suppress(ValueError):
            found |= score([name])
    return found


def _evidence(model: Model, path: Location, hints: Hints, roles: Roles) -> Evidence:
    schema, recorded = Schema.of_model(model), model.ensemble.roles
    with open_parts(path, hints.encoding) as parts:
        if parts[0].kind != LIBSVM:
            source = Source(str(path), parts, hints, schema.categories_by_name)
            roles = roles.filled(recorded, TableFile(source, [next(source.blocks())]).names)
        if parts[0].kind != LIBSVM and not roles.target:
            warn("there are no metrics without labels; name their column in --target")
            file = TableFile.whole(source)
            features = known_features(file, roles.names, schema)
            file.refuse_sums(features.columns)
            return Evidence(path.name, model.ensemble.columns.read(features))
        roles.require_offsets(model)
        data = read_known(path, parts, Job(hints, roles).beside(model))
    labels = f", with the labels in {', '.join(map(repr, roles.target))}" * bool(roles.target)
    return Evidence(path.name + labels, data.features, data.targets, _metrics(model, data))


@parameter_flags((), ROLE_FLAGS | HINT_FLAGS)
def inspect(
    model: Annotated[Location, path_argument("A model file.")],
    data: Annotated[Location | None, path_option("Rows to score and to explain.")] = None,
    html: Annotated[Location | None, path_option("Where to write a report as one page.")] = None,
    config: Config = None,
    **flags: Any,
) -> None:
    """Describe a model; and with --html, write a report with plots.

    With --data, --target and the other columns default to those of training.
    """
    hints, roles = take_table_flags(flags)
    if html:
        require_matplotlib()
        check_output(html, *filter(None, (model, data, config)))
    loaded = load(model)
    hints = hints.beside(loaded)
    loaded = Model(replace(loaded.ensemble, notation=hints.notation))
    evidence = _evidence(loaded, data, hints, roles) if data else None
    print(*of_model(loaded, evidence.metrics if evidence else None), sep="\n")
    if html:
        content = report(loaded, model.name, evidence).encode()
        with atomic_write(html) as file:
            file.write(content)
