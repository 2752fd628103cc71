"""Data to train on, or to score a model by."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from gbdt_gpu.data.batches import join_batches
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.files import PathLike
from gbdt_gpu.params.columns import for_table, read_columns
from gbdt_gpu.peers import attributes, keywords
from gbdt_gpu.peers.attributes import Advising
from gbdt_gpu.training.saved_bins import SavedBins, save_bins


class _Unlabelled(NamedTuple):
    features: InputTable
    base_margin: Any


def _named(features: InputTable, feature_names: Any) -> InputTable:
    if feature_names is None or (isinstance(feature_names, str) and feature_names == "auto"):
        return features
    names = () if isinstance(feature_names, str) else tuple(map(str, feature_names))
    if not len(names) == len(set(names)) == features.n_columns:
        raise ValueError(f"feature_names must be {features.n_columns} different names")
    return replace(features, names=names)


class Dataset(Advising):
    """Features and labels, for `train`, `cv` and `Model.evaluate`.

    X is read in place, and never changed. The first fit bins it, and later fits with the same
    device and binning reuse those bins. So leave X as it is while you use the dataset.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        The features: a NumPy or GPU array, a SciPy sparse matrix, or a pandas, Polars or Arrow
        table. Columns may hold numbers, text, categories and dates. Text that spells dates or
        decimal numbers is read as such. NaN is a missing value.
    y : array-like of shape (n_rows,) or (n_rows, n_targets), optional
        The labels, as numbers, also under the name `label`. Classes are numbered from 0. For labels
        of other types, use `GBDTClassifier`. Without labels, the rows can only be predicted.
    weight : array-like of shape (n_rows,), optional
        Each row's weight. Rows of weight 0 are left out.
    base_margin : array-like or float, optional
        An offset that is added to each row's raw scores, such as the logarithm of its exposure.
    qid : array-like of shape (n_rows,), optional
        For ranking: the query that each row belongs to. The rows may come in any order.
    group : array-like of shape (n_queries,), optional
        In place of `qid`: the number of rows in each query, if each query's rows lie together.
    event : array-like of shape (n_rows,), optional
        For survival times: 1 if the event was seen at the time in y, and 0 if that is censored.
    groups : str or array-like of shape (n_rows,), optional
        Each row's group, such as its customer, if the model is to be used on other groups. Rows
        are then held out by whole groups. It may be the name of a column of X.
    time : str or array-like of shape (n_rows,), optional
        Each row's date or a number, if the model is to be used on later rows. The latest rows are
        then held out. It may be the name of a column of X.
    feature_names : list of str, optional
        The columns' names, in place of any that X has.
    categorical_features : list of int or str, optional
        Columns to take as categories, beside those that the parameter of this name gives.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> import pandas as pd
    >>> X = pd.DataFrame({"city": ["Oslo", "Rome", None], "rooms": [2, 3, 5]})
    >>> gg.Dataset(X, y=[310, 280, 450])
    <Dataset: 3 rows, 2 features>
    """

    # For the package's other modules. They are no part of the API.
    training_data: TrainingData
    unlabelled: _Unlabelled | None = None
    _advice = attributes.OF_DATASET

    @keywords.accepts(keywords.DATASET)
    def __init__(
        self,
        X: Any,
        y: Any = None,
        weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        group: Any = None,
        event: Any = None,
        groups: Any = None,
        time: Any = None,
        feature_names: Any = None,
        categorical_features: Any = None,
    ) -> None:
        if isinstance(X, str | os.PathLike):
            raise TypeError("X must be a table; to read a file, call gg.read_dataset(path)")
        features = _named(as_input(X), feature_names)
        if y is None:
            self.unlabelled = _Unlabelled(features, base_margin)
            return
        data = RawData.read(
            features,
            y,
            weight,
            base_margin=base_margin,
            qid=qid,
            group=group,
            event=event,
            groups=groups,
            time=time,
        )
        name = "categorical_features"
        declared = for_table(name, categorical_features, features.n_columns, features.names)
        columns = () if declared is None else read_columns(name, declared)
        self.training_data = replace(data, categorical_features=columns)

    def __repr__(self) -> str:
        if self.unlabelled:
            n_rows, n_columns = self.unlabelled.features.table.shape
            return f"<Dataset: {n_rows:,} rows, {n_columns:,} features, no labels>"
        data = self.training_data
        return f"<Dataset: {len(data.all_targets):,} rows, {data.n_columns:,} features>"


class SavedDataset(Dataset):
    """A `Dataset` of bins from a file, as `load_dataset` returns it."""

    def __init__(self, path: PathLike) -> None:
        self.training_data = SavedBins.open(path)


def dataset_from_batches(batches: Iterable[Any]) -> Dataset:
    """Make a `Dataset` from batches of rows, which together need not fit in memory.

    It gives the same model as if all rows had been passed at once. The features are kept in a
    temporary file, in the folder that TMPDIR names.

    Parameters
    ----------
    batches : iterable
        Each batch is `(X, y)`, `(X, y, weight)`, or a dict of `Dataset`'s arguments. The batches
        are read once, so a generator will do, and it may reuse its arrays.

    Returns
    -------
    Dataset
        The rows of all batches, in order.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> import numpy as np
    >>> batches = ((np.full((100, 2), number), np.full(100, number)) for number in range(3))
    >>> gg.dataset_from_batches(batches)
    <Dataset: 300 rows, 2 features>
    """
    return Dataset(**join_batches(batches))


def save_dataset(data: Dataset, path: PathLike, params: Mapping[str, Any] | None = None) -> None:
    """Bin a dataset as `train` would, and write the bins and labels to a file.

    Later fits can then skip reading and binning. The file does not hold the raw feature values.

    Parameters
    ----------
    data : Dataset
        The rows to save.
    path : str or os.PathLike
        The file to write.
    params : dict, optional
        Parameters as for `train`. Those that affect the bins, such as `max_bin`, are fixed by the
        file.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> gg.save_dataset(data, "rows.bins", {"max_bin": 64})
    >>> gg.load_dataset("rows.bins")
    <Dataset: 4 rows, 1 features>
    """
    save_bins(training_data_of(data), path, params or {})


def load_dataset(path: PathLike) -> Dataset:
    """Open a file that `save_dataset` wrote, to train on it on any device.

    The bins are read and checked when a fit first needs them. Work that needs raw values, such as
    scoring, `cv` or choosing `n_estimators`, cannot use this dataset.

    Parameters
    ----------
    path : str or os.PathLike
        The file to read.

    Returns
    -------
    Dataset
        The binned rows.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
    >>> gg.save_dataset(data, "rows.bins", {"max_bin": 64})
    >>> gg.train({"n_estimators": 5, "max_bin": 64}, gg.load_dataset("rows.bins"))
    <Model: squared_error, 5 trees, 1 features>
    """
    return SavedDataset(path)


def training_data_of(dataset: Any, argument: str = "data") -> TrainingData:
    """Unwrap the `Dataset` that a user passed as `argument`."""
    if not isinstance(dataset, Dataset):
        passed = type(dataset).__name__
        raise TypeError(f"{argument} must be a Dataset, as in Dataset(X, y), got {passed}")
    if dataset.unlabelled:
        raise TypeError(f"{argument} has no labels; pass them too, as in Dataset(X, y)")
    return dataset.training_data


def _rows_to_predict(dataset: Dataset) -> _Unlabelled:
    if dataset.unlabelled:
        return dataset.unlabelled
    data = require_raw(dataset.training_data, "predicting")
    if len(data.targets) < len(data.all_targets):
        raise ValueError("a Dataset leaves out its rows of weight 0; to predict all rows, pass X")
    offsets = data.targets.offsets
    return _Unlabelled(data.features, None if offsets is None else offsets.T)


def _rows_by_position(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """XGBoost and LightGBM call them `data`."""
    name = "X" if "X" in kwargs else "data"
    return (*args, kwargs.pop(name)) if len(args) == 1 and name in kwargs else args


def dataset_as_table(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """For a model's method that takes X first, so that it takes a `Dataset` too."""
    args = _rows_by_position(args, kwargs)
    if len(args) < 2 or not isinstance(args[1], Dataset):
        return args
    return args[0], _rows_to_predict(args[1]).features, *args[2:]


def dataset_with_offsets(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The same for a method that takes a `base_margin`, which is then the dataset's by default."""
    args = _rows_by_position(args, kwargs)
    if len(args) < 2 or not isinstance(args[1], Dataset):
        return args
    if kwargs.get("base_margin") is None:
        kwargs["base_margin"] = _rows_to_predict(args[1]).base_margin
    return dataset_as_table(args, kwargs)
