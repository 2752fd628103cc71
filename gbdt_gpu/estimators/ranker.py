"""`GBDTRanker`."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.model import Model, ensemble_to_continue
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.estimators.base import GBDTEstimator, read_eval_sets, refuse_softmax, require_y
from gbdt_gpu.training.checkpointing import CheckpointFile
from gbdt_gpu.training.fit import fit


class GBDTRanker(GBDTEstimator):
    """Gradient-boosted trees that order the rows of each query by relevance.

    The arguments are those of docs/parameters.md, and None stands for the default. The objective
    is lambdarank unless another is given. After `fit`, `model_` is the `Model`.
    """

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        group: Any = None,
        base_margin: Any = None,
        eval_set: Any = None,
        eval_qid: Any = None,
        eval_group: Any = None,
        sample_weight_eval_set: Any = None,
        base_margin_eval_set: Any = None,
        callbacks: Any = None,
        init_model: Any = None,
        checkpoint: Any = None,
        checkpoint_every: int | None = None,
    ) -> Self:
        """`qid` names each row's query, in any order. `eval_qid` has such a list for each set."""
        if qid is None and group is None:
            raise ValueError("GBDTRanker needs each row's query: pass qid")
        require_y(self, y)
        init_model = ensemble_to_continue(init_model)
        refuse_softmax(self.objective, init_model)
        data = RawData.read(X, y, sample_weight, qid=qid, group=group, base_margin=base_margin)
        data = replace(data, default_objective="lambdarank")
        valid = read_eval_sets(
            eval_set,
            weight=sample_weight_eval_set,
            base_margin=base_margin_eval_set,
            qid=eval_qid,
            group=eval_group,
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
        """Within a query, a higher score ranks first."""
        return self._predict(X, base_margin, iteration_range)

    def score(
        self, X: Any, y: Any, qid: Any = None, sample_weight: Any = None, *, base_margin: Any = None
    ) -> float:
        """The mean NDCG of the queries."""
        placement = self._placement()
        data = Dataset(X, y, sample_weight, qid=qid, base_margin=base_margin)
        return self.model_.evaluate(data, "ndcg", **placement)["ndcg"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
