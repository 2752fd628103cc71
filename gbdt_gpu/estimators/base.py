"""What the estimators share."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from gbdt_gpu.api.model import Model, by_row, ensemble_to_continue
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.ensemble.trees import Ensemble, History
from gbdt_gpu.errors import naming
from gbdt_gpu.files import note_verbosity
from gbdt_gpu.inference.staged import staged_predictions
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import SPECS, resolve_aliases
from gbdt_gpu.params.docstrings import describe_parameters
from gbdt_gpu.params.parsing import GENERATORS
from gbdt_gpu.params.spec import Spec
from gbdt_gpu.peers import attributes
from gbdt_gpu.peers.attributes import Advising
from gbdt_gpu.training.devices import backend_for, lacks_gpu

_WARM_START = Spec(
    bool,
    False,
    "Let `fit` add rounds to those of the last fit, until there are n_estimators in all.",
)
_FIRST_METRIC_ONLY = Spec(
    bool, False, "Let early stopping watch the first of several metrics, and not the last."
)
_OF_TRAIN = SPECS | {"first_metric_only": _FIRST_METRIC_ONLY}
_ARGUMENTS = _OF_TRAIN | {"warm_start": _WARM_START}


def _arguments(params: dict[str, Any], present: Mapping[str, Any]) -> dict[str, Any]:
    own = {"warm_start": params.pop("warm_start")} if "warm_start" in params else {}
    return resolve_aliases(params, present) | own


def refuse_softmax(objective: Any, init_model: Ensemble | None) -> None:
    objective = objective or (init_model and init_model.objective)
    if objective and find_objective(objective).loss.softmax:
        raise ValueError("objective 'softmax' is for classes; use GBDTClassifier")


def require_y(estimator: BaseEstimator, y: Any) -> None:
    if y is None:  # in the words that scikit-learn expects
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")


def read_eval_sets(
    eval_set: Any,
    training: tuple[Any, Any],
    read: Callable[..., RawData] = RawData.read,
    **by_set: Any,
) -> dict[str, RawData]:
    """From pairs of X and y, maybe by name. `by_set` has `Dataset`'s arguments, as lists.

    The `training` pair comes first if it is among them, since early stopping watches the last.
    """
    names = list(eval_set) if isinstance(eval_set, Mapping) else []
    pairs = list(eval_set.values()) if names else [] if eval_set is None else eval_set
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
    is_other = [X is not training[0] or y is not training[1] for X, y in pairs]
    valid = {}
    for index in sorted(range(len(pairs)), key=is_other.__getitem__):
        X, y = pairs[index]
        name = str(names[index]) if names else f"valid_{index}"
        arguments = {key: values[index] for key, values in by_set.items()}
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
        if not hasattr(self, "model_"):  # since the check takes as long as to encode a row
            check_is_fitted(self)
        note_verbosity(getattr(self, "verbose", None))
        # Every device predicts the same, so one fitted on a GPU may go on to a machine without.
        absent = self.device is not None and lacks_gpu(self.device)
        return {"device": "auto" if absent else self.device, "n_jobs": self.n_jobs}

    def _predict(self, X: Any, **options: Any) -> np.ndarray:
        options |= self._placement()
        given = {name: value for name, value in options.items() if value is not None}
        return self.model_.predict(X, **given)


class GBDTEstimator(ModelEstimator, Advising):
    """Takes the parameters of `train` as keywords, and keeps them as scikit-learn requires."""

    objective: Any
    warm_start: bool | None
    _advice = attributes.OF_ESTIMATOR | attributes.OF_ALIASES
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
        resolved = _arguments(params, present={})
        for name in _ARGUMENTS:
            setattr(self, name, resolved.get(name))

    # scikit-learn finds an estimator's parameters in this signature.
    __init__.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)]
        + [inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=None) for n in _ARGUMENTS]
    )

    def __setattr__(self, name: str, value: Any) -> None:
        """An alias would be set in vain, since `fit` reads only the parameters' own names."""
        is_ours = type(self).__module__.startswith("gbdt_gpu.")  # a subclass may use any name
        if is_ours and (advice := attributes.OF_ALIASES.get(name)):
            raise AttributeError(f"{type(self).__name__} has no {name}: {advice}")
        super().__setattr__(name, value)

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
        super().set_params(**_arguments(params, present=self.get_params(deep=False)))
        return self

    def _start(
        self, init_model: Any, more_params: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Ensemble | None]:
        """The parameters of this fit, and the model that it adds rounds to."""
        params = {name: getattr(self, name) for name in _OF_TRAIN}
        changes = {key: value for key, value in more_params.items() if value is not None}
        params |= resolve_aliases(changes, params)
        is_warm = self.warm_start is not None and _WARM_START.check("warm_start", self.warm_start)
        if not is_warm or not hasattr(self, "model_"):
            return params, ensemble_to_continue(init_model)
        if init_model is not None:
            raise ValueError("with warm_start, the last fit goes on, so it takes no init_model")
        if isinstance(params["random_state"], GENERATORS):
            # The model's seed goes on, since a new one would hold out rows that it was trained on.
            params["random_state"] = None
        if params["n_estimators"] is not None:
            wanted = SPECS["n_estimators"].check("n_estimators", params["n_estimators"])
            if wanted < self.n_iter_:
                raise ValueError(
                    f"with warm_start, n_estimators counts the {self.n_iter_} rounds so far, "
                    f"and so cannot be {wanted}"
                )
            params["n_estimators"] = wanted - self.n_iter_
        return params, self.model_.ensemble

    @property
    def n_iter_(self) -> int:
        """The number of rounds in the fitted model."""
        return self.model_.n_rounds

    @property
    def best_iteration_(self) -> int:
        """The round at which the model ends, counted from 1: with early stopping, the best one."""
        return self.model_.n_rounds

    @property
    def evals_result_(self) -> History:
        """The learning curves: `evals_result_[set][metric]` has a value for each round that ran."""
        return attributes.with_advice(self.model_.history)

    def _staged(self, X: Any, base_margin: Any, raw: bool = False) -> Iterator[np.ndarray]:
        placement, ensemble = self._placement(), self.model_.ensemble
        features = ensemble.columns.read(X)
        # Results that were yielded cannot start again on the CPU, so a GPU is tested whole.
        backend = backend_for(features, **placement, every_kernel=True)
        stages = staged_predictions(ensemble, backend, features, raw=raw, offsets=base_margin)
        return map(by_row, stages)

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
