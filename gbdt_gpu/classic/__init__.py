"""C4.5, CART and AdaBoost, as scikit-learn estimators."""

from gbdt_gpu.classic.adaboost import AdaBoostClassifier
from gbdt_gpu.classic.c45 import C45Classifier
from gbdt_gpu.classic.cart import CARTClassifier, CARTRegressor
from gbdt_gpu.classic.learners import load
from gbdt_gpu.explain.reading import Node

__all__ = ["AdaBoostClassifier", "C45Classifier", "CARTClassifier", "CARTRegressor", "Node", "load"]
