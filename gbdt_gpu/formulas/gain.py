"""Leaf weights and split scores under L1 and L2 penalties.

With G and H a leaf's sums and T(G) the gradient shrunk towards zero by alpha, the best weight is
-T(G) / (H + lambda), and it lowers the objective by half of the leaf's score, T(G)² / (H + lambda).
"""

import math

from gbdt_gpu.formulas.elementary import at_least, clip, safe_log
from gbdt_gpu.formulas.primitives import Real, formula, where


@formula
def shrink(gradient: Real, reg_alpha: Real) -> Real:
    return gradient - clip(gradient, -reg_alpha, reg_alpha)


@formula
def leaf_weight(gradient: Real, hessian: Real, reg_lambda: Real, reg_alpha: Real) -> Real:
    return -shrink(gradient, reg_alpha) / (hessian + reg_lambda)


@formula
def bounded_weight(
    gradient: Real, hessian: Real, reg_lambda: Real, reg_alpha: Real, lower: Real, upper: Real
) -> Real:
    return clip(leaf_weight(gradient, hessian, reg_lambda, reg_alpha), lower, upper)


@formula
def leaf_score(gradient: Real, hessian: Real, reg_lambda: Real, reg_alpha: Real) -> Real:
    shrunk = shrink(gradient, reg_alpha)
    return shrunk * shrunk / (hessian + reg_lambda)


@formula
def split_score(
    left_gradient: Real,
    left_hessian: Real,
    right_gradient: Real,
    right_hessian: Real,
    reg_lambda: Real,
    reg_alpha: Real,
) -> Real:
    """The two children's leaf scores added up, over one denominator to spare a division."""
    left, right = shrink(left_gradient, reg_alpha), shrink(right_gradient, reg_alpha)
    left_mass, right_mass = left_hessian + reg_lambda, right_hessian + reg_lambda
    return (left * left * right_mass + right * right * left_mass) / (left_mass * right_mass)


@formula
def leaf_cost(
    weight: Real, gradient: Real, hessian: Real, reg_lambda: Real, reg_alpha: Real
) -> Real:
    """Twice what a leaf of any weight adds to the objective."""
    linear = gradient * weight + reg_alpha * at_least(weight, -weight)
    return 2.0 * linear + (hessian + reg_lambda) * weight * weight


@formula
def bounded_leaf(
    gradient: Real, hessian: Real, reg_lambda: Real, reg_alpha: Real, lower: Real, upper: Real
) -> tuple[Real, Real]:
    """The best weight within bounds, and its score.

    The score counts from the allowed weight nearest to zero, so that it is never negative.
    """
    weight = bounded_weight(gradient, hessian, reg_lambda, reg_alpha, lower, upper)
    start = leaf_cost(clip(0.0 * weight, lower, upper), gradient, hessian, reg_lambda, reg_alpha)
    cost = leaf_cost(weight, gradient, hessian, reg_lambda, reg_alpha)
    return weight, at_least(start - cost, 0.0)


@formula
def unsplit_score(
    gradient: Real, hessian: Real, reg_lambda: Real, reg_alpha: Real, lower: Real, upper: Real
) -> Real:
    """The score at which a split of a node would gain nothing."""
    # Bounded scores count from a weight whose penalty two leaves pay twice.
    penalty = leaf_cost(clip(0.0, lower, upper), 0.0, 0.0, reg_lambda, reg_alpha)
    bounded = bounded_leaf(gradient, hessian, reg_lambda, reg_alpha, lower, upper)[1] + penalty
    is_bounded = (lower > -math.inf) | (upper < math.inf)
    return where(is_bounded, bounded, leaf_score(gradient, hessian, reg_lambda, reg_alpha))


@formula
def bounded_split_score(
    left_gradient: Real,
    left_hessian: Real,
    right_gradient: Real,
    right_hessian: Real,
    reg_lambda: Real,
    reg_alpha: Real,
    lower: Real,
    upper: Real,
    direction: Real,
) -> Real:
    """The children's bounded scores; or -1 if their weights go against `direction` (1, 0 or -1)."""
    left = bounded_leaf(left_gradient, left_hessian, reg_lambda, reg_alpha, lower, upper)
    right = bounded_leaf(right_gradient, right_hessian, reg_lambda, reg_alpha, lower, upper)
    return where(direction * (right[0] - left[0]) < 0.0, -1.0, left[1] + right[1])


@formula
def log_link_step(weight: Real, label_share: Real) -> Real:
    """From a leaf's second-order weight, the step that minimises a loss under a log link.

    The gradient of such a loss is M - Y, a term of the mean less one of the label, and the best
    step is log(Y / M). The hessian is `label_share` of Y and the rest of M, so G and H tell both.
    """
    return safe_log(1.0 + (1.0 - label_share) * weight) - safe_log(1.0 - label_share * weight)
