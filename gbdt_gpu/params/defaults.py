"""What the objectives' own parameters stand for where they are not given."""

from gbdt_gpu.params.table import Params

QUANTILE_LEVELS = [0.5]
TWEEDIE_POWER = 1.5
TRUNCATION_LEVEL = 30


def aft_error(params: Params) -> tuple[str, float]:
    """The distribution and its scale."""
    return params.aft_loss_distribution or "normal", params.aft_loss_distribution_scale or 1.0
