"""The metrics, each written once over a backend's `Vectors`, so that all give the same value."""

from gbdt_gpu.metrics.custom import Metric
from gbdt_gpu.metrics.pointwise import mean_of
from gbdt_gpu.metrics.scored import Kind, Outputs, Scored
from gbdt_gpu.metrics.table import METRICS, Measure, find_metrics

__all__ = ["METRICS", "Kind", "Measure", "Metric", "Outputs", "Scored", "find_metrics", "mean_of"]
