"""A file's features: as they come, for training; or as a model or a training file has them."""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gbdt_gpu.api.model import Model
from gbdt_gpu.cli.reading import TableFile
from gbdt_gpu.params.columns import Column, positions


class Schema(NamedTuple):
    names: Sequence[str] | None
    width: int
    # By position, the levels of the columns that are text.
    words: Mapping[int, Sequence[str]]

    @classmethod
    def of_model(cls, model: Model) -> "Schema":
        levels = model._ensemble.encoding.levels.items()
        words = {
            at: list(map(str, own)) for at, own in levels if not own or isinstance(own[0], str)
        }
        return cls(model.feature_names, model.n_features, words)

    @classmethod
    def of_features(cls, features: Any) -> "Schema":
        if not isinstance(features, pa.Table):
            return cls(None, features.shape[1], {})
        words = {
            position: pc.unique(column).drop_null().to_pylist()
            for position, column in enumerate(features.columns)
            if "string" in str(column.type)
        }
        return cls(features.column_names, features.num_columns, words)


def new_features(file: TableFile, left_out: set[str], declared: Sequence[Column]) -> pa.Table:
    names = [name for name in file.names if name not in left_out]
    if "" in names:
        raise ValueError(
            f"{file.path} has a column with no name; name it, or leave it out with --ignore ''"
        )
    file.require(names, "a feature")
    categorical = positions("--categorical-features", declared, len(names), names)
    advice = "correct it, or name the column in --ignore or --categorical-features"
    columns = [
        file.levels(name) if position in categorical else file.numbers_or_words(name, advice)
        for position, name in enumerate(names)
    ]
    features = pa.table(columns, names)
    if not features.num_rows:
        raise ValueError(f"{file.path} has no {'rows' if names else 'feature columns'}")
    return features


def _in_file_order(file: TableFile, left_out: set[str]) -> list[str]:
    """The columns for a model without names. A first row of data must not pass for the header."""
    numbered = file.names == [str(number) for number in range(len(file.names))]
    if not numbered and all(re.fullmatch(r"[-+.,\deE]*\d\.?|nan|", name) for name in file.names):
        raise ValueError(f"{file.path} begins with numbers; add a header line of column names")
    return [name for name in file.names if name not in left_out]


def known_features(file: TableFile, left_out: set[str], schema: Schema) -> pa.Table:
    """Each column is read as the schema knows it, so that the level "007" stays text."""
    names = schema.names or _in_file_order(file, left_out)
    file.require(names, "a feature of the model")
    columns = [
        file.words_among(name, schema.words[position])
        if position in schema.words
        else file.numbers(name, "it did in training")
        for position, name in enumerate(names)
    ]
    return pa.table(columns, list(names))


def resized(features: Any, width: int, path: Path) -> Any:
    """A LibSVM file's width is only that of its last index, so it need not be the model's."""
    if features.shape[1] > width:
        unknown = f"indices from {width} on, which the model lacks"
        print(f"warning: {path} has {unknown}; they are ignored", file=sys.stderr)
    features.resize(features.shape[0], width)
    return features
