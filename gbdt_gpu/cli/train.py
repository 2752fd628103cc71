"""`gbdt-gpu train`."""

import sys
from collections.abc import Mapping
from contextlib import closing, nullcontext, redirect_stdout
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Annotated, Any

import numpy as np
import typer

from gbdt_gpu.api.model import Model, load
from gbdt_gpu.cli.classic import CLASSIC_FLAGS, Learner
from gbdt_gpu.cli.cluster import Cluster
from gbdt_gpu.cli.config import Config, configured
from gbdt_gpu.cli.flags import DataPath, Location, parameter_flags, path_option
from gbdt_gpu.cli.summary import of_table, of_training
from gbdt_gpu.cli.table_flags import HINT_FLAGS, ROLE_FLAGS, take_table_flags
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.classic import outputs_for
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import note_verbosity
from gbdt_gpu.io.labelled import read_whole
from gbdt_gpu.io.options import ReadOptions
from gbdt_gpu.io.terminal import one_line
from gbdt_gpu.io.writing import check_output
from gbdt_gpu.objectives import OBJECTIVES, find_objective
from gbdt_gpu.params import SPECS, parse_params
from gbdt_gpu.training.checkpointing import CheckpointFile
from gbdt_gpu.training.fit import fit
from gbdt_gpu.training.prepare import settle_params

_OBJECTIVE_HELP = (
    f"One of: {', '.join(objective.name for objective in OBJECTIVES)}. Default: lambdarank with "
    "queries, aft with events, classification for a target of text, booleans or only 0 and 1, and "
    "otherwise squared_error."
)


def train_and_report(
    params: Mapping[str, Any],
    data: RawData,
    valid: Mapping[str, RawData] | None = None,
    init_model: Ensemble | None = None,
    checkpoint: CheckpointFile | None = None,
) -> Model:
    """Train with progress, and report the device, the time, the fingerprint and the metrics."""
    start = perf_counter()
    result = fit(
        params, data, valid, init_model=init_model, checkpoint=checkpoint, show_progress=True
    )
    model = Model(result.ensemble)
    print(of_training(model, result.device, perf_counter() - start))
    return model


def _checkpointer(
    path: Location | None, every: int | None, model: Location, inputs: list[Location | None]
) -> CheckpointFile | None:
    if path is None:
        if every:
            raise ValueError("--checkpoint-every needs a file to write to: pass --checkpoint")
        return None
    if path.resolve() == model.resolve():
        raise ValueError("--checkpoint and --model must be different files")
    check_output(path, inputs)
    return CheckpointFile(path, every)


@parameter_flags(SPECS, ROLE_FLAGS | HINT_FLAGS | CLASSIC_FLAGS, objective=_OBJECTIVE_HELP)
def train(
    context: typer.Context,
    data: DataPath,
    model: Annotated[Location, path_option(help="Where to write the model, as JSON.")],
    ignore: Annotated[
        list[str] | None, typer.Option(help="A column that is no feature. May be repeated.")
    ] = None,
    group: Annotated[
        str | None,
        typer.Option(help="A column of groups, if the model is for other groups. Still a feature."),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(help="A column of times, if the model is for later rows. Still a feature."),
    ] = None,
    valid: Annotated[
        list[Location] | None, path_option(help="A file to score each round. May be repeated.")
    ] = None,
    init_model: Annotated[Location | None, path_option(help="A model to add rounds to.")] = None,
    checkpoint: Annotated[
        Location | None, path_option(help="Where to keep the fit, so that it can be resumed.")
    ] = None,
    checkpoint_every: Annotated[
        int | None, typer.Option(min=1, help="Rounds between checkpoints. Default: a minute's.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address. Its workers read and train.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print only errors.")] = False,
    config: Config = None,
    **params: Any,
) -> None:
    """Train on a table. Every column not named by a flag is a feature."""
    (hints, roles), learner = take_table_flags(params), Learner(params)
    checked = parse_params(params := configured(context, params))
    find_objective(checked.objective)
    objective = learner.objective(params, context.params)
    inputs = [data, *(valid or ()), config]
    check_output(model, inputs)
    file = _checkpointer(checkpoint, checkpoint_every, model, inputs)
    declared = [*(checked.categorical_features or ()), *(checked.text_features or ())]
    initial = load(init_model) if init_model else None
    earlier = initial.ensemble if initial else None
    params = {name: value for name, value in params.items() if value is not None}
    params |= {"verbose": 0} if quiet else {}
    note_verbosity(settle_params(params, earlier, classes=None).verbose)
    options = ReadOptions(hints, roles, ignore or (), objective, declared, group=group, time=time)
    options = options.for_model(initial)
    if scheduler and learner.is_classic:
        raise ValueError(f"--scheduler is not for --learner {learner.name}")
    connection = closing(Cluster(scheduler)) if scheduler else nullcontext()
    with connection as cluster, redirect_stdout(None if quiet else sys.stdout):
        on_disk = bool(checked.memory_limit)
        read: Any = cluster.read if cluster else partial(read_whole, on_disk=on_disk)
        rows, layout = read(data, options)
        for name in ("categorical_features", "text_features"):
            if layout.schema.names is None and (columns := getattr(checked, name)):
                params[name] = [int(c) if str(c).isdecimal() else c for c in columns]
        params.setdefault("objective", layout.objective)
        options = options.with_layout(layout)
        sets = {one_line(str(path)): read(path, options)[0] for path in valid or ()}
        classes = None if layout.classes is None else np.asarray(layout.classes)
        if learner.is_classic and classes is not None:
            layout = layout._replace(objective=outputs_for(len(classes))[0])
        n_rows = rows.n_rows if cluster else len(rows.all_targets)
        print("\n".join(of_table(n_rows, layout, settle_params(params, earlier, classes=None))))
        if learner.is_classic:
            trained = learner.train(params, rows, sets, classes)
        else:
            boost = cluster.train if cluster else train_and_report
            trained = boost(params, rows, sets, init_model=earlier, checkpoint=file)
    # A finished checkpoint returns the model that it holds, which may lack a word of --missing.
    notation = replace(trained.ensemble.notation, missing_words=options.hints.missing)
    notation = notation.updated(options.hints.styles, options.hints.units)
    Model(replace(trained.ensemble, notation=notation, roles=roles.recorded())).save(model)
