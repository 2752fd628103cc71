"""Sets of rows whose scores follow a model as it grows, and the history of their metrics."""

import math

import numpy as np

from gbdt_gpu.backends.protocol import HeldTable
from gbdt_gpu.backends.vectors import Vectors
from gbdt_gpu.boosting.callbacks import Metrics
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.ensemble.forests import AnyForest, add_forest
from gbdt_gpu.ensemble.trees import History
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.metrics import Measure, Outputs, Scored


class Scoreboard:
    def __init__(
        self,
        vectors: Vectors,
        targets: Targets,
        outputs: Outputs,
        measures: list[Measure],
        start: np.ndarray,
        averages: bool = False,
    ) -> None:
        """`start` is the first scores. If it `averages`, `sums` leaves them out."""
        self._rows, self._outputs = TargetRows(vectors, targets), outputs
        self.vectors = vectors = self._rows.vectors
        self._scorers = {measure.name: measure.scorer(self._rows, outputs) for measure in measures}
        self._start = vectors.put(start) if averages else None
        self.sums = vectors.put(np.zeros_like(start) if averages else start)

    def evaluate(self, scale: float = 1.0) -> dict[str, float]:
        scores = self.sums
        if self._start is not None:
            scores = self.vectors.apply(moved, self._start, scale, scores)
        scored = Scored(self._rows, self._outputs, scores)
        return {name: scorer(scored) for name, scorer in self._scorers.items()}


class Validation:
    """Raw values go down each new tree as in prediction. So a set needs no bins, and no bundle or
    rare value can make its scores differ from the finished model's.
    """

    def __init__(self, metrics: list[str], earlier: History, n_rounds: int) -> None:
        self._metrics, self._n_rounds = metrics, n_rounds
        self._sets: dict[str, tuple[HeldTable, Scoreboard]] = {}
        self.history: History = {
            name: {metric: (curve + self._blank())[:n_rounds] for metric, curve in curves.items()}
            for name, curves in earlier.items()
        }

    def _blank(self) -> list[float]:
        return [math.nan] * self._n_rounds

    def watch(self, name: str, table: HeldTable, board: Scoreboard) -> None:
        self._sets[name] = table, board
        blank = {metric: self._blank() for metric in self._metrics}
        self.history[name] = blank | self.history.get(name, {})

    def add(self, forest: AnyForest) -> None:
        for table, board in self._sets.values():
            add_forest(board.vectors, table, forest, board.sums)

    def open_round(self) -> None:
        for curves in self.history.values():
            for curve in curves.values():
                curve.append(math.nan)

    def evaluate(self, scale: float) -> Metrics:
        """Also the last round's entry in the history."""
        sets = self._sets.items()
        return self._record({name: board.evaluate(scale) for name, (_, board) in sets})

    def recall(self, kept: History, index: int) -> Metrics:
        """In place of `evaluate`, for a round that has been scored before."""
        by_set = {
            name: {metric: kept[name][metric][index] for metric in self._metrics}
            for name in self._sets
        }
        return self._record(by_set)

    def _record(self, by_set: Metrics) -> Metrics:
        for name, metrics in by_set.items():
            for metric, value in metrics.items():
                self.history[name][metric][-1] = value
        return by_set
