"""`dataset_from_batches`."""

from collections.abc import Iterable
from typing import Any

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.data.external.batch_arguments import join_batches


def dataset_from_batches(batches: Iterable[Any]) -> Dataset:
    """A `Dataset` of more rows than memory holds. It trains as if they had been given at once.

    A batch is `(X, y)`, `(X, y, weight)`, or a dict of `Dataset`'s arguments. `batches` is iterated
    once, and may reuse its arrays. The features are kept in a temporary file, in TMPDIR.
    """
    return Dataset(**join_batches(batches))
