"""`GBDTRegressor`."""

from statistics import fmean
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from gbdt_gpu.api.continuing import as_model, continuing
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.prediction import objective_of
from gbdt_gpu.data.statistics import SURVIVAL
from gbdt_gpu.estimators.base import GBDTEstimator, datasets, refuse_softmax, require_y


class GBDTRegressor(RegressorMixin, GBDTEstimator):
    """Gradient-boosted trees for one or several numeric targets, or for survival times.

    The arguments are those of docs/parameters.md, and None stands for the default. After `fit`,
    `model_` is the `Model`.
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        base_margin: Any = None,
        event: Any = None,
        eval_set: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        event_eval_set: Any = None,
        callbacks: Any = None,
        init_model: Any = None,
        checkpoint: Any = None,
        checkpoint_every: int | None = None,
    ) -> Self:
        """`eval_set` is a list of (X, y) pairs. The rest is as in `Dataset` and `train`."""
        require_y(self, y)
        initial = as_model(init_model)
        params = continuing(self.get_params(), initial)
        refuse_softmax(params)
        data = Dataset(X, y, sample_weight, base_margin=base_margin, event=event)
        valid = datasets(
            eval_set,
            weight=sample_weight_eval_set,
            base_margin=base_margin_eval_set,
            event=event_eval_set,
        )
        self._train(params, data, valid, callbacks, initial, (checkpoint, checkpoint_every))
        return self

    def predict(
        self, X: Any, *, base_margin: Any = None, iteration_range: Any = None
    ) -> np.ndarray:
        return self._predict(X, base_margin, iteration_range)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        event: Any = None,
        base_margin: Any = None,
    ) -> float:
        """R²; but concordance for survival times, and the mean D² for several quantiles."""
        placement, objective = self._placement(), objective_of(self.model_._ensemble)
        if objective.means_of == SURVIVAL or event is not None:
            data = Dataset(X, y, sample_weight, event=event, base_margin=base_margin)
            return self.model_.evaluate(data, "concordance", **placement)["concordance"]
        predictions = self.predict(X, base_margin=base_margin)
        if len(levels := objective.params.quantile_alpha or ()) < 2:
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        pairs = zip(levels, predictions.T, strict=True)
        return fmean(d2_pinball_score(y, p, sample_weight=sample_weight, alpha=a) for a, p in pairs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
