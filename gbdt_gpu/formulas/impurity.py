"""The classic split criteria.

A side of a split scores the sum of its terms, one for each class in order. That is its weighted
impurity, negated and less a constant, so the best split has the highest sum over its sides. A term
is proportional to its arguments, so scaling all weights by a power of two changes no comparison.
"""

from collections.abc import Callable
from dataclasses import dataclass

from gbdt_gpu.formulas.elementary import at_least, log
from gbdt_gpu.formulas.primitives import Real, formula

LN2 = 0.6931471805599453


@dataclass(frozen=True)
class Criterion:
    """`term(part, mass)` takes a class's weight in a side, and the weight of the whole side.

    Unless it is `of_classes`, a side has one term, whose part is its weighted sum of labels.
    """

    name: str
    term: Callable[[Real, Real], Real]
    of_classes: bool = True


@formula
def square_term(part: Real, mass: Real) -> Real:
    return part * part / at_least(mass, 1.0)


@formula
def entropy_term(part: Real, mass: Real) -> Real:
    return part * log(at_least(part, 1.0) / at_least(mass, 1.0))


GINI = Criterion("gini", square_term)
ENTROPY = Criterion("entropy", entropy_term)
VARIANCE = Criterion("squared_error", square_term, of_classes=False)
CRITERIA = {criterion.name: criterion for criterion in (GINI, ENTROPY, VARIANCE)}
