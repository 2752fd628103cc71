"""Exchange models and parameters with XGBoost, LightGBM, CatBoost and ONNX.

`from_xgboost`, `from_lightgbm` and `from_catboost` read those libraries' models. `to_xgboost`,
`to_lightgbm` and `to_onnx` write ours for other runtimes to serve. `params_from_xgboost` and
`params_from_lightgbm` translate a dict of parameters. None of the three libraries is ever imported.
"""

from gbdt_gpu.interop.params.from_lightgbm import params_from_lightgbm
from gbdt_gpu.interop.params.from_xgboost import params_from_xgboost
from gbdt_gpu.interop.readers.catboost import from_catboost
from gbdt_gpu.interop.readers.lightgbm import from_lightgbm
from gbdt_gpu.interop.readers.xgboost import from_xgboost
from gbdt_gpu.interop.writers.to_lightgbm import to_lightgbm
from gbdt_gpu.interop.writers.to_onnx import to_onnx
from gbdt_gpu.interop.writers.to_xgboost import to_xgboost

__all__ = [
    "from_catboost",
    "from_lightgbm",
    "from_xgboost",
    "params_from_lightgbm",
    "params_from_xgboost",
    "to_lightgbm",
    "to_onnx",
    "to_xgboost",
]
