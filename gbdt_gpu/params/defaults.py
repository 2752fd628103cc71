"""The defaults of the parameters that belong to one objective, and are None in `Params`."""

from gbdt_gpu.params.table import Params

QUANTILES = [0.5]
TWEEDIE_POWER = 1.5
TRUNCATION_LEVEL = 30


def aft_error(params: Params) -> tuple[str, float]:
    """The name and the scale of the distribution of the error in log time."""
    return params.aft_loss_distribution or "normal", params.aft_loss_distribution_scale or 1.0
