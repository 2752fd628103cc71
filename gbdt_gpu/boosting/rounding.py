"""Whether a fit's trees may have narrow gradients at all. growth/widths.py then judges each tree.

Rounding does no harm as long as later trees correct it. They do not where there are none to come,
nor for rows that stay far below the largest in every round, even if those are only a few.
"""

import math

from gbdt_gpu.boosting.boosters import BOOSTERS
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.objectives import Objective

# Up to this rate, what rounding costs a leaf is small beside what it leaves to later trees anyway.
HIGHEST_NARROW_RATE = 0.5
# Within this ratio of the heaviest row, the lightest still has some bits.
_WIDEST_WEIGHT_RATIO = 2.0**10


def _weight_ratio(targets: Targets) -> float:
    """Over all workers. A fit sees no row of weight 0."""
    if targets.weights is None:
        return 1.0
    heaviest = targets.collective.max(float(targets.weights.max(initial=0)))
    lightest = -targets.collective.max(-float(targets.weights.min(initial=math.inf)))
    return float(heaviest / lightest) if lightest else math.inf


def may_be_narrow(objective: Objective, targets: Targets) -> bool:
    params = objective.params
    positive = params.scale_pos_weight or 1.0
    return (
        BOOSTERS[params.booster].feeds_back
        and params.learning_rate <= HIGHEST_NARROW_RATE
        and not objective.has_uneven_hessians
        and _weight_ratio(targets) * max(positive, 1 / positive) <= _WIDEST_WEIGHT_RATIO
    )
