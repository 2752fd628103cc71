"""`gbdt-gpu train`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import typer

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import with_classes
from gbdt_gpu.api.training import for_classes
from gbdt_gpu.cli.flags import parameter_flags
from gbdt_gpu.cli.libsvm import is_libsvm, read_libsvm
from gbdt_gpu.cli.progress import train_with_progress
from gbdt_gpu.cli.reading import TableFile, mostly_digits
from gbdt_gpu.cli.writing import check_output
from gbdt_gpu.data.targets import encode_classes
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import SPECS, parse_params
from gbdt_gpu.params.columns import positions

_OBJECTIVE_HELP = (
    "squared_error, logistic or softmax. Default: classification for a target of text, booleans "
    "or only 0 and 1, and squared_error otherwise."
)


def _complete(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    row = pc.index(pc.is_null(column, nan_is_null=True), True).as_py()
    if row >= 0:
        raise ValueError(
            f"column {name!r} must have a value in every row, but data row {row + 1} has none"
        )
    return column


def _numbers(file: TableFile, name: str, advice: str) -> np.ndarray:
    return _complete(file.numbers(name, advice), name).cast(pa.float64(), safe=False).to_numpy()


def _looks_like_classes(labels: np.ndarray) -> bool:
    if labels.dtype.kind in "iuf":
        return np.array_equal(np.unique(labels), [0, 1])
    if labels.dtype.kind == "O" and isinstance(labels[0], str):
        return not mostly_digits(pa.array(labels))
    return labels.dtype.kind == "b"


def _are_shares(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "f" and bool(((labels > 0) & (labels < 1)).any())


def _read_target(
    file: TableFile, name: str, objective: str | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Numeric labels, and the classes that they stand for if the task is classification."""
    labels = _complete(file.column(name), name).to_numpy()
    classifies = find_objective(objective).classifies if objective else _looks_like_classes(labels)
    if _are_shares(labels) or not classifies:
        return _numbers(file, name, "if these are classes, pass --objective softmax"), None
    classes, codes = encode_classes(labels)
    return codes, classes


class _Training(NamedTuple):
    features: Any
    labels: np.ndarray
    classes: np.ndarray | None
    weights: np.ndarray | None = None
    declared: Sequence[int] = ()


def _from_libsvm(data: Path, objective: str | None) -> _Training:
    features, labels = read_libsvm(data, needs_labels=True)
    if not len(labels):
        raise ValueError(f"{data} has no rows")
    if len(bad := np.flatnonzero(~np.isfinite(labels))):
        raise ValueError(f"{data}: the label of data row {bad[0] + 1} is {labels[bad[0]]}")
    two = np.unique(labels).tolist() in ([0, 1], [-1, 1])
    if _are_shares(labels) or not (find_objective(objective).classifies if objective else two):
        return _Training(features, labels, None)
    whole = (labels == np.clip(np.rint(labels), -(2**53), 2**53)).all()
    classes, codes = encode_classes(labels.astype(np.int64) if whole else labels)
    return _Training(features, codes, classes)


def _from_table(
    data: Path, target: str, weight: str | None, ignore: list[str] | None, params: dict[str, Any]
) -> _Training:
    file = TableFile(data, keep_empty_rows=False)
    special = {"--target": [target], "--weight": [] if weight is None else [weight]}
    for flag, names in special.items():
        file.require(names, flag)
    file.require([name for name in ignore or [] if name not in file.names], "--ignore")
    left_out = {target, weight, *(ignore or [])}
    names = [name for name in file.names if name not in left_out]
    if "" in names:
        raise ValueError(
            f"{data} has a column with no name; name it, or leave it out with --ignore ''"
        )
    file.require(names, "a feature")
    declared = positions(
        "--categorical-features", parse_params(params).categorical_features or (), len(names), names
    )
    advice = "correct it, or name the column in --ignore or --categorical-features"
    columns = [
        file.levels(name) if position in declared else file.numbers_or_words(name, advice)
        for position, name in enumerate(names)
    ]
    features = pa.table(columns, names)
    if not features.num_rows:
        raise ValueError(f"{data} has no {'rows' if names else 'feature columns'}")

    labels, classes = _read_target(file, target, params["objective"])
    weights = None if weight is None else _numbers(file, weight, "weights are numbers")
    return _Training(features, labels, classes, weights, declared)


@parameter_flags(SPECS, objective=_OBJECTIVE_HELP)
def train(
    data: Annotated[Path, typer.Argument(help="A CSV, Parquet or LibSVM file.")],
    model: Annotated[Path, typer.Option(help="Where to write the model, as JSON.")],
    target: Annotated[
        str | None, typer.Option(help="The column to predict. Needed for all but LibSVM.")
    ] = None,
    weight: Annotated[str | None, typer.Option(help="A column of row weights.")] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(help="A column that is no feature. May be repeated.")
    ] = None,
    **params: Any,
) -> None:
    """Train on a table. Every column not named by a flag is a feature."""
    find_objective(parse_params(params).objective)
    check_output(model, data)
    if is_libsvm(data):
        for flag, given in {
            "--target": target,
            "--weight": weight,
            "--ignore": ignore or None,
        }.items():
            if given is not None:
                raise ValueError(f"{data} is a LibSVM file, which takes no {flag}")
        read = _from_libsvm(data, params["objective"])
        if columns := parse_params(params).categorical_features:
            params["categorical_features"] = [int(c) if str(c).isdecimal() else c for c in columns]
    elif target is None:
        raise typer.BadParameter("name the column to predict", param_hint="--target")
    else:
        read = _from_table(data, target, weight, ignore, params)

    classes, dataset = read.classes, Dataset(read.features, read.labels, read.weights)
    if classes is not None:
        params = for_classes(params, len(classes))
    objective = find_objective(parse_params(params).objective).name
    (n_rows, n_features), names = read.features.shape, dataset._input.names
    print(f"Data:         {n_rows:,} rows, {n_features:,} features")
    if names and (categorical := sorted({*read.declared, *dataset._input.coded})):
        print(f"Categorical:  {', '.join(repr(names[position]) for position in categorical)}")
    print(f"Objective:    {objective}{'' if classes is None else f', {len(classes)} classes'}")
    trained = train_with_progress(params, dataset)
    (trained if classes is None else with_classes(trained, classes)).save(model)
