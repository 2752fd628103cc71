"""The metrics, each written once over a backend's `Vectors`, so that all give the same value.

`table` lists them. Each is a `Measure`, whose `scorer` is set up once for a set of rows, and is
then called with the model's scores after every round.
"""

from gbdt_gpu.metrics.custom import Metric
from gbdt_gpu.metrics.pointwise import mean_of, mean_scorer
from gbdt_gpu.metrics.scored import Kind, Measure, Outputs, Scored
from gbdt_gpu.metrics.table import METRICS, find_metrics

__all__ = [
    "METRICS",
    "Kind",
    "Measure",
    "Metric",
    "Outputs",
    "Scored",
    "find_metrics",
    "mean_of",
    "mean_scorer",
]
