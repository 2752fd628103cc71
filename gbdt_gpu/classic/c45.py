"""`C45Classifier`."""

from dataclasses import replace
from typing import Any, Self

from gbdt_gpu.api.model import Model
from gbdt_gpu.classic.base import ClassicClassifier, SingleTree
from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.params import Settings
from gbdt_gpu.classic.pruning import prune
from gbdt_gpu.classic.trees import Tree
from gbdt_gpu.data.encoding.model_columns import ModelColumns
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.classic import C45


def _implied(prunes: bool, criterion: str) -> dict[str, Any]:
    """Without pruning, nothing but a want of rows or features stops growth by default."""
    charges = prunes and criterion == "gain_ratio"
    return {"min_cases": 2.0 if prunes else 0.0, "charge_thresholds": charges}


class C45Classifier(ClassicClassifier, SingleTree):
    """A tree with a branch for each level and for missing values, pruned by its estimated errors.

    See docs/classic.md.
    """

    _learner, _criteria = C45, ("gain_ratio", "gain")
    prune: bool
    criterion: str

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

    @classmethod
    def _around(cls, model: Model) -> Self:
        """The model records what was implied, which must still follow `prune` in another fit."""
        own = super()._around(model)
        for name, value in _implied(own.prune, own.criterion).items():
            if getattr(own, name) == value:
                setattr(own, name, None)
        return own

    def _settings(self) -> Settings:
        own = super()._settings()
        implied = _implied(own.prune, own.criterion)
        return replace(
            own, **{n: value for n, value in implied.items() if getattr(self, n) is None}
        )

    def _grow(self, growth: Growth, data: RawData) -> tuple[list[Tree], None, None]:
        tree = growth.tree()[0]
        if growth.settings.prune:
            columns = ModelColumns(
                data.column_names, data.n_columns, data.notation, growth.encoding
            )
        tree = prune(growth, tree, data.encoded(columns, growth.backend))
        return [tree], None, None
