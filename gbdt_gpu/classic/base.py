"""What the classic estimators share."""

import inspect
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from gbdt_gpu.api.model import Model, class_probabilities
from gbdt_gpu.classic.fitting import fit_classic
from gbdt_gpu.classic.params import SPECS, describe_parameters, parse_settings
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.classes import as_array
from gbdt_gpu.data.targets.identifiers import encode_classes
from gbdt_gpu.ensemble.classic import heads
from gbdt_gpu.estimators.base import ModelEstimator, require_y
from gbdt_gpu.estimators.classifier import has_several_labels
from gbdt_gpu.explain import reading
from gbdt_gpu.files import PathLike

_PLACEHOLDER = "{parameters}"


class ClassicEstimator(ModelEstimator):
    _learner: ClassVar[str]

    def __init_subclass__(cls, **options: Any) -> None:
        """Fill in the docstring's parameters from the table."""
        super().__init_subclass__(**options)
        if cls.__doc__ and _PLACEHOLDER in cls.__doc__:
            parameters = describe_parameters(cls._learner, cls)
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace(_PLACEHOLDER, parameters)

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's `locals()`, untouched, as scikit-learn requires."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _read(self, X: Any, y: Any, weights: Any) -> tuple[RawData, np.ndarray | None]:
        """The rows, and the class labels if there are any."""
        require_y(self, y)
        has_several_labels(y)
        if not isinstance(self, ClassifierMixin):
            return RawData.read(X, y, weights), None
        classes, codes = encode_classes(y)
        return RawData.read(X, codes, weights), classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the estimator to a table.

        Parameters
        ----------
        X : table
            The training rows: an array, a sparse matrix, or a frame, which may hold text, dates and
            missing values. Any table that `Dataset` takes will do.
        y : array-like of shape (n_rows,)
            Each row's class, or in a regression its number.
        sample_weight : array-like of shape (n_rows,), optional
            Each row's weight. Rows of weight 0 are left out.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
        >>> tree.predict([[0], [9]]).tolist()
        ['a', 'c']
        """
        parse_settings(self._learner, self)  # refuse bad parameters before reading the table
        data, classes = self._read(X, y, sample_weight)
        self.model_ = fit_classic(self._learner, self, data, classes)[0]
        if classes is not None:
            self.classes_ = classes
        return self

    def save(self, path: PathLike) -> None:
        """Write the fitted model to a file.

        `gbdt_gpu.classic.load` gives the estimator back, and `gbdt_gpu.load` its `model_`.

        Parameters
        ----------
        path : str or os.PathLike
            Where to write, as for `Model.save`.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> import os, tempfile
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2]], ["a", "b"])
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     tree.save(os.path.join(folder, "tree.json"))
        ...     loaded = gg.classic.load(os.path.join(folder, "tree.json"))
        >>> loaded.predict([[0], [3]]).tolist()
        ['a', 'b']
        """
        check_is_fitted(self)
        self.model_.save(path)


def as_estimator(estimator_type: type[ClassicEstimator], model: Model) -> Any:
    """A fitted estimator that holds a model, and has the parameters that the model records."""
    estimator, recorded = estimator_type(), model.ensemble.params
    estimator.set_params(**{n: recorded[n] for n in estimator.get_params() if n in recorded})
    estimator.model_ = model
    if model.classes:
        estimator.classes_ = as_array(model.classes)
    return estimator


class ClassicClassifier(ClassifierMixin, ClassicEstimator):
    classes_: np.ndarray

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict each class's probability.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.

        Returns
        -------
        numpy.ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
        >>> tree.predict_proba([[3]]).tolist()
        [[0.0, 1.0, 0.0]]
        """
        return class_probabilities(self._predict(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the likeliest class.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            One of `classes_` for each row.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
        >>> tree.predict([[0], [9]]).tolist()
        ['a', 'c']
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]  # type: ignore[no-any-return]


class SingleTree(ClassicEstimator):
    def _view(self) -> reading.View:
        check_is_fitted(self)
        return reading.View(self.model_.ensemble)

    @property
    def tree_(self) -> reading.Node:
        """The root `Node`, from which the whole tree can be walked."""
        return reading.Node(self._view())

    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row ends in.

        Parameters
        ----------
        X : table
            The rows: any table that `Dataset` takes, with the columns that `fit` saw.

        Returns
        -------
        numpy.ndarray of shape (n_rows,)
            The leaves' node numbers.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
        >>> tree.apply([[1], [2], [4]]).tolist()
        [1, 1, 4]
        """
        placement = self._placement()
        return self.model_.predict_leaves(X, **placement)[:, 0]

    def get_n_leaves(self) -> int:
        """Count the tree's leaves.

        Returns
        -------
        int
            The number of leaves, without the branches that no training row took.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
        >>> tree.get_n_leaves()
        3
        """
        tree = self._view().nodes
        return int(np.count_nonzero((tree["left"] < 0) & (tree["rows"] > 0)))

    def get_depth(self) -> int:
        """Measure the tree's depth.

        Returns
        -------
        int
            The most splits above a leaf. A multiway split counts as one.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
        >>> tree.get_depth()
        2
        """
        view = self._view()
        left, above = view.nodes["left"], heads(view.nodes, view.details.joined)
        nodes, depths = np.zeros(1, np.int64), np.zeros(len(left), np.int64)
        while len(children := left[nodes][left[nodes] >= 0]):
            nodes = np.append(children, children + 1)
            depths[nodes] = depths[above[nodes]] + 1
        return int(depths.max())

    def to_text(self, max_depth: int | None = None) -> str:
        """Write the tree as indented text.

        Parameters
        ----------
        max_depth : int, optional
            Show only so many splits from the root. By default, all.

        Returns
        -------
        str
            A line for each node, with its condition and its number of training rows.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
        >>> print(tree.to_text())
        x[0] <= 2.5: a (2 rows)
        x[0] > 2.5 (2 rows)
        |   x[0] <= 3.5: b (1 row)
        |   x[0] > 3.5: c (1 row)
        """
        return reading.as_text(self._view(), _checked_depth(max_depth))

    def to_rules(self, max_depth: int | None = None) -> str:
        """Write the tree as if-then rules.

        Parameters
        ----------
        max_depth : int, optional
            Show only so many splits from the root. By default, all.

        Returns
        -------
        str
            A line for each leaf, with at most one condition on each column.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> tree = gg.classic.CARTClassifier().fit([[1], [2], [3], [4]], ["a", "a", "b", "c"])
        >>> print(tree.to_rules())
        if x[0] <= 2.5 then a (2 rows)
        if 2.5 < x[0] <= 3.5 then b (1 row)
        if x[0] > 3.5 then c (1 row)
        """
        return reading.as_rules(self._view(), _checked_depth(max_depth))


def _checked_depth(max_depth: Any) -> int | None:
    return None if max_depth is None else SPECS["max_depth"].check("max_depth", max_depth)
