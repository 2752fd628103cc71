"""Leaf weights and split scores under L1 and L2 penalties.

With G and H a leaf's sums and T(G) the gradient shrunk towards zero by alpha, the best weight is
-T(G) / (H + lambda), and it lowers the objective by half of the leaf's score, T(G)² / (H + lambda).
"""

from gbdt_gpu.formulas.elementary import clip
from gbdt_gpu.formulas.primitives import Real, formula


@formula
def shrink(gradient: Real, reg_alpha: Real) -> Real:
    return gradient - clip(gradient, -reg_alpha, reg_alpha)


@formula
def leaf_weight(gradient: Real, hessian: Real, reg_lambda: Real, reg_alpha: Real) -> Real:
    return -shrink(gradient, reg_alpha) / (hessian + reg_lambda)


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
