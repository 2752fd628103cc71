"""What the host needs to know of an objective."""

from abc import ABC, abstractmethod

import numpy as np

from gbdt_gpu.formulas.losses import Loss


class Objective(ABC):
    loss: Loss
    # XGBoost's and LightGBM's names for it.
    aliases: tuple[str, ...]
    classifies = False

    @property
    def name(self) -> str:
        return self.loss.name

    def check_labels(self, labels: np.ndarray, num_class: int | None) -> None:
        """Raise a ValueError if some finite labels lie outside the domain."""
        if num_class is not None:
            raise ValueError(f"num_class is only for objective 'softmax', not {self.name!r}")

    @abstractmethod
    def base_scores(
        self, labels: np.ndarray, weights: np.ndarray | None, num_class: int | None
    ) -> np.ndarray:
        """The constants that minimise the loss, one per output."""
