"""Ranking: the derivatives of a pair of rows, and a row's part in its query's metrics."""

from gbdt_gpu.formulas.elementary import absolute, at_least, clip, log, sign
from gbdt_gpu.formulas.losses import logistic_derivatives
from gbdt_gpu.formulas.primitives import Real, formula, where

_LOG2_E = 1.4426950408889634


@formula
def pairwise_derivatives(
    lead: Real, gain_gap: Real, discount_gap: Real, spread: Real
) -> tuple[Real, Real]:
    """The logistic loss of the better row's lead, for the row that is ahead by `lead`."""
    side = sign(gain_gap)
    gradient, hessian = logistic_derivatives(-side * lead, 0.0)
    return -side * gradient, absolute(side) * hessian


@formula
def lambda_derivatives(
    lead: Real, gain_gap: Real, discount_gap: Real, spread: Real
) -> tuple[Real, Real]:
    """The same, times the change in NDCG if the two swapped places.

    As in LightGBM and XGBoost, close pairs count more, once the query's scores have any `spread`.
    """
    gradient, hessian = pairwise_derivatives(lead, gain_gap, discount_gap, spread)
    size = absolute(gain_gap * discount_gap) / where(spread > 0.0, 0.01 + lead, 1.0)
    return gradient * size, hessian * size


@formula
def normalised_by_query(gradient: Real, hessian: Real, mass: Real) -> tuple[Real, Real]:
    """As in LightGBM, scale a query whose pairs' |gradients| sum to `mass` to log2(1 + mass)."""
    mass = at_least(mass, 1e-8)
    factor = log(1.0 + mass) * _LOG2_E / mass
    return gradient * factor, hessian * factor


@formula
def shared_discount(gain: Real, before: Real, through: Real, first: Real, stop: Real) -> Real:
    """Tied rows share their ranks' discounts, whose running sums are `before` and `through`."""
    return gain * (through - before) / (stop - first)


@formula
def precision_within(
    relevant: Real, hits: Real, first: Real, stop: Real, begin: Real, limit: Real
) -> Real:
    """The precision after a row and all tied with it, times their share within the limit."""
    share = clip((limit - (first - begin)) / (stop - first), 0.0, 1.0)
    return relevant * share * hits / (stop - begin)
