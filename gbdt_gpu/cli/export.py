"""`gbdt-gpu export`."""

import warnings
from enum import StrEnum
from typing import Annotated

import typer

from gbdt_gpu.api.model import load
from gbdt_gpu.cli.flags import Location, ModelPath, path_option
from gbdt_gpu.interop import to_lightgbm, to_onnx, to_xgboost
from gbdt_gpu.io.terminal import warn
from gbdt_gpu.io.writing import check_output

Format = StrEnum("Format", ["LIGHTGBM", "XGBOOST", "ONNX"])
_ENDINGS = {".txt": "lightgbm", ".json": "xgboost", ".ubj": "xgboost", ".onnx": "onnx"}
_KNOWN = ", ".join(f"{ending} is {name}" for ending, name in _ENDINGS.items())
_SPARSE_HELP = "Whether XGBoost will score sparse matrices. By default, as in training."


def export(
    model: ModelPath,
    output: Annotated[Location, path_option(help="Where to write.")],
    format: Annotated[
        Format | None,
        typer.Option(case_sensitive=False, help=f"By default, the ending decides: {_KNOWN}."),
    ] = None,
    sparse: Annotated[bool | None, typer.Option("--sparse/--dense", help=_SPARSE_HELP)] = None,
    missing: Annotated[
        float | None, typer.Option(help="The number that XGBoost will be told is missing.")
    ] = None,
    base_margin: Annotated[
        float | None, typer.Option(help="0 writes a model with offsets for LightGBM, without them.")
    ] = None,
) -> None:
    """Write a model for LightGBM, XGBoost or an ONNX runtime."""
    check_output(output, [model])
    library = format or _ENDINGS.get(output.suffix.lower())
    if library is None:
        raise ValueError(f"pass --format, or end {output} as the format does: {_KNOWN}")
    if (sparse, missing) != (None, None) and library != "xgboost":
        raise ValueError(f"--sparse, --dense and --missing are only for xgboost, not {library}")
    if base_margin is not None and library != "lightgbm":
        raise ValueError(f"--base-margin is only for lightgbm; {library} takes each row's")
    loaded = load(model)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always", UserWarning)
        if library == "xgboost":
            to_xgboost(loaded, output, sparse=sparse, missing=missing)
        elif library == "lightgbm":
            to_lightgbm(loaded, output, base_margin=base_margin)
        else:
            to_onnx(loaded, output)
    for note in notes:
        warn(str(note.message))
