"""Plots of a model, a fitted estimator or a model's file.

Each takes and returns axes. `report` puts many on one web page, and `TreeExplainer` feeds the shap
package's plots.
"""

from gbdt_gpu.plot.columns import dependence, importance
from gbdt_gpu.plot.curves import learning_curves
from gbdt_gpu.plot.explainer import TreeExplainer
from gbdt_gpu.plot.pairs import interactions
from gbdt_gpu.plot.reporting import Report, report
from gbdt_gpu.plot.shapley import shap_dependence, shap_summary, waterfall
from gbdt_gpu.plot.trees import tree

__all__ = [
    "Report",
    "TreeExplainer",
    "dependence",
    "importance",
    "interactions",
    "learning_curves",
    "report",
    "shap_dependence",
    "shap_summary",
    "tree",
    "waterfall",
]
