"""A model's metrics on rows that the command has read."""

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.inference import prediction
from gbdt_gpu.params import Params
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


@handles_gpu_failures
def metrics_of(model: Model, data: RawData, params: Params) -> dict[str, float]:
    """Those that `params.eval_metric` names, or else the objective's."""
    return prediction.evaluate(model.ensemble, choose_backend(params), data, params.eval_metric)
