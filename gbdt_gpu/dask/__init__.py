"""Training and predicting on a Dask cluster."""

from gbdt_gpu.dask.prediction import predict
from gbdt_gpu.dask.training import train

__all__ = ["predict", "train"]
