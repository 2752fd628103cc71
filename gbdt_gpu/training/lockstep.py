"""Several fits that grow round by round together, and are judged by their mean."""

import math
from collections.abc import Iterable

import numpy as np

from gbdt_gpu.boosting.callbacks import Metrics
from gbdt_gpu.training.in_training import ModelInTraining


def _mean(values: Iterable[float]) -> float:
    terms = list(values)
    return (math.fsum if np.isfinite(terms).all() else sum)(terms) / len(terms)


class Lockstep:
    def __init__(self, fits: list[ModelInTraining], valid: str) -> None:
        """Each fit has its own validation sets, of the same names. `valid` keeps its history."""
        self._fits, self._valid = fits, valid
        self.higher_is_better = fits[0].higher_is_better
        self.mean: dict[str, list[float]] = {name: [] for name in self.higher_is_better}
        self.std: dict[str, list[float]] = {name: [] for name in self.higher_is_better}
        self.best_round = 0  # until early stopping marks one

    @property
    def n_rounds(self) -> int:
        return self._fits[0].n_rounds

    def advance(self, learning_rate: float) -> None:
        for fit in self._fits:
            fit.advance(learning_rate)

    def evaluate(self) -> Metrics:
        by_fit = [fit.evaluate() for fit in self._fits]
        means = {
            valid: {name: _mean(metrics[valid][name] for metrics in by_fit) for name in self.mean}
            for valid in by_fit[0]
        }
        for name, mean in means[self._valid].items():
            self.mean[name].append(mean)
            errors = (metrics[self._valid][name] - mean for metrics in by_fit)
            self.std[name].append(math.sqrt(_mean(error * error for error in errors)))
        return means

    def mark_best(self) -> None:
        self.best_round = self.n_rounds
        for fit in self._fits:
            fit.mark_best()
