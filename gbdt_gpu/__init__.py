"""Gradient-boosted trees that come out the same, bit for bit, on GPUs and CPUs.

Put a table in a `Dataset`, pass it to `train`, and predict with the `Model` that comes back. For
scikit-learn, use `GBDTClassifier`, `GBDTRegressor` or `GBDTRanker`. `help(gbdt_gpu.train)` lists
all training parameters.

>>> import gbdt_gpu as gg
>>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
>>> model = gg.train({"n_estimators": 50}, data)
>>> model.predict([[1], [4]]).round().tolist()
[0.0, 10.0]
"""

import importlib
from typing import TYPE_CHECKING, Any

from gbdt_gpu.api.cross_validation import CVResult, cv
from gbdt_gpu.api.dataset import Dataset, dataset_from_batches, load_dataset, save_dataset
from gbdt_gpu.api.model import Model, load
from gbdt_gpu.api.training import train
from gbdt_gpu.boosting.callbacks import Callback, LearningRateSchedule, OptunaPruning, TrainingState
from gbdt_gpu.metrics import Metric
from gbdt_gpu.peers.attributes import OF_PACKAGE as _ADVICE
from gbdt_gpu.peers.callbacks import early_stopping, log_evaluation

if TYPE_CHECKING:
    from gbdt_gpu import classic, dask, interop, plot
    from gbdt_gpu.estimators import GBDTClassifier, GBDTRanker, GBDTRegressor
    from gbdt_gpu.io.datasets import read_dataset

__version__ = "0.1.0"
__all__ = [
    "CVResult",
    "Callback",
    "Dataset",
    "GBDTClassifier",
    "GBDTRanker",
    "GBDTRegressor",
    "LearningRateSchedule",
    "Metric",
    "Model",
    "OptunaPruning",
    "TrainingState",
    "classic",
    "cv",
    "dask",
    "dataset_from_batches",
    "early_stopping",
    "interop",
    "load",
    "load_dataset",
    "log_evaluation",
    "plot",
    "read_dataset",
    "save_dataset",
    "train",
]


def __getattr__(name: str) -> Any:
    # scikit-learn takes most of a second to import, and only the estimators need it.
    if name in ("GBDTClassifier", "GBDTRanker", "GBDTRegressor"):
        return getattr(importlib.import_module("gbdt_gpu.estimators"), name)
    if name == "read_dataset":  # which needs Arrow
        return importlib.import_module("gbdt_gpu.io.datasets").read_dataset
    if name in ("classic", "dask", "interop", "plot"):
        return importlib.import_module(f"gbdt_gpu.{name}")
    advice = f": {_ADVICE[name]}" if name in _ADVICE else ""
    raise AttributeError(f"module 'gbdt_gpu' has no attribute {name!r}{advice}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
