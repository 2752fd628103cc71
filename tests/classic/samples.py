"""Tables and views for the classic learners' tests."""

import numpy as np
import pandas as pd

_WEATHER = """
sunny hot high false no
sunny hot high true no
overcast hot high false yes
rainy mild high false yes
rainy cool normal false yes
rainy cool normal true no
overcast cool normal true yes
sunny mild high false no
sunny cool normal false yes
rainy mild normal false yes
sunny mild normal true yes
overcast mild high true yes
overcast hot normal false yes
rainy mild high true no
"""


def weather():
    """Quinlan's table, from "Induction of decision trees" (1986)."""
    rows = [line.split() for line in _WEATHER.strip().splitlines()]
    table = pd.DataFrame(rows, columns=["outlook", "temperature", "humidity", "windy", "play"])
    return table.drop(columns="play"), table["play"]


def mixed(n_rows, seed=0, n_classes=3, n_categories=(3, 14), missing=0.1):
    """Numbers and text with gaps; and classes, or without any, a quantity."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.normal(size=n_rows), "k": random.integers(0, 6, n_rows) * 1.0})
    signal = X["x"] + X["k"] % 3 / 2 + random.normal(size=n_rows) * 0.7
    for count in n_categories:
        codes = random.integers(0, count, n_rows)
        X[f"of{count}"] = [f"l{code}" for code in codes]
        signal += random.normal(size=count)[codes] * 0.7
    X = X.mask(random.random(X.shape) < missing)
    y = pd.qcut(signal, n_classes, labels=False) if n_classes else signal
    return X, y.to_numpy()


def partition(leaves):
    """Each row's leaf, as the first row that is in it."""
    _, first, which = np.unique(leaves, return_index=True, return_inverse=True)
    return first[which].tolist()
