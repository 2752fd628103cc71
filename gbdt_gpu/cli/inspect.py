"""`gbdt-gpu inspect`."""

from typing import Annotated, Any

from gbdt_gpu.api.model import Model
from gbdt_gpu.cli.config import Config
from gbdt_gpu.cli.flags import Location, ModelPath, parameter_flags, path_option
from gbdt_gpu.cli.summary import of_model
from gbdt_gpu.cli.table_flags import HINT_FLAGS, ROLE_FLAGS, load_for_files, take_table_flags
from gbdt_gpu.io.blocks import in_memory
from gbdt_gpu.io.features import Schema, known_features
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.labelled import read_parts
from gbdt_gpu.io.options import ReadOptions
from gbdt_gpu.io.parts import LIBSVM, open_parts
from gbdt_gpu.io.roles import Roles
from gbdt_gpu.io.source import Source
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.io.terminal import warn
from gbdt_gpu.io.units import as_checked
from gbdt_gpu.io.writing import check_output
from gbdt_gpu.plot.canvas import require_matplotlib
from gbdt_gpu.plot.evidence import Evidence
from gbdt_gpu.plot.reporting import report_of


def _evidence(model: Model, path: Location, hints: Hints, roles: Roles) -> Evidence:
    """The rows to explain, and with labels the model's metrics on them."""
    schema, recorded = Schema.of_model(model), model.ensemble.roles
    with open_parts(path, hints.encoding) as parts:
        if parts[0].kind != LIBSVM:
            source = Source(str(path), parts, hints, schema.categories_by_name)
            roles = roles.filled(recorded, TableFile(source, [next(source.blocks())]).names)
            if not roles.target:
                warn("there are no metrics without labels; name their column in --target")
                file = TableFile.whole(source)
                features = in_memory(known_features(file, roles.names, schema))
                file.refuse_sums(features.columns)
                return Evidence(model.ensemble.columns.read(as_checked(features, hints)))
        roles.require_offsets(model)
        data, _ = read_parts(path, parts, ReadOptions(hints, roles).for_model(model))
    labels = f", with the labels in {', '.join(map(repr, roles.target))}" * bool(roles.target)
    return Evidence.labelled(model, data, source=path.name + labels)


@parameter_flags((), ROLE_FLAGS | HINT_FLAGS)
def inspect(
    model: ModelPath,
    data: Annotated[Location | None, path_option(help="Rows to score and explain.")] = None,
    html: Annotated[Location | None, path_option(help="Where to write a report.")] = None,
    config: Config = None,
    **flags: Any,
) -> None:
    """Describe a model; and with --html, write a report with plots.

    With --data, --target and the other columns default to those of training.
    """
    hints, roles = take_table_flags(flags)
    if html:
        require_matplotlib()
        check_output(html, [model, data, config])
    loaded, hints = load_for_files(model, hints)
    evidence = _evidence(loaded, data, hints, roles) if data else None
    print(*of_model(loaded, evidence.metrics if evidence else None), sep="\n")
    if html:
        report_of(loaded, model.name, evidence).save(html)
