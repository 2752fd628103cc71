"""Plot the errors of a deep tree, a pruned one, AdaBoost and the booster. Needs matplotlib.

python docs/bias_variance.py errors.png
"""

import argparse
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import make_hastie_10_2

import gbdt_gpu as gg

ROWS, TEST_ROWS = 2000, 10_000


def learners(rounds: int) -> dict[str, Any]:
    return {
        "Deep tree": gg.classic.CARTClassifier(),
        "Pruned tree": gg.classic.CARTClassifier(ccp_alpha=0.005),
        "AdaBoost": gg.classic.AdaBoostClassifier(n_estimators=rounds),
        "Booster": gg.GBDTClassifier(n_estimators=rounds, max_depth=2, learning_rate=0.3),
    }


def staged_errors(fitted: Any, X: np.ndarray, y: np.ndarray, rounds: int) -> list[float]:
    if isinstance(fitted, gg.classic.AdaBoostClassifier):
        return [1 - score for score in fitted.staged_score(X, y)]
    if isinstance(fitted, gg.GBDTClassifier):
        stages = (fitted.predict(X, iteration_range=(0, n + 1)) for n in range(rounds))
        return [np.mean(predicted != y) for predicted in stages]
    return [1 - fitted.score(X, y)] * rounds


def draw(rounds: int, repeats: int) -> Figure:
    test, *samples = (
        make_hastie_10_2(ROWS if seed else TEST_ROWS, random_state=seed)
        for seed in range(repeats + 1)
    )
    figure = Figure((10, 4), layout="constrained")
    curves, bars = figure.subplots(1, 2, width_ratios=(3, 2))
    parts = []
    for index, (name, learner) in enumerate(learners(rounds).items()):
        learner.fit(*samples[0])
        for (X, y), style, label in ((test, "-", name), (samples[0], ":", None)):
            errors = staged_errors(learner, X, y, rounds)
            curves.plot(range(1, len(errors) + 1), errors, style, color=f"C{index}", label=label)
        votes = np.array([learner.fit(X, y).predict(test[0]) for X, y in samples])
        usual = np.where(votes.sum(axis=0) > 0, 1, -1)
        parts.append((np.mean(usual != test[1]), np.mean(votes != usual)))
    curves.set(xlabel="Rounds", ylabel="Error", title="Test error, and training error (dotted)")
    curves.legend(ncols=2)
    places, (bias, variance) = np.arange(len(parts)), np.transpose(parts)
    bars.bar(places - 0.2, bias, 0.4, color="0.25", label="Bias: the usual answer is wrong")
    bars.bar(places + 0.2, variance, 0.4, color="0.7", label="Variance: an answer is not the usual")
    bars.set(title=f"Over {repeats} training sets", ylabel="Share of test rows")
    bars.set_xticks(places, list(learners(rounds)))
    bars.margins(y=0.3)
    bars.legend()
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", help="where to draw, as SVG or PNG")
    parser.add_argument("--rounds", type=int, default=400)
    parser.add_argument("--repeats", type=int, default=21)
    options = parser.parse_args()
    draw(options.rounds, options.repeats).savefig(options.picture)
