"""`refit` and `calibrate`, on rows that lie with a cluster's workers."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.dask.partitions import blocks_of, require_client
from gbdt_gpu.dask.prediction import require_model
from gbdt_gpu.dask.training import run
from gbdt_gpu.dask.worker import Order
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.identifiers import class_numbers
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.inference.intervals import require_one_quantity
from gbdt_gpu.params import parse_params
from gbdt_gpu.training import conformal, refitting


def _with_class_numbers(block: dict[str, Any], classes: tuple[Any, ...]) -> dict[str, Any]:
    return block | {"y": class_numbers(block["y"], classes) if len(block["y"]) else np.empty(0)}


def _updated(
    client: Any,
    update: Callable[[Backend, RawData], Ensemble],
    arguments: dict[str, Any],
    device: str | None,
    classes: tuple[Any, ...] | None = None,
) -> Model:
    require_client(client)
    if arguments["y"] is None:
        raise TypeError("y must be a Dask array or frame, got None")
    blocks = client.compute(blocks_of(client, arguments, persist=True))
    if classes:
        blocks = client.map(partial(_with_class_numbers, classes=classes), blocks)
    params = {"device": device, "verbose": 0}
    order = Order(params, {None: len(blocks)}, classes=classes, update=update)
    return run(client, order, {None: blocks}, file=None).model


def refit(
    client: Any,
    model: Any,
    X: Any,
    y: Any,
    decay_rate: float = 0.9,
    *,
    weight: Any = None,
    base_margin: Any = None,
    qid: Any = None,
    event: Any = None,
    params: Mapping[str, Any] | None = None,
    device: str | None = None,
) -> Model:
    """Fit a model's leaves to new rows on a Dask cluster, with the result of `Model.refit`.

    Parameters
    ----------
    client : distributed.Client
        The cluster's client.
    model : Model, fitted estimator or path
        The model whose splits are kept.
    X, y : Dask array, series or frame
        The new rows and their labels, as in `train`. Classes are given as the model has them.
    decay_rate : float, default=0.9
        The share of its old value that each leaf keeps.
    weight, base_margin, qid, event : Dask array or series, optional
        As in `train`.
    params : dict, optional
        As in `Model.refit`.
    device : str, optional
        Where each worker computes.

    Returns
    -------
    Model
        The new model.

    Examples
    --------
    >>> import dask.array as da
    >>> import gbdt_gpu as gg
    >>> from distributed import Client
    >>> X = da.random.default_rng(0).random((400, 3), chunks=(100, 3))
    >>> local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, **local) as client:
    ...     model = gg.dask.train(client, {"n_estimators": 5}, X[:200], X[:200, 0])
    ...     refitted = gg.dask.refit(client, model, X[200:], X[200:, 0])
    >>> refitted.n_rounds
    5
    """
    ensemble, new_params = require_model(model).ensemble, params or {}
    refitting.check_request(ensemble, decay_rate, new_params)

    def update(backend: Backend, data: RawData) -> Ensemble:
        return refitting.refit(backend, ensemble, data, decay_rate, new_params)

    by_row = {"X": X, "y": y, "weight": weight, "base_margin": base_margin}
    return _updated(client, update, by_row | {"qid": qid, "event": event}, device, ensemble.classes)


def calibrate(
    client: Any,
    model: Any,
    X: Any,
    y: Any,
    weight: Any = None,
    *,
    base_margin: Any = None,
    device: str | None = None,
) -> Model:
    """Calibrate a model's intervals on a Dask cluster, with the result of `Model.calibrate`.

    Parameters
    ----------
    client : distributed.Client
        The cluster's client.
    model : Model, fitted estimator or path
        A regression of one target. It is not changed.
    X, y : Dask array, series or frame
        Rows that the model was not trained on, and their labels.
    weight, base_margin : Dask array or series, optional
        As in `train`.
    device : str, optional
        Where each worker computes.

    Returns
    -------
    Model
        A copy of the model that has intervals.

    Examples
    --------
    >>> import dask.array as da
    >>> import gbdt_gpu as gg
    >>> from distributed import Client
    >>> X = da.random.default_rng(0).random((400, 3), chunks=(100, 3))
    >>> local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, **local) as client:
    ...     model = gg.dask.train(client, {"n_estimators": 5}, X[:200], X[:200, 0])
    ...     model = gg.dask.calibrate(client, model, X[200:], X[200:, 0])
    >>> model.predict_interval([[0.5, 0.5, 0.5]]).shape
    (1, 2)
    """
    require_one_quantity(ensemble := require_model(model).ensemble)

    def update(backend: Backend, data: RawData) -> Ensemble:
        return conformal.calibrated(backend, ensemble, data, parse_params({"n_jobs": 1}))

    by_row = {"X": X, "y": y, "weight": weight, "base_margin": base_margin}
    return _updated(client, update, by_row, device)
