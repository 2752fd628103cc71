"""Generated tables with the shapes of well-known benchmarks. None of them is real data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

_SIGNAL_FEATURES = 10
HELD_OUT = 100_000


@dataclass(frozen=True)
class Shape:
    rows: int
    features: int
    classes: int = 2
    indicators: int = 0  # how many of the features are one one-hot code
    entries: int = 0  # of each row, if the table is sparse
    source: str = ""  # the real table that it stands for

    def __str__(self) -> str:
        if self.source == "flights":
            return f"{self.rows:,} flights with categories"
        size = f"{'sparse ' * bool(self.entries)}{self.rows:,} x {self.features:,}"
        return size + f", {self.classes} classes" * (self.classes > 2)


def generate(shape: Shape, seed: int = 0) -> tuple[Any, ...]:
    """X and y, then held-out X and y. Classes follow noisy non-linear scores with interactions."""
    if shape.entries:
        return generate_sparse(shape.rows, shape.features, shape.entries, seed=seed)
    random = np.random.default_rng(seed)
    n_rows = shape.rows + min(shape.rows, HELD_OUT)
    X = random.standard_normal((n_rows, shape.features), np.float32)
    code = random.integers(0, max(1, shape.indicators), n_rows)
    scores = random.gumbel(size=(shape.classes, n_rows))
    signal = np.linspace(0, shape.features - shape.indicators - 1, _SIGNAL_FEATURES).astype(int)
    for score in scores:
        for _ in range(6):
            a, b, c = X[:, random.choice(signal, 3, replace=False)].T
            score += 0.5 * np.sin(2 * a) + 0.4 * b * np.tanh(c)
        score += random.standard_normal(max(1, shape.indicators))[code] * (shape.indicators > 0)
    np.exp(X[:, ::4], out=X[:, ::4])  # some skewed columns
    if shape.indicators:
        X[:, -shape.indicators :] = code[:, None] == np.arange(shape.indicators)
    y = scores.argmax(axis=0).astype(np.float32)
    return X[: shape.rows], y[: shape.rows], X[shape.rows :], y[shape.rows :]


def generate_sparse(
    rows: int, features: int, per_row: int, skewed: bool = False, seed: int = 0
) -> tuple[Any, ...]:
    """The same four, with `per_row` continuous entries in each row of a float32 CSR matrix.

    Each entry has a band of the columns to itself. Within it, all are equally likely, or `skewed`
    as words are. One column in fifty adds to the score.
    """
    from scipy.sparse import csr_matrix

    random = np.random.default_rng(seed)
    band = features // per_row
    effects = random.standard_normal(features) * (random.random(features) < 0.02) * 3

    def draw(count: int) -> tuple[Any, np.ndarray]:
        columns = np.empty((count, per_row), np.int32)
        values = random.standard_exponential((count, per_row), np.float32)
        score = random.logistic(size=count)
        for k in range(per_row):
            share = random.random(count)
            columns[:, k] = k * band + ((band + 1) ** share - 1 if skewed else band * share)
            score += effects[columns[:, k]] * np.sqrt(values[:, k])
        starts = np.arange(count + 1, dtype=np.int32) * per_row
        X = csr_matrix((values.ravel(), columns.ravel(), starts), (count, features))
        return X, (score > 0).astype(np.float32)

    return *draw(rows), *draw(min(rows, HELD_OUT))


def log_loss(y: np.ndarray, predictions: np.ndarray) -> float:
    if predictions.ndim == 1:
        predictions = np.stack([1 - predictions, predictions], axis=1)
    return float(-np.log(predictions[np.arange(len(y)), y.astype(int)].astype(float)).mean())
