"""A case's table: the real one if there is a file for it, and otherwise a generated one."""

import bz2
import gzip
import io
import lzma
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from bench.tables import HELD_OUT, Shape, generate

# As UCI and the LIBSVM site name them, packed or not.
_FILES = {"higgs": "HIGGS.csv*", "epsilon": "epsilon_normalized*", "covtype": "covtype.data*"}
_OPENERS: dict[str, Any] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}
_LINES_AT_ONCE = 2000


def _flights() -> tuple[Any, np.ndarray]:
    from gbdt_gpu.cli.demo import flights

    table, late = flights()
    frame = table.to_pandas()
    text = frame.select_dtypes(exclude="number").columns
    return frame.astype(dict.fromkeys(text, "category")), late.astype(np.float32)


def _read_libsvm(path: Path, shape: Shape) -> tuple[Any, np.ndarray]:
    """Only the rows and columns that are needed: the whole of Epsilon takes 10 GB as it is read."""
    from sklearn.datasets import load_svmlight_file

    parts, labels = [], []
    with _OPENERS.get(path.suffix, open)(path, "rb") as file:
        lines = islice(file, shape.rows + min(HELD_OUT, shape.rows))
        while text := b"".join(islice(lines, _LINES_AT_ONCE)):
            X, y = load_svmlight_file(io.BytesIO(text), dtype=np.float32, zero_based=False)
            parts.append(X[:, : shape.features].toarray())
            labels.append(y > 0)
    return np.concatenate(parts), np.concatenate(labels).astype(np.float32)


def _read(path: Path, shape: Shape) -> tuple[Any, np.ndarray]:
    import pandas as pd

    if shape.source == "epsilon":
        return _read_libsvm(path, shape)
    most = shape.rows + HELD_OUT if shape.source == "higgs" else None  # the other is sorted
    values = pd.read_csv(path, header=None, dtype=np.float32, nrows=most).to_numpy()
    if shape.source == "higgs":
        return values[:, 1:], values[:, 0]
    return values[:, :-1], values[:, -1] - 1


def load_tables(shape: Shape, folder: Path | None, seed: int = 0) -> tuple[tuple[Any, ...], str]:
    """X, y, held-out X and held-out y; and where they come from."""
    pattern = _FILES.get(shape.source)
    paths = (
        sorted(folder.glob(pattern), key=lambda p: -p.stat().st_size) if folder and pattern else []
    )
    if not paths and shape.source != "flights":
        return generate(shape, seed), "generated"
    X, y = _read(paths[0], shape) if paths else _flights()
    order = np.random.default_rng(seed).permutation(len(y))
    held_out, rest = np.split(order, [min(HELD_OUT, len(y) // 5)])
    parts = [
        (X.iloc[rows] if hasattr(X, "iloc") else np.ascontiguousarray(X[rows]), y[rows])
        for rows in (np.sort(rest[: shape.rows]), np.sort(held_out))
    ]
    return (*parts[0], *parts[1]), paths[0].name if paths else "nycflights13"
