"""Read a model that XGBoost trained."""

import numbers
from collections.abc import Iterable
from typing import Any

from gbdt_gpu.api.model import Model
from gbdt_gpu.interop.readers import sources
from gbdt_gpu.interop.readers.columns import Categories


def from_xgboost(
    source: Any,
    *,
    missing: float | None = None,
    best_iteration: bool | None = None,
    feature_names: Iterable[Any] | None = None,
    categories: Categories | None = None,
) -> Model:
    """Read a model that XGBoost trained, to score, explain or train on from.

    The model reads its input as XGBoost does: a value that a sparse matrix lacks is missing, and
    `base_margin` takes the place of the base score. XGBoost itself need not be installed.

    Parameters
    ----------
    source : path, xgboost.Booster or fitted XGBoost estimator
        A file must be the JSON or UBJSON that XGBoost's `save_model` writes.
    missing : float, optional
        The number that stood for a missing value in training, which XGBoost's files do not keep.
        With `np.nan`, only NaN is missing, and a value that a sparse matrix lacks is zero.
    best_iteration : bool, optional
        Whether to cut the model where early stopping chose. By default an estimator's model is cut
        and a booster's is not, as in their own `predict`.
    feature_names : list of str, optional
        The columns' names, in place of those in the file.
    categories : dict, optional
        By a column's name or position, its categories in the order of their codes. XGBoost stores
        them only from version 3.1 on.

    Returns
    -------
    Model
        A model that predicts what XGBoost does, but for XGBoost's rounding to float32.

    Raises
    ------
    ValueError
        If the file is damaged, or uses something that has no equal here, such as a linear booster.

    Examples
    --------
    >>> import xgboost
    >>> import gbdt_gpu as gg
    >>> X, y = [[0.0], [1.0]] * 20, [0, 1] * 20
    >>> theirs = xgboost.XGBClassifier(n_estimators=10).fit(X, y)
    >>> model = gg.interop.from_xgboost(theirs)
    >>> model.predict([[0.0], [1.0]]).round().tolist()
    [0.0, 1.0]
    """
    from gbdt_gpu.interop.readers.xgboost_file import XGBoostFile  # only reading needs msgspec

    if missing is not None and not isinstance(missing, numbers.Real):
        raise TypeError(f"missing must be a number, got {missing!r}")
    if best_iteration is not None and not isinstance(best_iteration, bool):
        raise TypeError(f"best_iteration must be True or False, got {best_iteration!r}")
    with sources.importing(source) as notes:
        file = XGBoostFile(sources.xgboost_content(source), source, notes)
        return file.to_model(missing, best_iteration, feature_names, categories)
