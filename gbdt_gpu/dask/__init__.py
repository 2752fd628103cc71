"""Training and predicting on a Dask cluster. See docs/dask.md."""

from gbdt_gpu.dask.prediction import predict
from gbdt_gpu.dask.training import train

__all__ = ["predict", "train"]
