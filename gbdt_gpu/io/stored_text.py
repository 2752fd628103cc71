"""Text columns of Parquet and Arrow files, which come out as those of a frame do.

One that spells numbers or times is marked as untyped, and is then read as a text file's column is.
"""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.data.table.text.judging import kind_of_text
from gbdt_gpu.io import columnar
from gbdt_gpu.io.table_file import TableFile
from gbdt_gpu.params.columns import Column, positions


def _stored_as_text(file: TableFile, names: Iterable[str]) -> list[str]:
    typed = (name for name in names if not file.is_untyped(name))
    return [name for name in typed if pa.types.is_string(file.stored(name).type)]


def _spells_values(texts: pa.ChunkedArray, missing_words: Sequence[str]) -> bool:
    counted = pc.value_counts(texts)
    is_missing = pc.is_in(counted.field("values"), pa.array([None, *missing_words], pa.string()))
    counted = counted.filter(pc.invert(is_missing)).sort(by="values")
    distinct = pa.chunked_array([counted.field("values")])
    return kind_of_text(distinct, counted.field("counts").to_numpy()) is not None


def mark_text_for_training(file: TableFile, left_out: set[str], declared: Sequence[Column]) -> None:
    """Mark the features that spell numbers or times, unless they are categorical."""
    if file.source.is_text:
        return
    names, hints = [name for name in file.names if name not in left_out], file.source.hints
    categorical = columnar.categorical_columns(file.source.parts[0]) | {
        names[at] for at in positions("--categorical-features", declared, len(names), names)
    }
    for name in _stored_as_text(file, (name for name in names if name not in categorical)):
        if name in hints.date_formats or _spells_values(file.stored(name), hints.missing):
            file.source.untyped.add(name)


def mark_text_for_model(file: TableFile, not_text: Iterable[str]) -> None:
    """Mark those of these columns that hold text. A model has them as numbers or times."""
    file.source.untyped.update(_stored_as_text(file, not_text))
