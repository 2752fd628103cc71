"""Plots of a model, a fitted estimator or a model's file. Each takes and returns axes."""

from gbdt_gpu.plot.columns import dependence, importance
from gbdt_gpu.plot.curves import learning_curves
from gbdt_gpu.plot.pairs import interactions
from gbdt_gpu.plot.shapley import shap_dependence, shap_summary, waterfall
from gbdt_gpu.plot.trees import tree

__all__ = [
    "dependence",
    "importance",
    "interactions",
    "learning_curves",
    "shap_dependence",
    "shap_summary",
    "tree",
    "waterfall",
]
