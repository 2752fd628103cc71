"""The methods of a `Model` that take rows with their labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from gbdt_gpu.api.dataset import Dataset, training_data_of
from gbdt_gpu.data.raw_data import RawData, require_raw
from gbdt_gpu.data.table.inputs import as_input
from gbdt_gpu.data.targets.identifiers import class_numbers
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.inference import intervals, prediction
from gbdt_gpu.params import parse_params
from gbdt_gpu.training.conformal import calibrated
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.gpu_failures import handles_gpu_failures
from gbdt_gpu.training.refitting import check_request, refit


def read_labelled(
    model: Ensemble, X: Any, y: Any, weight: Any, base_margin: Any, purpose: str
) -> RawData:
    """From a table and its labels, or from a `Dataset`."""
    if isinstance(X, Dataset):
        if any(argument is not None for argument in (y, weight, base_margin)):
            raise TypeError("X is a Dataset, which has its own y, weight and base_margin")
        return require_raw(training_data_of(X), purpose)
    if y is None:
        raise TypeError(f"{purpose} needs the labels y, unless X is a Dataset")
    features = as_input(X, model.feature_names)
    labels = class_numbers(y, model.classes) if model.classes else y
    data = RawData.read(features, labels, weight, base_margin=base_margin)
    return replace(data, classes=model.classes)


class UsingLabels:
    def __init__(self, ensemble: Ensemble) -> None:
        self.ensemble = ensemble

    @handles_gpu_failures
    def evaluate(
        self,
        data: Dataset,
        metrics: Any = None,
        *,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> dict[str, float]:
        """Score the model on labelled rows.

        Parameters
        ----------
        data : Dataset
            The rows, with their labels and any weights, offsets, queries or events.
        metrics : str, callable or list of them, optional
            Names such as "rmse", "auc" or "ndcg@10", or functions, as for `eval_metric`. By
            default, the objective's own metric.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        dict of str to float
            Each metric's value, by its name.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> data = gg.Dataset([[1], [2], [3], [4]], [0, 0, 10, 10])
        >>> model = gg.train({"n_estimators": 50}, data)
        >>> test = gg.Dataset([[1], [4]], [1, 13])
        >>> round(model.evaluate(test, ["mae", "rmse"])["mae"], 1)
        2.0
        """
        rows = require_raw(training_data_of(data), "scoring a model")
        params = parse_params({"eval_metric": metrics, "device": device, "n_jobs": n_jobs})
        backend = choose_backend(params, home=rows.gpu)
        return prediction.evaluate(self.ensemble, backend, rows, params.eval_metric)

    @handles_gpu_failures
    def calibrate(
        self,
        X: Any,
        y: Any = None,
        weight: Any = None,
        *,
        base_margin: Any = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Calibrate `predict_interval` on rows that the model was not trained on.

        This takes the place of any earlier calibration. Predictions and the fingerprint stay as
        they are. The model keeps a summary of its errors, and none of the rows.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dataset
            Rows like those that the model will be used on. Of over 100,000, a sample is taken.
        y : array-like of shape (n_rows,), optional
            Their labels, unless X is a `Dataset`.
        weight, base_margin : optional
            Their weights and offsets, as in `Dataset`.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        Model
            This model.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> from sklearn.datasets import make_friedman1
        >>> X, y = make_friedman1(400, noise=1, random_state=0)
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X[:300], y[:300]))
        >>> model.calibrate(X[300:], y[300:]).predict_interval(X[:5]).shape
        (5, 2)
        """
        intervals.require_one_quantity(self.ensemble)
        data = read_labelled(self.ensemble, X, y, weight, base_margin, "calibrating")
        placement = parse_params({"device": device, "n_jobs": n_jobs})
        backend = choose_backend(placement, home=data.gpu)
        self.ensemble = calibrated(backend, self.ensemble, data, placement)
        return self

    @handles_gpu_failures
    def refit(
        self,
        X: Any,
        y: Any = None,
        decay_rate: float = 0.9,
        *,
        weight: Any = None,
        base_margin: Any = None,
        params: Mapping[str, Any] | None = None,
        device: str | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Make a model with the same splits, whose leaves are fitted to new rows.

        Parameters
        ----------
        X : array, sparse matrix, frame or Dataset
            The new rows. Queries and events need a `Dataset`.
        y : array-like, optional
            Their labels, unless X is a `Dataset`. Classes are given as `classes` has them.
        decay_rate : float, default=0.9
            The share of its old value that each leaf keeps, as in LightGBM. 0 keeps nothing.
        weight, base_margin : optional
            The rows' weights and offsets, as in `Dataset`.
        params : dict, optional
            Other values for the parameters that decide leaves' values, such as `learning_rate` and
            `reg_lambda`. A custom `objective` must be given again.
        device, n_jobs : optional
            Where to compute, and with how many threads, as in `predict`.

        Returns
        -------
        Model
            The new model. It has no learning curves, and no intervals until it is calibrated.

        Examples
        --------
        >>> import gbdt_gpu as gg
        >>> X = [[1], [2], [3], [4]]
        >>> model = gg.train({"n_estimators": 50}, gg.Dataset(X, [0, 0, 10, 10]))
        >>> model.refit(X, [5, 5, 30, 30], decay_rate=0).predict([[1], [4]]).round().tolist()
        [5.0, 30.0]
        """
        check_request(self.ensemble, decay_rate, params or {})
        data = read_labelled(self.ensemble, X, y, weight, base_margin, "refitting")
        backend = choose_backend(parse_params({"device": device, "n_jobs": n_jobs}), home=data.gpu)
        return type(self)(refit(backend, self.ensemble, data, decay_rate, params or {}))
