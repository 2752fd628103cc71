"""Working with other boosting libraries, none of which is ever imported."""

from gbdt_gpu.interop.params.from_lightgbm import params_from_lightgbm
from gbdt_gpu.interop.params.from_xgboost import params_from_xgboost

__all__ = ["params_from_lightgbm", "params_from_xgboost"]
