"""Print what many small fits leave behind, without and with a planted leak."""

import gc
import json
import os
import sys
import tracemalloc

import numpy as np

from tests import tables
from tests.conftest import Place

X = tables.features(300, 4)
Y = tables.labels(X)
PARAMS = {"n_estimators": 2, "max_depth": 2}


def growth_over_fits(n_fits, after_each=lambda model: None):
    """In bytes, objects, threads and files. Python, NumPy and Numba all report to tracemalloc."""

    def holdings_after(count):
        for seed in range(count):
            model = Place("cpu", 2).train(X, Y, subsample=0.9, random_state=seed, **PARAMS)
            model.predict(X)
            after_each(model)
        gc.collect()
        sys._clear_type_cache()  # it keeps up to 4,096 names that C code has looked up
        n_threads, n_files = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd"))
        return np.array(
            [tracemalloc.get_traced_memory()[0], len(gc.get_objects()), n_threads, n_files]
        )

    holdings_after(2)  # compiles, which would be slow to trace
    tracemalloc.start()
    try:
        before = holdings_after(20)
        return holdings_after(n_fits) - before
    finally:
        tracemalloc.stop()


if __name__ == "__main__":
    leaked = []
    plain = growth_over_fits(300)
    planted = growth_over_fits(100, lambda model: leaked.append(model.predict(X)))
    print(json.dumps({"plain": plain.tolist(), "planted leak": planted.tolist()}))
