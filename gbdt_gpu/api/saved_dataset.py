"""`save_dataset` and `load_dataset`: a dataset's bins and targets, without its raw values."""

from collections.abc import Mapping
from typing import Any

from gbdt_gpu.api.dataset import Dataset, training_data_of
from gbdt_gpu.files import PathLike
from gbdt_gpu.training.saved_bins import SavedBins, save_bins


class SavedDataset(Dataset):
    """A `Dataset` of bins from a file, as `load_dataset` returns it."""

    def __init__(self, path: PathLike) -> None:
        self.training_data = SavedBins.open(path)


def save_dataset(data: Dataset, path: PathLike, params: Mapping[str, Any] | None = None) -> None:
    """Bin the rows as `train` would with these `params`, and write the bins and the labels."""
    save_bins(training_data_of(data), path, params or {})


def load_dataset(path: PathLike) -> Dataset:
    """For `train`, on any device. The bins are read, and checked, when it first needs them."""
    return SavedDataset(path)
