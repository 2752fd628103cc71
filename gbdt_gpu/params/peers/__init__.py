"""What XGBoost, LightGBM and scikit-learn call their parameters, objectives and metrics.

`spelling` lets a script keep those names. `gbdt_gpu.interop` uses the same tables to carry over
the libraries' defaults and scales too.
"""
