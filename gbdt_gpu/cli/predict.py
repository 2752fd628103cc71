"""`gbdt-gpu predict`."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import typer

from gbdt_gpu.api.model import Model, class_probabilities, load
from gbdt_gpu.api.prediction import objective_of
from gbdt_gpu.cli import roles as columns
from gbdt_gpu.cli.features import Schema, known_features, resized
from gbdt_gpu.cli.flags import parameter_flags
from gbdt_gpu.cli.libsvm import is_libsvm, read_libsvm
from gbdt_gpu.cli.reading import TableFile
from gbdt_gpu.cli.writing import check_output, write_table
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import PLACEMENT, parse_params


def _each(prefix: str, labels: Any, results: np.ndarray) -> dict[str, Any]:
    return {f"{prefix}_{label}": column for label, column in zip(labels, results.T, strict=True)}


def _columns(model: Model, results: np.ndarray, raw: bool) -> dict[str, Any]:
    if results.ndim == 1 and (raw or model.classes is None):
        return {"score" if raw else "prediction": results}
    results, objective = class_probabilities(results), objective_of(model._ensemble)
    labels = model.classes or objective.params.quantile_alpha or range(results.shape[1])
    if raw or not objective.classifies:
        return _each("score" if raw else "prediction", labels, results)
    shares = _each("probability", labels, results)
    if model.classes is None and not objective.loss.softmax:
        return shares
    return {"prediction": pa.array(labels).take(results.argmax(axis=1)), **shares}


def require_offsets(model: Model, roles: columns.Roles) -> None:
    if model._ensemble.has_offsets and roles.base_margin is None and roles.exposure is None:
        raise ValueError(
            "the model was trained with offsets; name their column in --exposure or --base-margin"
        )


@parameter_flags(PLACEMENT)
def predict(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[Path, typer.Argument(help="A CSV, Parquet or LibSVM file.")],
    output: Annotated[Path, typer.Option(help="Where to write: Parquet if named so, else CSV.")],
    raw: Annotated[bool, typer.Option("--raw", help="Write raw scores.")] = False,
    leaves: Annotated[bool, typer.Option("--leaves", help="Write each tree's leaf.")] = False,
    rounds: Annotated[int | None, typer.Option(min=1, help="Use only the first so many.")] = None,
    base_margin: columns.BaseMargin = None,
    exposure: columns.Exposure = None,
    no_offsets: Annotated[
        bool, typer.Option("--no-offsets", help="Predict for an offset of 0, or an exposure of 1.")
    ] = False,
    **params: Any,
) -> None:
    """Predict each row of a table, in order. Columns are matched by name."""
    parse_params(params)
    check_output(output, model, data)
    loaded, roles = load(model), columns.Roles(base_margin=base_margin, exposure=exposure)
    if not leaves and not no_offsets:
        require_offsets(loaded, roles)
    offsets: Any = None
    if is_libsvm(data):
        roles.refuse_for_libsvm(data)
        features = resized(read_libsvm(data, needs_labels=False)[0], loaded.n_features, data)
    else:
        # A row of empty cells is a row of missing values, and keeps its place in the output.
        file = TableFile(data, keep_empty_rows=True)
        roles.require(file)
        features = known_features(file, roles.names, Schema.of_model(loaded))
        offsets = roles.offsets(file, STORED[loaded.objective])
    params["iteration_range"] = rounds and (0, rounds)
    if leaves:
        found = loaded.predict_leaves(features, **params)
        table = _each("tree", range(found.shape[1]), found)
    else:
        results = loaded.predict(features, raw, base_margin=0 if no_offsets else offsets, **params)
        table = _columns(loaded, results, raw)
    write_table(pa.table(table), output)
