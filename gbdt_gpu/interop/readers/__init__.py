"""Read the models that XGBoost and LightGBM save. Their files are untrusted, as our own are."""

from gbdt_gpu.interop.readers.lightgbm import from_lightgbm
from gbdt_gpu.interop.readers.xgboost import from_xgboost

__all__ = ["from_lightgbm", "from_xgboost"]
