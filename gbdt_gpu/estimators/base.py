"""What the estimators share."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gbdt_gpu.api.model import Model
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.errors import naming
from gbdt_gpu.files import note_verbosity
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import SPECS, resolve_aliases
from gbdt_gpu.params.docstrings import describe_parameters
from gbdt_gpu.training.devices import lacks_gpu

# The classifier counts the classes itself.
_ARGUMENTS = {name: spec for name, spec in SPECS.items() if name != "num_class"}


def _arguments(params: dict[str, Any]) -> dict[str, Any]:
    resolved = resolve_aliases(params)
    if "num_class" in resolved:
        raise ValueError("num_class is only for train(); GBDTClassifier finds the classes in y")
    return resolved


def refuse_softmax(objective: Any, init_model: Ensemble | None) -> None:
    objective = objective or (init_model and init_model.objective)
    if objective and find_objective(objective).loss.softmax:
        raise ValueError("objective 'softmax' is for classes; use GBDTClassifier")


def require_y(estimator: BaseEstimator, y: Any) -> None:
    if y is None:  # in the words that scikit-learn expects
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")


def read_eval_sets(
    eval_set: Any, read: Callable[..., RawData] = RawData.read, **by_set: Any
) -> dict[str, RawData]:
    """From pairs of X and y. Each of `by_set` lists an argument of `Dataset`, set by set."""
    pairs = [] if eval_set is None else eval_set
    if isinstance(pairs, tuple) and len(pairs) == 2 and not isinstance(pairs[0], tuple):
        pairs = [pairs]
    if not isinstance(pairs, list | tuple) or not all(
        isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
    ):
        raise TypeError("eval_set must be a list of (X, y) pairs")
    by_set = {argument: values for argument, values in by_set.items() if values is not None}
    for argument, values in by_set.items():
        if not isinstance(values, list | tuple) or len(values) != len(pairs):
            raise ValueError(f"the {argument} for eval_set must be a list, with one for each set")
    valid = {}
    for index, (X, y) in enumerate(pairs):
        name, arguments = f"valid_{index}", {key: values[index] for key, values in by_set.items()}
        with naming(f"validation set {name!r}"):
            valid[name] = read(X, y, **arguments)
    return valid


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
        """The number of columns that `fit` saw."""
        return self.model_.n_features

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns that `fit` saw, if they had names."""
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

    def _predict(self, X: Any, **options: Any) -> np.ndarray:
        placement = self._placement()
        return self.model_.predict(X, **options, **placement)


class GBDTEstimator(ModelEstimator):
    """Takes the parameters of `train` as keywords, and keeps them as scikit-learn requires."""

    objective: Any
    grow_policy: str | None
    # None if it depends on the labels.
    _default_objective: ClassVar[str | None] = None
    # Where scikit-learn routes `groups` to a splitter, the estimator need not be asked about them.
    __metadata_request__fit: ClassVar = {"groups": False}

    def __init_subclass__(cls, **options: Any) -> None:
        """Fill in the docstring's parameters from the table."""
        super().__init_subclass__(**options)
        objective = replace(SPECS["objective"], default=cls._default_objective)
        describe_parameters(cls, _ARGUMENTS | {"objective": objective})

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
        """Change some parameters for the next fit.

        Parameters
        ----------
        **params
            The new values, by name or by alias.

        Returns
        -------
        self
            The estimator.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> gg.GBDTRegressor().set_params(eta=0.1).learning_rate
        0.1
        """
        # With the present policy beside it, num_leaves does not imply another.
        super().set_params(**_arguments({"grow_policy": self.grow_policy, **params}))
        return self

    def apply(self, X: Any, *, iteration_range: Any = None) -> np.ndarray:
        """Find the leaf that each row ends in, in each tree.

        Parameters
        ----------
        X : array, sparse matrix or frame
            The rows, with the columns that `fit` saw.
        iteration_range : (int, int), optional
            Use only the rounds from start up to stop, as in `Model.predict`.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_trees)
            The leaves' numbers, as `Model.predict_leaves` gives them.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X, y = [[1], [2], [3], [4]], [0, 0, 10, 10]
        >>> regressor = gg.GBDTRegressor(n_estimators=50).fit(X, y)
        >>> regressor.apply(X).shape
        (4, 50)
        """
        placement = self._placement()
        return self.model_.predict_leaves(X, iteration_range=iteration_range, **placement)


# A pickle lacks the parameters that are newer than it.
for _name in _ARGUMENTS:
    setattr(GBDTEstimator, _name, None)
