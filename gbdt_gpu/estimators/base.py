"""What the estimators share."""

import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gbdt_gpu.api.checkpointing import Checkpointer
from gbdt_gpu.api.checks import naming
from gbdt_gpu.api.dataset import Dataset
from gbdt_gpu.api.devices import lacks_gpu
from gbdt_gpu.api.model import Model
from gbdt_gpu.api.training import train_checked
from gbdt_gpu.files import note_verbosity
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import SPECS, parse_params, resolve_aliases

# The classifier counts the classes itself.
_ARGUMENTS = [name for name in SPECS if name != "num_class"]


def _arguments(given: dict[str, Any]) -> dict[str, Any]:
    resolved = resolve_aliases(given)
    if "num_class" in resolved:
        raise ValueError("num_class is only for train(); GBDTClassifier finds the classes in y")
    return resolved


def refuse_softmax(params: dict[str, Any]) -> None:
    if "objective" in params and find_objective(params["objective"]).loss.softmax:
        raise ValueError("objective 'softmax' is for classes; use GBDTClassifier")


def require_y(estimator: BaseEstimator, y: Any) -> None:
    if y is None:  # in the words that scikit-learn expects
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")


def datasets(
    eval_set: Any, labels: Callable[[Any], Any] = lambda y: y, **others: Any
) -> list[Dataset]:
    """From pairs of X and y. Each of `others` lists an argument of `Dataset` by set."""
    pairs = [] if eval_set is None else eval_set
    if isinstance(pairs, tuple) and len(pairs) == 2 and not isinstance(pairs[0], tuple):
        pairs = [pairs]
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise TypeError("eval_set must be a list of (X, y) pairs")
    others = {name: listed for name, listed in others.items() if listed is not None}
    for name, listed in others.items():
        if not isinstance(listed, list | tuple) or len(listed) != len(pairs):
            raise ValueError(f"the {name} for eval_set must be a list, with one for each set")
    found = []
    for index, (X, y) in enumerate(pairs):
        with naming(f"validation set 'valid_{index}'"):
            found.append(Dataset(X, labels(y), **{n: own[index] for n, own in others.items()}))
    return found


class ModelEstimator(BaseEstimator):
    """Takes any table, and holds a `Model` once it is fitted."""

    model_: Model
    device: str | None
    n_jobs: int | None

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

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the splits' gains."""
        check_is_fitted(self)
        gains = self.model_.importance()
        return gains / (gains.sum() or 1)  # type: ignore[no-any-return]

    def _placement(self) -> dict[str, Any]:
        check_is_fitted(self)
        note_verbosity(getattr(self, "verbose", None))
        # Every device predicts the same, so one fitted on a GPU may go on to a machine without.
        absent = self.device is not None and lacks_gpu(self.device)
        return {"device": "auto" if absent else self.device, "n_jobs": self.n_jobs}


class GBDTEstimator(ModelEstimator):
    grow_policy: str | None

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

    def _train(
        self,
        params: dict[str, Any],
        data: Dataset,
        valid: list[Dataset],
        callbacks: Any,
        initial: Model | None,
        checkpoint: tuple[Any, Any],
        classes: np.ndarray | None = None,
    ) -> None:
        given = parse_params(params), data, valid, callbacks, initial
        file = Checkpointer.wanted(*checkpoint)
        self.model_ = train_checked(*given, classes=classes, file=file)[0]

    def _predict(self, X: Any, base_margin: Any, iteration_range: Any) -> np.ndarray:
        given = {
            "base_margin": base_margin,
            "iteration_range": iteration_range,
            **self._placement(),
        }
        return self.model_.predict(X, **given)

    def apply(self, X: Any, *, iteration_range: Any = None) -> np.ndarray:
        """The node that each row ends in, for each tree."""
        placement = self._placement()
        return self.model_.predict_leaves(X, iteration_range=iteration_range, **placement)


# A pickle lacks the parameters that are newer than it.
for _name in _ARGUMENTS:
    setattr(GBDTEstimator, _name, None)
