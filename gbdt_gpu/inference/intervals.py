"""A finished model's prediction intervals. training/conformal.py calibrates them."""

from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.cuda.foreign import DeviceTable
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.data.table.host_tables import on_host, with_columns
from gbdt_gpu.data.table.inputs import InputTable
from gbdt_gpu.ensemble.trees import Ensemble, Intervals
from gbdt_gpu.formulas.elementary import exp
from gbdt_gpu.inference import prediction
from gbdt_gpu.metrics import Kind
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params.spec import Spec

_COVERAGE = Spec(float, None, "", excludes_low=True)


def require_one_quantity(ensemble: Ensemble) -> None:
    kind, n_outputs = STORED[ensemble.objective].kind, len(ensemble.base_scores)
    is_quantity = kind is Kind.VALUES or ensemble.objective == "custom"
    if not is_quantity or ensemble.classes or n_outputs > 1:
        what = (
            f"{n_outputs} targets" if kind is Kind.VALUES else f"objective {ensemble.objective!r}"
        )
        raise ValueError(f"intervals are for a regression of one target, but the model has {what}")


def with_prediction(features: InputTable, predictions: np.ndarray) -> InputTable:
    """The columns of a model of the spread."""
    table = on_host(features.table) if isinstance(features.table, DeviceTable) else features.table
    widened: Any = with_columns(table, {features.n_columns: predictions})
    return replace(features, table=widened, names=None)


def quantile_for(ensemble: Ensemble, coverage: Any) -> float:
    """Half an interval's width, in units of the spread."""
    require_one_quantity(ensemble)
    if not (coverage := _COVERAGE.check("coverage", coverage)) < 1:
        raise ValueError("coverage must be a share below 1, such as 0.9")
    if (intervals := ensemble.intervals) is None:
        raise ValueError(
            "the model's intervals are not calibrated; call calibrate(X, y) with rows that it was "
            "not trained on. Only trials do that by themselves, in a first fit without "
            "n_estimators on 200 rows or more whose labels vary"
        )
    if coverage > intervals.coverages[-1]:
        raise ValueError(
            f"the intervals were calibrated on {intervals.n_rows:,} rows, and reach a coverage of "
            f"{intervals.coverages[-1]:g} at most; calibrate(X, y) on more rows, or ask for less"
        )
    return float(intervals.quantiles[np.searchsorted(intervals.coverages, coverage)])


def _spread(
    intervals: Intervals, backend: Backend, features: InputTable, predictions: np.ndarray
) -> np.ndarray:
    if intervals.spread is None:
        return np.ones(len(predictions))
    inputs = with_prediction(features, predictions)
    return prediction.predict(intervals.spread, backend, inputs, raw=False, offsets=None)[0]  # type: ignore[no-any-return]


def predict_interval(
    ensemble: Ensemble, backend: Backend, features: InputTable, coverage: Any, offsets: Any
) -> np.ndarray:
    """Shaped (rows, 2)."""
    quantile = quantile_for(ensemble, coverage)
    assert ensemble.intervals
    predictions = prediction.predict(ensemble, backend, features, raw=False, offsets=offsets)[0]
    spread = _spread(ensemble.intervals, backend, features, predictions)
    ends = predictions[:, None] + spread[:, None] * np.array([-quantile, quantile])
    # Under a log link, no label is negative.
    return np.maximum(ends, 0) if STORED[ensemble.objective].loss.response is exp else ends  # type: ignore[no-any-return]
