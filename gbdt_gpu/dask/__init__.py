"""Training and predicting on a Dask cluster."""

from gbdt_gpu.dask.prediction import predict
from gbdt_gpu.dask.training import train
from gbdt_gpu.dask.updating import calibrate, refit

__all__ = ["calibrate", "predict", "refit", "train"]
