"""`predict`."""

from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model, as_model
from gbdt_gpu.dask.partitions import blocks_of, by_rows, require_client
from gbdt_gpu.inference.intervals import quantile_for
from gbdt_gpu.inference.prediction import expect_offsets
from gbdt_gpu.params import parse_params


def require_model(model: Any) -> Model:
    if (loaded := as_model(model)) is None:
        raise TypeError("model must be a Model or its file, got None")
    return loaded


def _shape(model: Model, n_rows: Any, coverage: float | None) -> tuple[Any, ...]:
    width = model.n_outputs if coverage is None else 2
    return (n_rows,) if width == 1 else (n_rows, width)


def _predicted(
    model: Model, block: dict[str, Any], coverage: float | None, options: dict[str, Any]
) -> np.ndarray:
    if not block["X"].shape[0]:  # whose columns may have lost their types
        return np.empty(_shape(model, 0, coverage))
    options = options | {"base_margin": block.get("base_margin", options["base_margin"])}
    if coverage is None:
        return model.predict(block["X"], **options)
    return model.predict_interval(block["X"], coverage, **options)


def predict(
    client: Any,
    model: Any,
    X: Any,
    raw: bool = False,
    *,
    interval: float | None = None,
    base_margin: Any = None,
    iteration_range: tuple[int, int] | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Predict each partition of a Dask array or frame, lazily.

    Parameters
    ----------
    client : distributed.Client
        The cluster's client.
    model : Model, fitted estimator or path
        The model to predict with.
    X : Dask array or frame
        Rows with the model's columns.
    raw : bool, default False
        Whether to return raw scores in place of values or probabilities.
    interval : float, optional
        A coverage, such as 0.9. The result is then that of `Model.predict_interval`.
    base_margin : Dask array, Dask series or float, optional
        The rows' offsets, if the model was trained with some.
    iteration_range : (int, int), optional
        The rounds to use, as in `Model.predict`.
    device : str, optional
        Where each worker computes, as in `Model.predict`.
    n_jobs : int, optional
        Threads for each partition. By default one, since Dask predicts several partitions at once.

    Returns
    -------
    dask.array.Array
        What `Model.predict` returns, partitioned as X is.

    Examples
    --------
    >>> import dask.array as da
    >>> import gbdt_gpu as gg
    >>> from distributed import Client
    >>> X = da.random.default_rng(0).random((400, 3), chunks=(100, 3))
    >>> local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    >>> with Client(processes=False, **local) as client:
    ...     model = gg.dask.train(client, {"n_estimators": 5}, X, X[:, 0])
    ...     predictions = gg.dask.predict(client, model, X).compute()
    >>> predictions.shape
    (400,)
    """
    require_client(client)
    import dask
    import dask.array as da

    loaded = require_model(model)
    expect_offsets(loaded.ensemble, base_margin)
    X, place = by_rows(X, "X"), {"device": device, "n_jobs": n_jobs or 1}
    parse_params(place)
    constant = base_margin if np.isscalar(base_margin) else None
    row_offsets = base_margin if constant is None else None
    blocks = blocks_of(client, {"X": X, "base_margin": row_offsets}, persist=False)
    options: dict[str, Any] = place | {"base_margin": constant}
    if interval is None:
        options |= {"raw": raw, "iteration_range": iteration_range}
    elif raw or iteration_range:
        raise ValueError("interval cannot go with raw or iteration_range")
    else:
        quantile_for(loaded.ensemble, interval)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    shared, predicted = dask.delayed(loaded, traverse=False), dask.delayed(_predicted)
    arrays = [
        da.from_delayed(
            predicted(shared, block, interval, options), _shape(loaded, size, interval), np.float64
        )
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)
