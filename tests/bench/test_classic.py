"""The classic learners' benchmark, and the script of their page."""

import numpy as np
import pandas as pd

from bench import classic
from docs import bias_variance


def test_weka_gets_levels_by_number_and_its_own_mark_for_missing(tmp_path):
    X = pd.DataFrame({"a b": [1.5, np.nan], "c": pd.Categorical([None, "x, y"], ["w", "x, y"])})
    classic.write_arff(tmp_path / "t.arff", X, np.array(["no", "yes"]), np.array(["no", "yes"]))
    assert (tmp_path / "t.arff").read_text().splitlines()[1:] == [
        "@attribute column0 numeric",
        "@attribute column1 {0, 1}",
        "@attribute column2 {0, 1}",
        "@data",
        "1.5,?,0",
        "?,1,1",
    ]


def test_the_plot_shows_what_the_page_says():
    curves, bars = bias_variance.draw(rounds=60, repeats=3).axes
    deep, fitted, pruned, _, _, _, booster, _ = (line.get_ydata()[-1] for line in curves.lines)
    assert fitted == 0
    assert booster < min(deep, pruned)
    bias, variance = np.reshape([bar.get_height() for bar in bars.patches], (2, 4))
    assert bias[0] < bias[1]
    assert variance[0] > variance[1] > variance[3]
