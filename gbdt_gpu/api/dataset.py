"""Data to train on, or to score a model by."""

from typing import Any

from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.training_data import TrainingData


class Dataset:
    """Features and labels, for `train`, `cv` and `Model.evaluate`.

    X is a two-dimensional array on the host or on a GPU, a SciPy sparse matrix, or a frame of
    numbers, text, categories and dates. Text that spells dates or decimal numbers is read as such.
    NaN is a missing value. X is never changed, and is read in place. It is binned by the first
    `train`, and the bins serve later calls on the same device with the same binning, so leave X as
    it is meanwhile.

    y has one column or several. Rows of `weight` zero are left out. `base_margin` is added to the
    raw scores. `qid` names each row's query, in any order; or `group` gives the sizes of queries
    whose rows lie together. `event` is 0 where a survival time is censored, and 1 where not.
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
    ) -> None:
        self.training_data = RawData.read(
            X, y, weight, base_margin=base_margin, qid=qid, group=group, event=event
        )

    def __repr__(self) -> str:
        data = self.training_data
        return f"<Dataset: {len(data.all_targets):,} rows, {data.n_columns:,} features>"


def training_data_of(dataset: Any, argument: str = "data") -> TrainingData:
    """From the `Dataset` that a user passed as `argument`."""
    if not isinstance(dataset, Dataset):
        passed = type(dataset).__name__
        raise TypeError(f"{argument} must be a Dataset, as in Dataset(X, y), got {passed}")
    return dataset.training_data
