"""`gbdt-gpu predict`."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyarrow as pa
import typer

from gbdt_gpu.api.model import Model, class_probabilities
from gbdt_gpu.cli.config import Config, configured
from gbdt_gpu.cli.flags import DataPath, Location, ModelPath, parameter_flags, path_option
from gbdt_gpu.cli.table_flags import HINT_FLAGS, OFFSET_FLAGS, load_for_files, take_table_flags
from gbdt_gpu.errors import naming
from gbdt_gpu.inference.intervals import quantile_for
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.io.blocks import in_memory
from gbdt_gpu.io.csv.sums import SumCheck
from gbdt_gpu.io.features import Schema, known_features
from gbdt_gpu.io.libsvm import read_blocks
from gbdt_gpu.io.parts import LIBSVM, open_parts
from gbdt_gpu.io.roles import Roles
from gbdt_gpu.io.source import Source
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.io.units import as_checked, require_trained_units
from gbdt_gpu.io.writing import check_output, check_table_name, write_tables
from gbdt_gpu.params import PLACEMENT

# So many results are held at once, however many trees or classes the model has.
_RESULTS_AT_ONCE = 1 << 22


class _Rows(NamedTuple):
    features: Any
    offsets: np.ndarray | None
    kept: dict[str, pa.ChunkedArray]

    def pieces(self, step: int) -> Iterator["_Rows"]:
        """At least one."""
        for start in range(0, max(1, self.features.shape[0]), step):
            rows = slice(start, start + step)
            offsets = None if self.offsets is None else self.offsets[rows]
            kept = {name: column[rows] for name, column in self.kept.items()}
            yield _Rows(self.features[rows], offsets, kept)


def _table_rows(source: Source, model: Model, roles: Roles, keep: Sequence[str]) -> Iterator[_Rows]:
    """A row of empty fields is a row of missing values, and keeps its place in the output."""
    schema, sums = Schema.of_model(model), SumCheck()
    for block in source.blocks():
        file = TableFile(source, [block])
        roles.require(file)
        file.require(keep, "--keep")
        # A model without names takes the columns as they come, so an id may or may not be one.
        keeps_features = len(file.names) - len(roles.names) == schema.width
        left_out = roles.names if keeps_features else {*roles.names, *keep}
        features = in_memory(known_features(file, left_out, schema))
        if source.is_text and len(filled := np.flatnonzero(block.filled_rows())):
            sums.add(features.columns, [(block.part.name, block.places[: filled[-1] + 1])])
        kept = {name: file.decoded(name) for name in keep}
        require_trained_units(file, roles.weights_and_offsets)
        yield _Rows(features, roles.offsets(file, model.objective), kept)
    sums.finish()


def _joined(kept: dict[str, Any], results: dict[str, Any]) -> pa.Table:
    for name in kept.keys() & results.keys():
        raise ValueError(f"--keep names {name!r}, as does a column of the results; rename it")
    return pa.table(kept | results)


def _named_columns(prefix: str, labels: Any, results: np.ndarray) -> dict[str, Any]:
    """Such as probability_cat and probability_dog."""
    return {f"{prefix}_{label}": column for label, column in zip(labels, results.T, strict=True)}


def _columns(model: Model, results: np.ndarray, raw: bool) -> dict[str, Any]:
    if results.ndim == 1 and (raw or model.classes is None):
        return {"score" if raw else "prediction": results}
    results, objective = class_probabilities(results), objective_of(model.ensemble)
    labels = model.classes or objective.params.quantile_alpha or range(results.shape[1])
    if raw or not objective.classifies:
        return _named_columns("score" if raw else "prediction", labels, results)
    probabilities = _named_columns("probability", labels, results)
    if model.classes is None and not objective.loss.softmax:
        return probabilities
    try:
        classes = pa.array(labels)
    except OverflowError:
        classes = pa.array(map(str, labels))
    return {"prediction": classes.take(results.argmax(axis=1)), **probabilities}


@parameter_flags(PLACEMENT, OFFSET_FLAGS | HINT_FLAGS)
def predict(
    context: typer.Context,
    model: ModelPath,
    data: DataPath,
    output: Annotated[Location, path_option(help="Where to write. Its ending picks the format.")],
    keep: Annotated[
        list[str] | None, typer.Option(help="A column to copy to the output. May be repeated.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Write raw scores.")] = False,
    leaves: Annotated[bool, typer.Option("--leaves", help="Write each tree's leaf.")] = False,
    interval: Annotated[
        float | None,
        typer.Option(help="Also write the ends of a range that has this share of labels, as 0.9."),
    ] = None,
    rounds: Annotated[int | None, typer.Option(min=1, help="Use only the first so many.")] = None,
    no_offsets: Annotated[
        bool, typer.Option("--no-offsets", help="Predict for an offset of 0, or an exposure of 1.")
    ] = False,
    config: Config = None,
    **params: Any,
) -> None:
    """Predict each row of a table, in order. Columns are matched by name."""
    hints, roles = take_table_flags(params)
    placement = configured(context, params)
    params = placement | {"iteration_range": rounds and (0, rounds)}
    if interval is not None and (raw or leaves or rounds):
        raise ValueError("--interval cannot go with --raw, --leaves or --rounds")
    check_table_name(output)
    check_output(output, [model, data, config])
    loaded, hints = load_for_files(model, hints)
    if interval is not None:
        with naming("--interval"):
            quantile_for(loaded.ensemble, interval)
    if not leaves and not no_offsets:
        roles.require_offsets(loaded)

    def results(rows: _Rows) -> pa.Table:
        rows = rows._replace(features=as_checked(rows.features, hints))
        with naming(str(data)):
            if leaves:
                values = loaded.predict_leaves(rows.features, **params)
                return _joined(rows.kept, _named_columns("tree", range(values.shape[1]), values))
            offsets = 0 if no_offsets else rows.offsets
            values = loaded.predict(rows.features, raw, base_margin=offsets, **params)
            columns = _columns(loaded, values, raw)
            if interval is not None:
                columns["lower"], columns["upper"] = loaded.predict_interval(
                    rows.features, interval, base_margin=offsets, **placement
                ).T
            return _joined(rows.kept, columns)

    per_row = loaded.n_outputs * (max(1, loaded.n_rounds) if leaves else 1)
    step = max(1, _RESULTS_AT_ONCE // per_row)
    with open_parts(data, hints.encoding) as parts:
        if parts[0].kind == LIBSVM:
            roles.refuse_for_libsvm(data)
            if keep:
                raise ValueError(f"{data} is a LibSVM file, which takes no --keep")
            sparse = read_blocks(parts, hints.encoding, loaded.n_features, needs_labels=False)
            blocks: Iterator[_Rows] = (_Rows(block.features, None, {}) for block in sparse)
        else:
            source = Source(str(data), parts, hints, Schema.of_model(loaded).categories_by_name)
            blocks = _table_rows(source, loaded, roles, keep or ())
        write_tables((results(rows) for block in blocks for rows in block.pieces(step)), output)
