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
        """Each fit has a validation set of its own, under the name `valid`."""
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
        by_fit = [fit.evaluate()[self._valid] for fit in self._fits]
        for name in self.mean:
            self.mean[name].append(mean := _mean(metrics[name] for metrics in by_fit))
            errors = (metrics[name] - mean for metrics in by_fit)
            self.std[name].append(math.sqrt(_mean(error * error for error in errors)))
        return {self._valid: {name: curve[-1] for name, curve in self.mean.items()}}

    def mark_best(self) -> None:
        self.best_round = self.n_rounds
        for fit in self._fits:
            fit.mark_best()
