"""`read_dataset`: the command's reading of files, for Python."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.files import PathLike, locate
from gbdt_gpu.io.hints import Hints
from gbdt_gpu.io.labelled import read_whole
from gbdt_gpu.io.options import Layout, ReadOptions
from gbdt_gpu.io.roles import NoTargetError, Roles
from gbdt_gpu.params import parse_params


class FileDataset(Dataset):
    """The `Dataset` that `read_dataset` returns. Its features are kept in a temporary file.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import gbdt_gpu as gg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pets.csv")
    ...     _ = path.write_text("Pets of 2024\\n\\nkg,legs,kind\\n4.5,4,cat\\n30.1,4,dog\\n")
    ...     data = gg.read_dataset(path, "kind")
    >>> data.objective, data.classes
    ('logistic', ('cat', 'dog'))
    >>> data.notes[0].endswith("is on line 3")
    True
    """

    def __init__(self, data: RawData, layout: Layout, options: ReadOptions) -> None:
        self.training_data = replace(
            data, default_objective=layout.objective, categorical_features=options.declared
        )
        self._layout, self._options = layout, options

    def options_for_more_files(self, options: ReadOptions) -> ReadOptions:
        """Complete `options`, to read other files as this one was read. This is not public."""
        roles = options.roles if options.roles.names else self._options.roles
        drops = roles.drop_missing_labels or options.roles.drop_missing_labels
        return ReadOptions(
            hints=options.hints.following(self.training_data.notation),
            roles=replace(roles, drop_missing_labels=drops),
            ignore=options.ignore or self._options.ignore,
            layout=self._layout._replace(notes=()),
        )

    @property
    def objective(self) -> str:
        """The objective that was asked for, or else the one that the labels suggest."""
        return self._layout.objective

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The classes, of which the labels are the indices. None if the labels are quantities."""
        return self.training_data.classes

    @property
    def notes(self) -> list[str]:
        """Sentences on what had to be assumed, such as that `NA` means a missing value."""
        return list(self._layout.notes)


def _texts(argument: Any) -> tuple[str, ...]:
    """From an argument that is None, one value or several."""
    is_several = isinstance(argument, list | tuple | set | np.ndarray)
    return () if argument is None else tuple(map(str, argument if is_several else [argument]))


def _following(like: Any, options: ReadOptions) -> ReadOptions:
    if options.objective or options.declared:
        raise ValueError("with like, objective and categorical_features are settled already")
    if isinstance(like := getattr(like, "model_", like), Model):
        return options.for_model(like)
    if isinstance(like, FileDataset):
        return like.options_for_more_files(options)
    raise TypeError(f"like must be a Model or come from read_dataset, got {type(like).__name__}")


def read_dataset(
    source: PathLike,
    target: str | Sequence[str] | None = None,
    *,
    weight: str | None = None,
    base_margin: str | None = None,
    exposure: str | None = None,
    qid: str | None = None,
    event: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    ignore: str | Sequence[str] | None = None,
    objective: str | None = None,
    categorical_features: Sequence[str | int] | None = None,
    like: Dataset | Model | None = None,
    drop_missing_labels: bool = False,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header_line: int | None = None,
    missing: Any = None,
    date_order: str | None = None,
    date_format: Mapping[str, str] | None = None,
) -> FileDataset:
    """Read a file, folder or pattern as `gbdt-gpu train` does, without holding it in memory.

    The files are CSV, TSV, JSON Lines, Excel workbooks, Parquet, Arrow or LibSVM, and may be
    compressed. Every column that no argument names is a feature. The features are kept in a
    temporary file, in `TMPDIR`.

    Parameters
    ----------
    source : str or path
        A file, a folder, or a pattern such as `"sales/**/*.parquet"`. It may be a URL in S3,
        Google Cloud Storage or Azure.
    target : str or list of str, optional
        The column or columns to predict. A LibSVM file has its own labels.
    weight : str, optional
        A column of row weights.
    base_margin : str, optional
        A column to add to the raw scores.
    exposure : str, optional
        A column that multiplies the predictions, for an objective with a log link.
    qid : str, optional
        A column that names each row's query, for ranking.
    event : str, optional
        A column with 0 where a survival time is censored, and 1 elsewhere.
    groups, time : str, optional
        A column with each row's group or time, as in `Dataset`. It stays a feature, unless it is
        in `ignore`.
    ignore : str or list of str, optional
        Columns to leave out.
    objective : str, optional
        The objective, which says whether the labels are classes. By default the labels choose it.
        `train` takes it from the result.
    categorical_features : list of str or int, optional
        Columns that are categorical, whatever they look like. `train` takes them from the result.
    like : Model or result of `read_dataset`, optional
        Read the columns and the classes as this has them, as a validation set must be read. An
        earlier result also supplies `target`, the other named columns and `ignore`.
    drop_missing_labels : bool, default=False
        Whether to leave out the rows that have no label. By default they are an error.
    sheet : str, optional
        The name of a workbook's sheet. By default it is the only visible one that holds a table.
    separator : str, optional
        The character between the fields of a line, or `"tab"` or `"space"`. By default it is
        a comma, a semicolon, a tab, a bar or runs of spaces, whichever fits.
    decimal : {"point", "comma"}, optional
        The decimal mark, for files whose numbers do not show it.
    encoding : str, optional
        The encoding of a text file, such as `"cp1252"`. The default is UTF-8.
    header_line : int, optional
        The line with the columns' names, counted from 1, or 0 if there is none. By default it is
        the first line below any titles.
    missing : str, number or list of them, optional
        More spellings of a missing value, such as -999.
    date_order : {"dmy", "mdy", "ymd"}, optional
        How to read 01/02/2024, for files whose dates do not show it.
    date_format : dict of str to str, optional
        A format of `strptime` by column, such as `{"day": "%Y%m%d"}`.

    Returns
    -------
    FileDataset
        A `Dataset` that also has `objective`, `classes` and `notes`.

    Raises
    ------
    ValueError
        If a file is faulty or ambiguous. The message names the line, and any argument that would
        settle it. It spells the argument as the command's flag, such as `--date-order`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import gbdt_gpu as gg
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "orders.csv")
    ...     _ = path.write_text("price;city;late\\n" + "1,5;Oslo;no\\n7,25;Bern;yes\\n" * 20)
    ...     data = gg.read_dataset(path, "late")
    ...     valid = gg.read_dataset(path, like=data)
    >>> model = gg.train({"n_estimators": 5}, data, valid)
    >>> model.classes
    ('no', 'yes')
    """
    hints = Hints(separator, decimal, encoding, header_line, _texts(missing), date_order)
    sheet = None if sheet is None else str(sheet)
    hints = replace(hints, date_formats=dict(date_format or {}), sheet=sheet).checked()
    roles = Roles(_texts(target), weight, base_margin, exposure, qid, event, drop_missing_labels)
    declared = parse_params({"categorical_features": categorical_features}).categorical_features
    options = ReadOptions(hints, roles, _texts(ignore), objective, declared or ())
    options = options if like is None else _following(like, options)
    options = replace(options, group=groups, time=time)
    try:
        data, layout = read_whole(path := locate(source), options, on_disk=True)
    except NoTargetError:
        raise ValueError(f"name the column of {path} to predict in target") from None
    return FileDataset(data, layout, options)
