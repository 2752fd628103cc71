"""Working with other boosting libraries, none of which is ever imported."""

from gbdt_gpu.interop.params.from_lightgbm import params_from_lightgbm
from gbdt_gpu.interop.params.from_xgboost import params_from_xgboost
from gbdt_gpu.interop.readers import from_lightgbm, from_xgboost
from gbdt_gpu.interop.writers.to_lightgbm import to_lightgbm
from gbdt_gpu.interop.writers.to_onnx import to_onnx
from gbdt_gpu.interop.writers.to_xgboost import to_xgboost

__all__ = [
    "from_lightgbm",
    "from_xgboost",
    "params_from_lightgbm",
    "params_from_xgboost",
    "to_lightgbm",
    "to_onnx",
    "to_xgboost",
]
