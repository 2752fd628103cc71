"""A table on which all libraries make the same bins, so that their trees can be equal."""

from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture(scope="session")
def table():
    random = np.random.default_rng(0)
    X = random.integers(0, 12, (3000, 4)).astype(float)
    signal = (X[:, 0] - 6) / 3 + np.sin(X[:, 1]) * (X[:, 2] > 5) + random.normal(size=3000) / 2
    labels = {
        "real": signal,
        "positive": np.exp(signal / 2),
        "binary": (signal > 0.5) * 1.0,
        "grades": np.digitize(signal, [-1, 0, 1]),
    }
    return SimpleNamespace(
        X=X[:1500],
        y={kind: y[:1500] for kind, y in labels.items()},
        new_X=X[1500:],
        new_y={kind: y[1500:] for kind, y in labels.items()},
        qid=np.arange(1500) // 50,
    )
