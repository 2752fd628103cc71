"""How each round's trees join the ensemble: added, added after dropping others, or averaged."""

import numpy as np

from gbdt_gpu.backends.protocol import Workspace
from gbdt_gpu.formulas.random import chance_limit, derive
from gbdt_gpu.params import Params


class Additive:
    """Plain boosting: each round corrects the sum of all before it."""

    def __init__(self, workspace: Workspace, params: Params) -> None:
        self._workspace = workspace
        self._params = params
        # What each round's leaf values are to be multiplied by in the end.
        self.shares: list[float] = []

    def prepare(self, key: np.uint64) -> None:
        """Set the scores from which the next round's gradients come."""

    def add(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Take a round's trees in, and return the rows per leaf."""
        self.shares.append(1.0)
        return self._workspace.update_scores(routes, values)


class Averaged(Additive):
    """A random forest: every round starts from the base score."""

    def add(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        self.shares.append(1 / self._params.n_estimators)
        return self._workspace.update_scores(routes, np.zeros_like(values))


class Dart(Additive):
    """A round is fitted with k random earlier ones left out, and then shares their weight.

    As with XGBoost's normalize_type="tree", it counts 1 / (k + learning_rate), and they shrink by
    k / (k + learning_rate).
    """

    def __init__(self, workspace: Workspace, params: Params) -> None:
        super().__init__(workspace, params)
        self._rounds: list[tuple[np.ndarray, np.ndarray]] = []
        self._dropped: list[int] = []

    def _add_dropped(self, sign: float) -> None:
        for index in self._dropped:
            routes, values = self._rounds[index]
            self._workspace.add_to_scores(routes, values * (sign * self.shares[index]))

    def prepare(self, key: np.uint64) -> None:
        params = self._params
        draws = derive(key, np.arange(1 + len(self._rounds))) >> 11
        skip, draws = draws[0] < chance_limit(params.skip_drop), draws[1:]
        count = 0 if skip else int((draws < chance_limit(params.rate_drop)).sum())
        lowest = np.argsort(draws, kind="stable")[: min(count, params.max_drop or count)]
        self._dropped = sorted(lowest.tolist())
        self._add_dropped(-1.0)

    def add(self, routes: np.ndarray, values: np.ndarray) -> np.ndarray:
        count = len(self._dropped)
        share = 1 / (count + self._params.learning_rate) if count else 1.0
        for index in self._dropped:
            self.shares[index] *= count * share
        self._add_dropped(1.0)
        self._rounds.append((routes, values))
        self.shares.append(share)
        return self._workspace.update_scores(routes, values * share)


BOOSTERS: dict[str, type[Additive]] = {"gbtree": Additive, "dart": Dart, "rf": Averaged}
