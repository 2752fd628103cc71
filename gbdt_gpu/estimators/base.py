"""What the classifier and the regressor share."""

import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gbdt_gpu.api.devices import lacks_gpu
from gbdt_gpu.api.model import Model
from gbdt_gpu.params import SPECS, resolve_aliases

# The classifier counts the classes itself.
_ARGUMENTS = [name for name in SPECS if name != "num_class"]


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    resolved = resolve_aliases(given)
    if "num_class" in resolved:
        raise ValueError("num_class is only for train(); GBDTClassifier finds the classes in y")
    return resolved


class GBDTEstimator(BaseEstimator):
    model_: Model
    grow_policy: str | None
    device: str | None
    n_jobs: int | None

    def __init__(self, **params: Any) -> None:
        resolved = _arguments(params)
        for name in _ARGUMENTS:
            setattr(self, name, resolved.get(name))

    # scikit-learn finds an estimator's parameters in this signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in _ARGUMENTS]
    )

    def set_params(self, **params: Any) -> Self:
        # With the present policy beside it, num_leaves does not imply another.
        super().set_params(**_arguments({"grow_policy": self.grow_policy, **params}))
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def n_features_in_(self) -> int:
        return self.model_.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.model_.feature_names is None:
            raise AttributeError("the estimator was fitted without feature names")
        return np.array(self.model_.feature_names, object)

    def _predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        # Every device predicts the same, so one fitted on a GPU may go on to a machine without.
        device = self.device
        if device is not None and lacks_gpu(device):
            device = "auto"
        return self.model_.predict(X, device=device, n_jobs=self.n_jobs)
