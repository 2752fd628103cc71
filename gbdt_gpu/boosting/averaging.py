"""A model that is the mean of two fits. They take turns, so that each round has one fit's trees."""

from dataclasses import replace

from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.boosting.boosters import Additive
from gbdt_gpu.boosting.kept_rounds import Changes, KeptRounds, Round, rounds_of
from gbdt_gpu.boosting.rounds import Boosting
from gbdt_gpu.boosting.vector_rounds import VectorBoosting
from gbdt_gpu.ensemble.trees import Ensemble, with_values

SingleFit = Boosting | VectorBoosting


def _scaled(round_: Round, factor: float) -> Round:
    if round_.leaf_vectors is not None:
        return replace(round_, leaf_vectors=round_.leaf_vectors * factor)
    trees = [with_values(tree, tree["value"] * factor) for tree in round_.trees]
    return replace(round_, trees=trees)


class AveragedFits(KeptRounds):
    """Each fit has scores of its own, and never sees the other's trees.

    The model keeps their trees at half their values. Halving is exact, so a checkpoint's trees give
    each fit its very scores back.
    """

    def __init__(self, first: SingleFit, second: SingleFit, booster: Additive) -> None:
        super().__init__(booster, first.base_scores)
        self._fits = first, second

    def grow(self, learning_rate: float) -> Changes:
        fit = self._fits[len(self.rounds) % 2]
        fit.grow(learning_rate)
        return self._keep_whole(_scaled(fit.rounds[-1], 0.5), learning_rate)

    def replay(self, round_: Round, learning_rate: float, features: AnyTable) -> Changes:
        self._fits[len(self.rounds) % 2].replay(_scaled(round_, 2.0), learning_rate, features)
        return self._keep_whole(round_, learning_rate)

    def resume(self, ensemble: Ensemble, features: AnyTable) -> None:
        """Both fits go on from the earlier model's scores."""
        for fit in self._fits:
            fit.resume(ensemble, features)
        for round_ in rounds_of(ensemble, as_grown=False):
            self._keep_whole(round_, learning_rate=1.0)
