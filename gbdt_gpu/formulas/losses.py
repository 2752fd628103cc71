"""Each loss as a backend sees it: its derivatives, and the map from score to prediction."""

from collections.abc import Callable
from dataclasses import dataclass

from gbdt_gpu.formulas.elementary import at_least, exp
from gbdt_gpu.formulas.primitives import Real, formula

# Keeps a leaf's weight finite when all its rows are saturated and reg_lambda is 0.
_LEAST_HESSIAN = 1e-16


@dataclass(frozen=True)
class Loss:
    """`derivatives(score, label)` gives a gradient and a hessian; `response(score)` a prediction.

    With `softmax`, a row has one score per class. The backend turns them into probabilities,
    and calls both formulas with a class's probability for the score and with 1 or 0 for the label.
    """

    name: str
    derivatives: Callable[[Real, Real], tuple[Real, Real]]
    response: Callable[[Real], Real]
    softmax: bool = False
    unit_hessian: bool = False


@formula
def identity(score: Real) -> Real:
    return score


@formula
def sigmoid(score: Real) -> Real:
    return 1.0 / (1.0 + exp(-score))


@formula
def squared_error_derivatives(score: Real, label: Real) -> tuple[Real, Real]:
    return score - label, 1.0


@formula
def logistic_derivatives(score: Real, label: Real) -> tuple[Real, Real]:
    probability = sigmoid(score)
    return probability - label, at_least(probability * (1.0 - probability), _LEAST_HESSIAN)


@formula
def softmax_derivatives(probability: Real, label: Real) -> tuple[Real, Real]:
    # Twice the diagonal bounds the full hessian, so all classes can step at once (as in XGBoost).
    return probability - label, at_least(2.0 * probability * (1.0 - probability), _LEAST_HESSIAN)


SQUARED_ERROR = Loss("squared_error", squared_error_derivatives, identity, unit_hessian=True)
LOGISTIC = Loss("logistic", logistic_derivatives, sigmoid)
SOFTMAX = Loss("softmax", softmax_derivatives, identity, softmax=True)
