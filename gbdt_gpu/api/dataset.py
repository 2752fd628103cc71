"""Data to train on, or to score a model by."""

from collections.abc import Iterable, Mapping
from typing import Any

from gbdt_gpu.data.batches import join_batches
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.training_data import TrainingData
from gbdt_gpu.files import PathLike
from gbdt_gpu.training.saved_bins import SavedBins, save_bins


class Dataset:
    """Features and labels, for `train`, `cv` and `Model.evaluate`.

    X is read in place, and never changed. The first fit bins it, and later fits with the same
    device and binning reuse those bins. So leave X as it is while you use the dataset.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        The features: a NumPy or GPU array, a SciPy sparse matrix, or a pandas, Polars or Arrow
        table. Columns may hold numbers, text, categories and dates. Text that spells dates or
        decimal numbers is read as such. NaN is a missing value.
    y : array-like of shape (n_rows,) or (n_rows, n_targets)
        The labels, as numbers. Classes are numbered from 0. For labels of other types, use
        `GBDTClassifier`.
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

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> import pandas as pd
    >>> X = pd.DataFrame({"city": ["Oslo", "Rome", None], "rooms": [2, 3, 5]})
    >>> gg.Dataset(X, y=[310, 280, 450])
    <Dataset: 3 rows, 2 features>
    """

    # For the package's other modules. It is no part of the API.
    training_data: TrainingData

    def __init__(
        self,
        X: Any,
        y: Any,
        weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        group: Any = None,
        event: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> None:
        self.training_data = RawData.read(
            X,
            y,
            weight,
            base_margin=base_margin,
            qid=qid,
            group=group,
            event=event,
            groups=groups,
            time=time,
        )

    def __repr__(self) -> str:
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
    return dataset.training_data
