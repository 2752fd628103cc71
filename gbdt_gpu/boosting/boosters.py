"""What share of each round's trees an ensemble takes: all, less after dropping others, or 1 / n."""

import numpy as np

from gbdt_gpu.formulas.random import chance_limit, derive
from gbdt_gpu.params import Params


class Additive:
    """Plain boosting: each round corrects the sum of all before it."""

    # Whether a round's share can change later, and whether its trees reach the next gradients.
    rescales, feeds_back = False, True

    def __init__(self, params: Params) -> None:
        self._params = params
        self.shares: list[float] = []

    def drop(self, key: np.uint64) -> list[int]:
        """The earlier rounds that the next one's gradients leave out."""
        return []

    def join(self, dropped: list[int], learning_rate: float) -> None:
        """Give a new round its share."""
        self.shares.append(1.0)

    @property
    def scale(self) -> float:
        """A factor on all shares."""
        return 1.0


class Averaged(Additive):
    """A random forest: every round starts from the base score."""

    rescales, feeds_back = True, False

    @property
    def scale(self) -> float:
        return 1 / max(1, len(self.shares))


class Dart(Additive):
    """A round is fitted with k random earlier ones left out, and then shares their weight.

    As with XGBoost's normalize_type="tree", it counts 1 / (k + learning_rate), and they shrink by
    k / (k + learning_rate).
    """

    rescales = True

    def drop(self, key: np.uint64) -> list[int]:
        params = self._params
        draws = derive(key, np.arange(1 + len(self.shares))) >> 11
        skip, draws = draws[0] < chance_limit(params.skip_drop), draws[1:]
        count = 0 if skip else int((draws < chance_limit(params.rate_drop)).sum())
        lowest = np.argsort(draws, kind="stable")[: min(count, params.max_drop or count)]
        return sorted(lowest.tolist())

    def join(self, dropped: list[int], learning_rate: float) -> None:
        share = 1 / (len(dropped) + learning_rate) if dropped else 1.0
        for index in dropped:
            self.shares[index] *= len(dropped) * share
        self.shares.append(share)


BOOSTERS: dict[str, type[Additive]] = {"gbtree": Additive, "dart": Dart, "rf": Averaged}
