"""Small steps on whole arrays, for `Vectors.apply`."""

from gbdt_gpu.formulas.elementary import absolute, at_least
from gbdt_gpu.formulas.primitives import Real, floor, formula, where


@formula
def moved(start: Real, step: Real, direction: Real) -> Real:
    """Multiply and add. Every formula is compiled separately, so this one serves several ends:

    `moved(0, -1, x)` is -x, `moved(a, -1, b)` is a - b, and `moved(0, a, b)` is a * b.
    """
    return start + step * direction


@formula
def is_equal(x: Real, y: Real) -> Real:
    return where(x < y, 0.0, where(x > y, 0.0, 1.0))


@formula
def weighted_size(value: Real, weight: Real) -> Real:
    return absolute(value) * weight


@formula
def slopes_along(gradient: Real, hessian: Real, direction: Real, weight: Real) -> tuple[Real, Real]:
    """A row's first and second derivative by the length of a step."""
    return gradient * direction * weight, hessian * direction * direction * weight


@formula
def kink_along(score: Real, label: Real, direction: Real, weight: Real) -> tuple[Real, Real]:
    """The length of step at which a score meets its label, and how much that row counts."""
    size = absolute(direction)
    return (label - score) / where(size > 0.0, direction, 1.0), size * weight


@formula
def rounded(x: Real, scale: Real) -> Real:
    return floor(x * scale + 0.5)


@formula
def outranked(weight: Real, below: Real, through: Real, start: Real) -> Real:
    """For AUC: a row's weight times that of the rows that it outscores, with ties counting half.

    The other arguments are running sums of those rows' weights, in order of score: up to the row's
    ties, through them, and up to the start of its run.
    """
    return weight * ((below - start) + 0.5 * (through - below))


@formula
def precision(weight: Real, hits: Real, misses: Real) -> Real:
    return weight * hits / (hits + misses)


@formula
def mistaken(predicted: Real, label: Real) -> Real:
    return 1.0 - is_equal(predicted, label)


@formula
def reweighed(weight: Real, wrong: Real, if_right: Real, if_wrong: Real) -> Real:
    """AdaBoost's next weight, of weights that add up to 1. It stays above 0, so it can recover."""
    return at_least(weight * where(wrong > 0.0, if_wrong, if_right), 2.0**-52)


@formula
def within_step(gradient: Real, hessian: Real, longest: Real) -> tuple[Real, Real]:
    """Raise the hessian as far as it takes to keep a second-order step within `longest`."""
    return gradient, at_least(hessian, absolute(gradient) / longest)
