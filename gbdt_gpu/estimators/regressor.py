"""`GBDTRegressor`."""

from statistics import fmean
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model, ensemble_to_continue
from gbdt_gpu.data.encoding.statistics import SURVIVAL
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.estimators.base import GBDTEstimator, read_eval_sets, refuse_softmax, require_y
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.training.checkpointing import CheckpointFile
from gbdt_gpu.training.fit import fit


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
        init_model = ensemble_to_continue(init_model)
        refuse_softmax(self.objective, init_model)
        data = RawData.read(X, y, sample_weight, base_margin=base_margin, event=event)
        valid = read_eval_sets(
            eval_set,
            weight=sample_weight_eval_set,
            base_margin=base_margin_eval_set,
            event=event_eval_set,
        )
        result = fit(
            self.get_params(),
            data,
            valid,
            init_model=init_model,
            checkpoint=CheckpointFile.wanted(checkpoint, checkpoint_every),
            callbacks=callbacks,
        )
        self.model_ = Model(result.ensemble)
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
        placement, objective = self._placement(), objective_of(self.model_.ensemble)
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
