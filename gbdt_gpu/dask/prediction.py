"""`predict`."""

from typing import Any

import numpy as np

from gbdt_gpu.api.model import Model, as_model
from gbdt_gpu.dask.partitions import blocks_of, by_rows, require_client
from gbdt_gpu.inference.prediction import expect_offsets
from gbdt_gpu.params import parse_params


def _shape(model: Model, n_rows: Any) -> tuple[Any, ...]:
    return (n_rows,) if model.n_outputs == 1 else (n_rows, model.n_outputs)


def _predicted(model: Model, block: dict[str, Any], options: dict[str, Any]) -> np.ndarray:
    if not block["X"].shape[0]:  # whose columns may have lost their types
        return np.empty(_shape(model, 0))
    offsets = block.get("base_margin", options["base_margin"])
    return model.predict(block["X"], **options | {"base_margin": offsets})


def predict(
    client: Any,
    model: Any,
    X: Any,
    raw: bool = False,
    *,
    base_margin: Any = None,
    iteration_range: tuple[int, int] | None = None,
    device: str | None = None,
    n_jobs: int | None = None,
) -> Any:
    """`Model.predict` for each partition, as a lazy Dask array that is partitioned as X is.

    Dask predicts several partitions at once, so each takes one thread unless `n_jobs` says more.
    """
    require_client(client)
    import dask
    import dask.array as da

    if (loaded := as_model(model)) is None:
        raise TypeError("model must be a Model or its file, got None")
    expect_offsets(loaded.ensemble, base_margin)
    X, place = by_rows(X, "X"), {"device": device, "n_jobs": n_jobs or 1}
    parse_params(place)
    constant = base_margin if np.isscalar(base_margin) else None
    row_offsets = base_margin if constant is None else None
    blocks = blocks_of(client, {"X": X, "base_margin": row_offsets}, persist=False)
    options = place | {"raw": raw, "iteration_range": iteration_range, "base_margin": constant}
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(blocks)
    shared, predicted = dask.delayed(loaded, traverse=False), dask.delayed(_predicted)
    arrays = [
        da.from_delayed(predicted(shared, block, options), _shape(loaded, size), np.float64)
        for block, size in zip(blocks, sizes, strict=True)
    ]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)
