"""scikit-learn estimators: adapters over `train`."""

from gbdt_gpu.estimators.classifier import GBDTClassifier
from gbdt_gpu.estimators.ranker import GBDTRanker
from gbdt_gpu.estimators.regressor import GBDTRegressor

__all__ = ["GBDTClassifier", "GBDTRanker", "GBDTRegressor"]
