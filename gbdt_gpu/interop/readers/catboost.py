"""Read a model that CatBoost trained."""

from collections.abc import Iterable
from typing import Any

from gbdt_gpu.api.model import Model
from gbdt_gpu.interop.readers import sources
from gbdt_gpu.interop.readers.columns import Categories


def from_catboost(
    source: Any, *, feature_names: Iterable[Any] | None = None, categories: Categories | None = None
) -> Model:
    """Read a model that CatBoost trained, to score, explain or train on from.

    Its features must be numeric or one-hot. CatBoost itself need not be installed.

    Parameters
    ----------
    source : path or fitted CatBoost model
        A file must be the JSON that CatBoost's `save_model(path, format="json")` writes.
    feature_names : list of str, optional
        The columns' names, in place of those in the file.
    categories : dict, optional
        By a one-hot column's name or position, its values in training, in any order. CatBoost
        stores only their hashes, unless `save_model` was given the training data as `pool`.
        Predictions do not need the values, but plots and exports do.

    Returns
    -------
    Model
        A model with CatBoost's raw scores. For a classifier, it predicts probabilities.

    Raises
    ------
    ValueError
        If the file is damaged, or uses something that has no equal here, such as CTR features.

    Examples
    --------
    >>> import catboost
    >>> import gbdt_gpu as gg
    >>> X, y = [[0.0], [1.0]] * 20, [0, 1] * 20
    >>> theirs = catboost.CatBoostClassifier(10, verbose=0, allow_writing_files=False).fit(X, y)
    >>> model = gg.interop.from_catboost(theirs)
    >>> model.predict([[0.0], [1.0]]).round().tolist()
    [0.0, 1.0]
    """
    from gbdt_gpu.interop.readers.catboost_file import read_model  # only reading needs msgspec

    with sources.importing(source) as notes:
        return read_model(sources.catboost_content(source), feature_names, categories, notes)
