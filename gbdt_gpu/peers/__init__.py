"""What lets a script for XGBoost, LightGBM or scikit-learn run, or tells it our spelling.

`keywords` has the arguments of their calls, `attributes` their methods and functions, and
`callbacks` LightGBM's callbacks. Their parameters are in `gbdt_gpu.params.peers`.
"""
