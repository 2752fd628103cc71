"""What the classic estimators share."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gbdt_gpu.api.model import Model, class_probabilities
from gbdt_gpu.boosting.settings import class_factors
from gbdt_gpu.classic.growing import Growth
from gbdt_gpu.classic.params import SPECS, Settings, parse_settings
from gbdt_gpu.classic.trees import Tree
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.classes import as_array, storable
from gbdt_gpu.data.targets.identifiers import encode_classes
from gbdt_gpu.ensemble.classic import Classic, heads, outputs_for
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.ensemble.used_features import without_unused_categories
from gbdt_gpu.estimators.base import ModelEstimator, require_y
from gbdt_gpu.estimators.classifier import has_several_labels
from gbdt_gpu.explain import reading
from gbdt_gpu.files import PathLike
from gbdt_gpu.objectives import make_objective
from gbdt_gpu.params import PLACEMENT, parse_params
from gbdt_gpu.training.classes import for_classes
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.gpu_failures import handles_gpu_failures


class ClassicEstimator(ModelEstimator):
    _learner: ClassVar[str]
    _criteria: ClassVar[tuple[str, ...]]

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`, untouched."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    @classmethod
    def _around(cls, model: Model) -> Self:
        recorded = model.ensemble.params
        estimator = cls(**{n: recorded[n] for n in cls._get_param_names() if n in recorded})
        estimator.model_ = model
        if model.classes:
            estimator.classes_ = as_array(model.classes)
        return estimator

    def _settings(self) -> Settings:
        return parse_settings(self.get_params(), self._criteria)

    def _read(self, X: Any, y: Any, weights: Any) -> tuple[RawData, np.ndarray | None]:
        """The rows, and the class labels if there are any."""
        require_y(self, y)
        has_several_labels(y)
        if not isinstance(self, ClassifierMixin):
            return RawData.read(X, y, weights), None
        classes, codes = encode_classes(y)
        return RawData.read(X, codes, weights), classes

    def _start(self, data: RawData, classes: np.ndarray | None) -> tuple[Growth, RawData]:
        settings, count = self._settings(), 0 if classes is None else len(classes)
        if len(data.targets.labels) > 1:
            raise ValueError(f"{type(self).__name__} takes one column in y; fit one for each")
        data = data.for_first_fit(settings.shared)
        if classes is not None and settings.shared.class_weight is not None:
            params = parse_params(for_classes({"class_weight": self.class_weight}, list(classes)))
            objective = make_objective(params, outputs_for(count)[1])
            data = data.reweighted(class_factors(objective, data.all_targets, data.targets))
        backend = choose_backend(settings.shared, data.gpu)
        return Growth(backend, data, settings, count), data

    def _grow(self, growth: Growth, data: RawData) -> tuple[Sequence[Tree], Any, Any]:
        """The trees; and if they vote, their weights and errors."""
        raise NotImplementedError

    @handles_gpu_failures
    def _train(self, data: RawData, classes: np.ndarray | None) -> tuple[Model, str]:
        """The model, and the device that trained it."""
        growth, data = self._start(data, classes)
        trees, weights, errors = self._grow(growth, data)
        objective, n_outputs = outputs_for(growth.n_classes)
        settled = vars(growth.settings.shared) | {n: getattr(growth.settings, n) for n in SPECS}
        ensemble = Ensemble(
            objective=objective,
            base_scores=np.zeros(n_outputs),
            trees=tuple(tree.nodes for tree in trees),
            n_features=data.n_columns,
            feature_names=data.column_names,
            encoding=growth.encoding,
            classes=None if classes is None else tuple(map(storable, classes)),
            params={n: _recordable(settled[n]) for n in self.get_params() if n not in PLACEMENT},
            saw_sparse=data.is_sparse,
            stored_missing=data.stored_missing(growth.encoding.zero_as_missing),
            notation=data.notation,
            tree_weights=weights,
            classic=Classic(self._learner, tuple(tree.details() for tree in trees), errors),
        )
        return Model(without_unused_categories(ensemble)), growth.backend.description

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """X is any table that `Dataset` takes."""
        self._settings()
        data, classes = self._read(X, y, sample_weight)
        self.model_ = self._train(data, classes)[0]
        if classes is not None:
            self.classes_ = classes
        return self

    def save(self, path: PathLike) -> None:
        """`classic.load` gives the estimator back, and `gbdt_gpu.load` its `model_`."""
        check_is_fitted(self)
        self.model_.save(path)

    def _predict(self, X: Any) -> np.ndarray:
        placement = self._placement()
        return self.model_.predict(X, **placement)


def _recordable(value: Any) -> Any:
    """JSON's keys are text, which class_weight takes too."""
    return {str(storable(k)): v for k, v in value.items()} if isinstance(value, dict) else value


class ClassicClassifier(ClassifierMixin, ClassicEstimator):
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        """One column for each of `classes_`."""
        return class_probabilities(self._predict(X))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]  # type: ignore[no-any-return]


class SingleTree(ClassicEstimator):
    @property
    def tree_(self) -> reading.Node:
        """The root."""
        check_is_fitted(self)
        return reading.Node(reading.View(self.model_.ensemble))

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row ends in."""
        placement = self._placement()
        return self.model_.predict_leaves(X, **placement)[:, 0]

    def get_n_leaves(self) -> int:
        """Without branches that no training row took."""
        check_is_fitted(self)
        tree = self.model_.ensemble.trees[0]
        return int(np.count_nonzero((tree["left"] < 0) & (tree["rows"] > 0)))

    def get_depth(self) -> int:
        """The most splits above a leaf. A multiway split is one."""
        view, level = self.tree_._view, np.zeros(1, np.int64)
        above, depths = heads(view.nodes, view.details.joined), np.zeros(len(view.nodes), np.int64)
        while len(level := view.nodes["left"][level][view.nodes["left"][level] >= 0]):
            level = np.append(level, level + 1)
            depths[level] = depths[above[level]] + 1
        return int(depths.max())

    def to_text(self, max_depth: int | None = None) -> str:
        """The tree as indented lines, each with its training rows."""
        return reading.as_text(self.tree_, _depth(max_depth))

    def to_rules(self, max_depth: int | None = None) -> str:
        """The tree as if-then rules, a line for each leaf."""
        return "\n".join(reading.as_rules(self.tree_, _depth(max_depth)))


def _depth(given: Any) -> int | None:
    return None if given is None else SPECS["max_depth"].check("max_depth", given)
