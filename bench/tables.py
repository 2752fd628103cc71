"""Generated tables with the shapes of well-known benchmarks. None of them is real data."""

from dataclasses import dataclass

import numpy as np

_SIGNAL_FEATURES = 10
_HELD_OUT = 100_000


@dataclass(frozen=True)
class Shape:
    rows: int
    features: int
    classes: int = 2
    indicators: int = 0  # how many of the features are one one-hot code

    def __str__(self) -> str:
        return f"{self.rows:,} x {self.features:,}" + f", {self.classes} classes" * (
            self.classes > 2
        )


def generate(shape: Shape) -> tuple[np.ndarray, ...]:
    """X and y, then held-out X and y. Classes follow noisy non-linear scores with interactions."""
    random = np.random.default_rng(0)
    n_rows = shape.rows + min(shape.rows, _HELD_OUT)
    X = random.standard_normal((n_rows, shape.features), np.float32)
    code = random.integers(0, max(1, shape.indicators), n_rows)
    scores = random.gumbel(size=(shape.classes, n_rows))
    for score in scores:
        for _ in range(6):
            a, b, c = X[:, random.choice(_SIGNAL_FEATURES, 3, replace=False)].T
            score += 0.5 * np.sin(2 * a) + 0.4 * b * np.tanh(c)
        score += random.standard_normal(max(1, shape.indicators))[code] * (shape.indicators > 0)
    np.exp(X[:, ::4], out=X[:, ::4])  # some skewed columns
    if shape.indicators:
        X[:, -shape.indicators :] = code[:, None] == np.arange(shape.indicators)
    y = scores.argmax(axis=0).astype(np.float32)
    return X[: shape.rows], y[: shape.rows], X[shape.rows :], y[shape.rows :]


def log_loss(y: np.ndarray, predictions: np.ndarray) -> float:
    if predictions.ndim == 1:
        predictions = np.stack([1 - predictions, predictions], axis=1)
    return float(-np.log(predictions[np.arange(len(y)), y.astype(int)].astype(float)).mean())
