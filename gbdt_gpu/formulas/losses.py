"""The pointwise losses: each one's derivatives by the score, and its value, for the metrics.

A formula for a loss's value takes the row's weight last, and returns the weighted term.
"""

from collections.abc import Callable
from dataclasses import dataclass

from gbdt_gpu.formulas.elementary import absolute, at_least, clip, exp, safe_log, sign, softplus
from gbdt_gpu.formulas.primitives import Real, formula, where

# Keeps a leaf's weight finite when all its rows are saturated and reg_lambda is 0.
LEAST_HESSIAN = 1e-16
# A mean that is not positive, from an objective without a log link, counts as this.
_LEAST_MEAN = 1e-100
# See `_distance_factor`. At a thousandth or a million times the usual residual, it is a half.
_NEAR_POWER, _FAR_POWER = 0.1, -0.05


@dataclass(frozen=True)
class Loss:
    """The formulas that a backend compiles into its loops over all rows.

    `derivatives(score, label)` gives a gradient and a hessian; `response(score)` a prediction,
    and so is the inverse of the link. If the objective computes the derivatives on whole arrays, as
    most do, `derivatives` is `as_given`.

    With `softmax`, a row has one score per class. The backend turns them into probabilities,
    and calls both formulas with a class's probability for the score and with 1 or 0 for the label.
    """

    name: str
    derivatives: Callable[[Real, Real], tuple[Real, Real]]
    response: Callable[[Real], Real]
    softmax: bool = False

    @property
    def is_given(self) -> bool:
        """Whether the objective computes the derivatives, and hands them to the workspace."""
        return self.derivatives is as_given


@formula
def identity(score: Real) -> Real:
    return score


@formula
def sigmoid(score: Real) -> Real:
    return 1.0 / (1.0 + exp(-score))


@formula
def as_given(gradient: Real, hessian: Real) -> tuple[Real, Real]:
    """Pass on derivatives that an objective has computed already."""
    return gradient, hessian


@formula
def squared_error_derivatives(score: Real, label: Real) -> tuple[Real, Real]:
    return score - label, 1.0


@formula
def squared_error(prediction: Real, label: Real, weight: Real) -> Real:
    return (prediction - label) * (prediction - label) * weight


@formula
def logistic_derivatives(score: Real, label: Real) -> tuple[Real, Real]:
    probability = sigmoid(score)
    return probability - label, at_least(probability * (1.0 - probability), LEAST_HESSIAN)


@formula
def scaled_logistic_derivatives(score: Real, label: Real, positive: Real) -> tuple[Real, Real]:
    """The positive part of a label counts `positive` times."""
    mass = (1.0 - label) + positive * label
    gradient, hessian = logistic_derivatives(score, positive * label / mass)
    return gradient * mass, hessian * mass


@formula
def logistic_loss(score: Real, label: Real, weight: Real) -> Real:
    return (softplus(score) - label * score) * weight


@formula
def class_weighted_logistic_loss(
    score: Real, label: Real, negative: Real, positive: Real, weight: Real
) -> Real:
    """The two parts of a label count `negative` and `positive` times."""
    negative_part = (1.0 - label) * negative * softplus(score)
    return (negative_part + label * positive * softplus(-score)) * weight


@formula
def logistic_error(score: Real, label: Real, weight: Real) -> Real:
    return where(score > 0.0, 1.0 - label, label) * weight


@formula
def softmax_derivatives(probability: Real, label: Real) -> tuple[Real, Real]:
    # Twice the diagonal bounds the full hessian, so all classes can step at once (as in XGBoost).
    return probability - label, at_least(2.0 * probability * (1.0 - probability), LEAST_HESSIAN)


@formula
def softmax_loss(label_probability: Real, weight: Real) -> Real:
    return -safe_log(label_probability) * weight


@formula
def softmax_error(error: Real, score: Real, label_score: Real, output: Real, label: Real) -> Real:
    """1 once some class has outscored the label's class. Of equal scores, the first wins."""
    tie = where(score < label_score, 0.0, where(output < label, 1.0, 0.0))
    return at_least(error, where(score > label_score, 1.0, tie))


@formula
def log_odds(probability: Real) -> Real:
    return safe_log(probability) - safe_log(at_least(1.0 - probability, LEAST_HESSIAN))


