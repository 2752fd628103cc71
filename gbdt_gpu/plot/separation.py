"""How well probabilities tell a class from the rest: ROC, precision-recall and lift curves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.explain.text import shortened
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.metrics import Kind
from gbdt_gpu.plot import canvas, subject

MOST_CURVES = 10
_LIFT_SHARES = np.arange(1, 101) / 100


@dataclass(frozen=True)
class Separation:
    """The weights of the rows at or above each distinct probability, from the highest down.

    Both start at 0, for a threshold that no row reaches.
    """

    true_positives: np.ndarray
    false_positives: np.ndarray

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        """A label between 0 and 1 counts partly as either."""
        ranks = np.unique(-probabilities, return_inverse=True)[1] + 1
        positives = np.bincount(ranks, weights * labels)
        negatives = np.bincount(ranks, weights * (1 - labels))
        return cls(np.cumsum(positives), np.cumsum(negatives))

    @property
    def base_rate(self) -> float:
        return float(self.precision[-1])

    @property
    def recall(self) -> np.ndarray:
        return self.true_positives / self.true_positives[-1]  # type: ignore[no-any-return]

    @property
    def false_positive_rate(self) -> np.ndarray:
        return self.false_positives / self.false_positives[-1]  # type: ignore[no-any-return]

    @property
    def precision(self) -> np.ndarray:
        """1 where no row is flagged, as in scikit-learn."""
        flagged = self.true_positives + self.false_positives
        return np.divide(self.true_positives, flagged, out=np.ones_like(flagged), where=flagged > 0)  # type: ignore[no-any-return]

    @property
    def auc(self) -> float:
        return float(np.trapezoid(self.recall, self.false_positive_rate))

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall) @ self.precision[1:])

    def lift(self, shares: Any) -> Any:
        """The rate of positives in the top `shares` of the rows, over the base rate.

        Of rows that tie, each counts with the same fraction.
        """
        flagged = self.true_positives + self.false_positives
        return np.interp(shares, flagged / flagged[-1], self.recall) / shares


def separations_of(
    model: Model, predictions: np.ndarray, targets: Targets
) -> dict[str, Separation]:
    """By name, for the commonest of the classes or labels that some rows have and some lack.

    Of two classes, only the second has one.
    """
    by_output, weights = predictions.reshape(len(targets), -1).T, subject.scaled_weights(targets)
    names = [str(label) for label in subject.output_labels(model)]
    if is_one_of_several := objective_of(model.ensemble).kind is Kind.CLASSES:
        totals = np.bincount(targets.labels[0].astype(np.intp), weights, minlength=len(names))
        if len(names) == 2:
            totals[0] = 0
    else:
        totals = targets.labels @ weights
        names = ["1"] if len(names) == 1 and not model.classes else names
    separations = {}
    for output in sorted(np.argsort(-totals, kind="stable")[:MOST_CURVES]):
        labels = targets.labels[0] == output if is_one_of_several else targets.labels[output]
        separation = Separation.of(by_output[output], labels, weights)
        if totals[output] > 0 and separation.false_positives[-1] > 0:
            separations[names[output]] = separation
    return separations


def _finish(ax: Any, lines: Sequence[Any], names: Sequence[str], title: str) -> None:
    ax.set_xlim(-0.01, 1.01)
    place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "alignment": "left"}
    canvas.legend(ax, lines, names, title=title, **place)


def _named(name: str, value: float) -> str:
    return f"{shortened(name, 20)}: {value:.3f}"


def draw_roc(ax: Any, separations: Mapping[str, Separation]) -> None:
    lines, names = [], []
    for name, separation in separations.items():
        lines += ax.plot(separation.false_positive_rate, separation.recall)
        names.append(_named(name, separation.auc))
    ax.plot([0, 1], [0, 1], **canvas.REFERENCE)
    ax.set(xlabel="False positive rate", ylabel="True positive rate", ylim=(-0.02, 1.02))
    _finish(ax, lines, names, "AUC")


def draw_precision_recall(ax: Any, separations: Mapping[str, Separation]) -> None:
    lines, names = [], []
    for name, separation in separations.items():
        # In steps, since the area under those is the average precision.
        lines += ax.plot(separation.recall, separation.precision, drawstyle="steps-pre")
        names.append(_named(name, separation.average_precision))
        if len(separations) == 1:
            ax.axhline(separation.base_rate, **canvas.REFERENCE)
    ax.set(xlabel="Recall", ylabel="Precision", ylim=(-0.02, 1.02))
    _finish(ax, lines, names, "Average precision")


def draw_lift(ax: Any, separations: Mapping[str, Separation]) -> None:
    lines, names = [], []
    for name, separation in separations.items():
        lines += ax.plot(_LIFT_SHARES, separation.lift(_LIFT_SHARES))
        names.append(_named(name, separation.lift(0.1)))
    ax.axhline(1, **canvas.REFERENCE)
    ax.set(xlabel="Share of the rows, likeliest first", ylabel="Lift", ylim=(0, None))
    _finish(ax, lines, names, "Lift in the top tenth")
