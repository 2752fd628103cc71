"""Whether a user's objective and metrics do on the workers of several GPUs what they do here.

A worker has a copy of each function, and calls the objective on its own rows only. The functions
are tried on copies too, so the user's own are called no more often than on one GPU.
"""

import pickle
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu import extras
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.metrics import Metric
from gbdt_gpu.objectives.probes import probes
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.prepare import PreparedFit
from gbdt_gpu.training.signatures import are_alike, signatures_of

Signatures = dict[str, list[float]]

_PROBED_ROWS = 1 << 16


class NeedsOneGpuError(Exception):
    """Why several GPUs would fail, or give another model."""


def _pickled_functions(prepared: PreparedFit) -> bytes:
    cloudpickle = extras.require("cloudpickle", "dask", "a fit on several GPUs")
    try:
        return cloudpickle.dumps((prepared.params.objective, prepared.params.eval_metric))  # type: ignore[no-any-return]
    except Exception as error:
        reason = f"the objective or a metric cannot be copied to another process ({error})"
        raise NeedsOneGpuError(reason) from error


def _is_row_by_row(backend: Backend, prepared: PreparedFit) -> bool:
    """Whether the objective gives a row the same derivatives, whichever rows come with it.

    It does not if it takes a mean over the rows, say, or has an array with a value for each.
    """
    objective, vectors, targets = prepared.objective, backend.vectors, prepared.data.targets
    targets = targets.select(np.arange(0, len(targets), -(-len(targets) // _PROBED_ROWS)))
    probe = next(probes(targets, objective.n_outputs))

    def derivatives(rows: np.ndarray) -> np.ndarray:
        scores = (probe.centres + probe.shifts).take(rows, -1)
        pair = objective.derivatives(TargetRows(vectors, targets.select(rows)), vectors.put(scores))
        return np.array([vectors.get(array).reshape(scores.shape) for array in pair])

    all_rows = np.arange(len(targets))
    try:
        with np.errstate(all="ignore"):
            apart = [derivatives(rows) for rows in np.split(all_rows, [len(all_rows) // 3])]
            return np.array_equal(np.concatenate(apart, -1), derivatives(all_rows))
    except Exception:  # a function that is simply wrong raises its error again on one GPU
        return False


def signatures_for_workers(prepared: PreparedFit) -> Signatures:
    """What the workers are to find of the functions; or a `NeedsOneGpuError`."""
    metrics: Any = prepared.params.eval_metric or ()
    if not any(map(callable, [prepared.params.objective, *metrics])):
        return {}
    if any(isinstance(metric, Metric) and metric.on_device for metric in metrics):
        raise NeedsOneGpuError("a metric with on_device=True needs all rows on one GPU")
    objective, metrics = pickle.loads(_pickled_functions(prepared))
    copied = prepared.with_params(
        replace(prepared.params, objective=objective, eval_metric=metrics)
    )
    backend, uncalled = choose_backend(prepared.params), _pickled_functions(copied)
    signatures = signatures_of(backend, copied)
    if _pickled_functions(copied) != uncalled:
        raise NeedsOneGpuError("the objective or a metric keeps something from call to call")
    if callable(objective) and not _is_row_by_row(backend, copied):
        raise NeedsOneGpuError("the objective does not treat each row on its own")
    return signatures


def require_same_functions(backend: Backend, prepared: PreparedFit, expected: Signatures) -> None:
    """On a worker, which imports a module's functions anew."""
    for name, signature in signatures_of(backend, prepared).items():
        if not are_alike(signature, expected[name]):
            raise ValueError(
                f"the {name} gives other values in a GPU's worker than in your process. It may "
                "read a variable of its module that was changed after the import; pass that value "
                "with functools.partial, or use one GPU"
            )
