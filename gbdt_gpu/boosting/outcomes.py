"""How a trial has gone, and how it compares with another."""

import math
from collections.abc import Sequence


class Outcome:
    """Each judge's loss after each round, and the round at which it was lowest."""

    def __init__(self) -> None:
        self.curves: list[list[float]] = []
        self.best_rounds: list[int] = []

    def add(self, losses: Sequence[float]) -> None:
        """The next round's, by judge."""
        if not self.curves:
            self.curves, self.best_rounds = [[] for _ in losses], [1] * len(losses)
        for judge, (curve, loss) in enumerate(zip(self.curves, losses, strict=True)):
            curve.append(math.inf if math.isnan(loss) else loss)
            if curve[-1] < curve[self.best_rounds[judge] - 1]:
                self.best_rounds[judge] = len(curve)

    @property
    def n_rounds(self) -> int:
        return len(self.curves[0])

    def lowest(self, n_rounds: int | None = None) -> tuple[float, ...]:
        """By judge, in all rounds or in the first few."""
        return tuple(min(curve[:n_rounds]) for curve in self.curves)

    def gains_over(self, other: "Outcome", n_rounds: int | None = None) -> list[float]:
        """By judge, the share of the other's lowest loss that this one saves."""
        pairs = zip(self.lowest(n_rounds), other.lowest(n_rounds), strict=True)
        return [(theirs - ours) / abs(theirs) if theirs else 0.0 for ours, theirs in pairs]

    def rounds_within(self, share: float) -> list[int]:
        """Those at which the first judge's loss is at most that share above its lowest."""
        lowest = self.lowest()[0]
        limit = lowest + share * abs(lowest)
        return [number for number, loss in enumerate(self.curves[0], 1) if not loss > limit]
