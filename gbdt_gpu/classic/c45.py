"""`C45Classifier`."""

from dataclasses import replace
from typing import Any

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.classic.base import ClassicClassifier, SingleTree
from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.params import Settings
from gbdt_gpu.classic.pruning import prune
from gbdt_gpu.classic.trees import Tree
from gbdt_gpu.ensemble.classic import C45


class C45Classifier(ClassicClassifier, SingleTree):
    """A tree with a branch for each level and for missing values, pruned by its estimated errors.

    See docs/classic.md.
    """

    _learner, _criteria = C45, ("gain_ratio", "gain")

    def __init__(
        self,
        *,
        criterion: str = "gain_ratio",
        confidence: float = 0.25,
        prune: bool = True,
        min_cases: float | None = None,
        charge_thresholds: bool | None = None,
        max_depth: int | None = None,
        class_weight: Any = None,
        max_bin: int = 256,
        categorical_features: Any = None,
        random_state: int | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep(locals())

    def _settings(self) -> Settings:
        """Without pruning, nothing but a want of rows or features stops growth by default."""
        own = super()._settings()
        charges = own.prune and own.criterion == "gain_ratio"
        implied: dict[str, Any] = {"min_cases": 2.0 * own.prune, "charge_thresholds": charges}
        return replace(
            own, **{n: value for n, value in implied.items() if getattr(self, n) is None}
        )

    def _grow(self, growth: Growth, data: Dataset) -> tuple[list[Tree], None, None]:
        tree = growth.tree()[0]
        if growth.settings.prune:
            tree = prune(growth, tree, data._encoded(growth.encoding, growth.backend))
        return [tree], None, None