@formula
def pinball_derivatives(score: Real, label: Real, below: Real, above: Real) -> tuple[Real, Real]:
    """A score costs `below` for each unit that it is too low, and `above` if it is too high.

    At the kink, 0 keeps the rows that are fitted apart from those that are not.
    """
    side = sign(score - label)
    return side * where(side > 0.0, above, below), 1.0


@formula
def _distance_factor(distance: Real) -> Real:
    """A factor near 1 by which a gradient tells how far a label is from its score.

    Under a linear loss, all rows on one side of their scores have the same gradient, so no split
    would separate a near group from a far one. The factor falls again beyond a `distance` of 1, or
    splits would seek out the outliers.
    """
    return exp(where(distance > 1.0, _FAR_POWER, _NEAR_POWER) * safe_log(distance))


@formula
def pinball_split_derivatives(
    score: Real, label: Real, below: Real, above: Real, spread: Real
) -> tuple[Real, Real]:
    slope = pinball_derivatives(score, label, below, above)[0]
    return slope * _distance_factor(absolute(score - label) / spread), 1.0


@formula
def pinball(prediction: Real, label: Real, below: Real, above: Real, weight: Real) -> Real:
    return pinball_derivatives(prediction, label, below, above)[0] * (prediction - label) * weight


@formula
def huber_derivatives(score: Real, label: Real, delta: Real) -> tuple[Real, Real]:
    # The true hessian is 0 beyond delta. This is that of the parabola which touches from above.
    return clip(score - label, -delta, delta), delta / at_least(absolute(score - label), delta)


@formula
def huber_split_derivatives(score: Real, label: Real, delta: Real) -> tuple[Real, Real]:
    distance = at_least(absolute(score - label) / delta, 1.0)
    return clip(score - label, -delta, delta) * _distance_factor(distance), 1.0


@formula
def huber(prediction: Real, label: Real, delta: Real, weight: Real) -> Real:
    slope = huber_derivatives(prediction, label, delta)[0]
    return slope * (prediction - label - 0.5 * slope) * weight


@formula
def poisson_derivatives(score: Real, label: Real, damping: Real) -> tuple[Real, Real]:
    mean = exp(score)
    return mean - label, mean * damping


@formula
def poisson_deviance(prediction: Real, label: Real, weight: Real) -> Real:
    mean = at_least(prediction, _LEAST_MEAN)
    return 2.0 * (label * safe_log(label / mean) - label + mean) * weight


@formula
def gamma_derivatives(score: Real, label: Real, observed: Real) -> tuple[Real, Real]:
    """The hessian is the true one for the share `observed`, and its expectation for the rest."""
    ratio = label * exp(-score)
    return 1.0 - ratio, observed * ratio + (1.0 - observed)


@formula
def gamma_deviance(prediction: Real, label: Real, weight: Real) -> Real:
    ratio = label / at_least(prediction, _LEAST_MEAN)
    return 2.0 * (ratio - 1.0 - safe_log(ratio)) * weight


@formula
def tweedie_derivatives(score: Real, label: Real, power: Real) -> tuple[Real, Real]:
    label_term = label * exp((1.0 - power) * score)
    mean_term = exp((2.0 - power) * score)
    return mean_term - label_term, (2.0 - power) * mean_term + (power - 1.0) * label_term


@formula
def tweedie_deviance(prediction: Real, label: Real, power: Real, weight: Real) -> Real:
    score, low, high = safe_log(at_least(prediction, _LEAST_MEAN)), 1.0 - power, 2.0 - power
    saturated = where(label > 0.0, exp(high * safe_log(label)), 0.0) / (low * high)
    return 2.0 * (saturated - label * exp(low * score) / low + exp(high * score) / high) * weight


SQUARED_ERROR = Loss("squared_error", squared_error_derivatives, identity)
LOGISTIC = Loss("logistic", logistic_derivatives, sigmoid)
SOFTMAX = Loss("softmax", softmax_derivatives, identity, softmax=True)
# For objectives that compute their derivatives, and predict the score or its exponential.
GIVEN = Loss("given", as_given, identity)
GIVEN_WITH_LOG_LINK = Loss("given_log", as_given, exp)
