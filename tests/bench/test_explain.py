import numpy as np
import pytest

import gbdt_gpu as gg
from bench import explain
from bench.libraries import Settings, our_params
from bench.tables import Shape, generate


def test_all_three_libraries_explain_the_same_trees():
    (X, y, new, _), settings = generate(Shape(300, 14, 3)), Settings(2, 7, 3, threads=1)
    model = gg.train(our_params(settings), gg.Dataset(X, y))
    ours, *theirs = (np.ravel(result(new[:20])) for result in explain.explainers(model, settings))
    assert all(result == pytest.approx(ours, abs=1e-5) for result in theirs)
