"""`gbdt-gpu predict`."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import typer

from gbdt_gpu.api.model import Model, class_probabilities, load
from gbdt_gpu.cli.flags import parameter_flags
from gbdt_gpu.cli.libsvm import is_libsvm, read_libsvm
from gbdt_gpu.cli.reading import TableFile
from gbdt_gpu.cli.writing import check_output, write_table
from gbdt_gpu.params import PLACEMENT, parse_params


def _columns(model: Model, results: np.ndarray, raw: bool) -> dict[str, Any]:
    if results.ndim == 1 and (raw or model.classes is None):
        return {"score" if raw else "prediction": results}
    results = class_probabilities(results)
    classes = model.classes or range(results.shape[1])
    prefix = "score" if raw else "probability"
    each = {f"{prefix}_{label}": column for label, column in zip(classes, results.T, strict=True)}
    return each if raw else {"prediction": pa.array(classes).take(results.argmax(axis=1)), **each}


def _in_file_order(file: TableFile) -> list[str]:
    """The columns for a model without names. A first row of data must not pass for the header."""
    numbered = file.names == [str(number) for number in range(len(file.names))]
    if not numbered and all(re.fullmatch(r"[-+.,\deE]*\d\.?|nan|", name) for name in file.names):
        raise ValueError(f"{file.path} begins with numbers; add a header line of column names")
    return file.names


def _features(model: Model, file: TableFile, names: Sequence[str]) -> pa.Table:
    """Each column is read as the model knows it, so that the level "007" stays text."""
    levels = model._ensemble.encoding.levels
    text = {position for position, own in levels.items() if not own or isinstance(own[0], str)}
    columns = [
        file.words_among(name, list(map(str, levels[position])))
        if position in text
        else file.numbers(name, "it did in training")
        for position, name in enumerate(names)
    ]
    return pa.table(columns, list(names))


def _from_table(model: Model, data: Path) -> pa.Table:
    # A row of empty cells is a row of missing values, and keeps its place in the output.
    file = TableFile(data, keep_empty_rows=True)
    names = model.feature_names or _in_file_order(file)
    file.require(names, "a feature of the model")
    return _features(model, file, names)


def _from_libsvm(model: Model, data: Path) -> Any:
    """A file's width is only that of its last index, so it need not be the training file's."""
    features = read_libsvm(data, needs_labels=False)[0]
    if features.shape[1] > model.n_features:
        unknown = f"indices from {model.n_features} on, which the model lacks"
        print(f"warning: {data} has {unknown}; they are ignored", file=sys.stderr)
    features.resize(features.shape[0], model.n_features)
    return features


@parameter_flags(PLACEMENT)
def predict(
    model: Annotated[Path, typer.Argument(help="A model file.")],
    data: Annotated[Path, typer.Argument(help="A CSV, Parquet or LibSVM file.")],
    output: Annotated[Path, typer.Option(help="Where to write: Parquet if named so, else CSV.")],
    raw: Annotated[bool, typer.Option("--raw", help="Write raw scores.")] = False,
    **params: Any,
) -> None:
    """Predict each row of a table, in order. Columns are matched by name."""
    parse_params(params)
    check_output(output, model, data)
    loaded = load(model)
    features = (_from_libsvm if is_libsvm(data) else _from_table)(loaded, data)
    results = loaded.predict(features, raw, **params)
    write_table(pa.table(_columns(loaded, results, raw)), output)
