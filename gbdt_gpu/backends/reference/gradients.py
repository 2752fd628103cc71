"""Scores to gradients, and to predictions."""

import numpy as np

from gbdt_gpu.backends.records import FRACTION_BITS, MAGNITUDES, Problem
from gbdt_gpu.formulas.elementary import exp
from gbdt_gpu.formulas.losses import Loss


def softmax(scores: np.ndarray) -> np.ndarray:
    powers = exp(scores - scores.max(axis=0))
    total = np.zeros(scores.shape[1])
    for power in powers:  # in class order: np.sum would choose its own
        total += power
    return powers / total


def respond(loss: Loss, scores: np.ndarray) -> np.ndarray:
    return loss.response(softmax(scores) if loss.softmax else scores)


@np.errstate(over="ignore", invalid="ignore")
def derivatives(problem: Problem, scores: np.ndarray) -> np.ndarray:
    """Weighted gradients and hessians, shaped (outputs, rows, 2)."""
    labels = problem.labels
    if problem.loss.softmax:
        scores = softmax(scores)
        labels = (labels == np.arange(len(scores))[:, None]).astype(np.float64)
    pairs = np.stack(np.broadcast_arrays(*problem.loss.derivatives(scores, labels)), axis=-1)
    return pairs if problem.weights is None else pairs * problem.weights[:, None]


def measure(pairs: np.ndarray) -> np.ndarray:
    sizes, measured = np.abs(pairs), np.empty((len(pairs), 2), MAGNITUDES)
    measured["largest"] = sizes.max(axis=1)
    measured["sum_exponents"] = (sizes.view(np.int64) >> FRACTION_BITS).sum(axis=1)
    measured["n_nonzero"] = np.count_nonzero(sizes, axis=1)
    return measured


def quantise(pairs: np.ndarray, scales: np.ndarray) -> np.ndarray:
    quanta = np.rint(pairs * scales[:, None, :]).astype(np.int32)
    quanta[..., 1] = np.maximum(quanta[..., 1], 1)
    return quanta
