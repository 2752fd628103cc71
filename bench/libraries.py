"""The libraries behind one face, with parameters that mean the same in each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

OURS = "gbdt_gpu"
RATE = 0.1
# Leaf-wise trees take LightGBM's default limits, and depth-wise ones XGBoost's.
_LEAFWISE_ROWS, _LEAFWISE_HESSIAN = 20, 1e-3

# Ours and XGBoost's also take `shap=True`, and then give SHAP values.
Predictor = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Settings:
    rounds: int = 100
    leaves: int = 0  # 0 for trees that grow to `depth`
    classes: int = 2
    device: str = "cpu"
    threads: int = 2
    depth: int = 8
    # Only ours and CatBoost's trees can be.
    symmetric: bool = False

    @property
    def growth(self) -> str:
        if self.leaves:
            return f"{self.leaves} leaves"
        return f"{'symmetric, ' * self.symmetric}depth {self.depth}"

    @property
    def least_hessian(self) -> float:
        return _LEAFWISE_HESSIAN if self.leaves else 1.0

    @property
    def least_rows(self) -> int:
        return _LEAFWISE_ROWS if self.leaves else 1


def xgboost_params(settings: Settings) -> dict[str, Any]:
    params = {"eta": RATE, "max_bin": 256, "device": settings.device, "nthread": settings.threads}
    params |= {
        "max_depth": settings.depth,
        "lambda": 1.0,
        "min_child_weight": settings.least_hessian,
    }
    if settings.leaves:
        params |= {"grow_policy": "lossguide", "max_leaves": settings.leaves, "max_depth": 0}
    if settings.classes > 2:
        return params | {"objective": "multi:softprob", "num_class": settings.classes}
    return params | {"objective": "binary:logistic"}


def our_params(settings: Settings) -> dict[str, Any]:
    ours = {"n_estimators": settings.rounds, "min_child_samples": settings.least_rows}
    policy = {"grow_policy": "symmetric"} if settings.symmetric else {}
    return xgboost_params(settings) | ours | policy


def _ours(X: Any, y: np.ndarray, settings: Settings) -> Predictor:
    import gbdt_gpu as gg

    model = gg.train(our_params(settings), gg.Dataset(X, y))

    def predict(rows: Any, shap: bool = False) -> np.ndarray:
        method: Predictor = model.contributions if shap else model.predict
        return method(rows, device=settings.device, n_jobs=settings.threads)

    return predict


def _unchanged(value: Any) -> Any:
    return value


def _xgboost(X: Any, y: np.ndarray, settings: Settings) -> Predictor:
    import xgboost

    # Given host arrays, it would bin on the CPU, and predict by a slower way.
    there = back = _unchanged
    if settings.device != "cpu":
        import cupy

        there, back = cupy.asarray, cupy.asnumpy
    data = xgboost.QuantileDMatrix(there(X), y, nthread=settings.threads, enable_categorical=True)
    booster = xgboost.train(xgboost_params(settings), data, settings.rounds)
    # Where it cannot use a GPU, XGBoost only warns, and takes the CPU.
    if f'"device":"{settings.device}' not in booster.save_config():
        raise RuntimeError(f"XGBoost did not train on {settings.device}")

    def predict(rows: Any, shap: bool = False) -> Any:
        if shap:
            return booster.predict(xgboost.DMatrix(there(rows)), pred_contribs=True)
        return back(booster.inplace_predict(there(rows)))

    return predict


def _hessboost(X: Any, y: np.ndarray, settings: Settings, quantised: bool = False) -> Predictor:
    import hessboost

    params = xgboost_params(settings) | ({"use_quantized_grad": True} if quantised else {})
    booster = hessboost.train(params, hessboost.DMatrix(X, y), settings.rounds)
    return lambda rows: booster.predict(rows)


def _lightgbm(X: Any, y: np.ndarray, settings: Settings) -> Predictor:
    import lightgbm

    params: dict[str, Any] = {"objective": "binary", "max_bin": 255, "verbose": -1}
    params |= {"num_leaves": settings.leaves or 2**settings.depth}
    params |= {"max_depth": -1 if settings.leaves else settings.depth}
    params |= {"num_threads": settings.threads, "device_type": settings.device}
    # Its softmax hessian is K / (K - 1) * p * (1 - p), where the others' is 2 * p * (1 - p).
    ratio = 2 * (settings.classes - 1) / settings.classes
    params |= {"learning_rate": RATE / ratio, "lambda_l2": 1 / ratio}
    params |= {"min_data": settings.least_rows, "min_sum_hessian": settings.least_hessian / ratio}
    if settings.classes > 2:
        params |= {"objective": "multiclass", "num_class": settings.classes}
    booster = lightgbm.train(params, lightgbm.Dataset(X, y), settings.rounds)
    return lambda rows: np.asarray(booster.predict(rows, num_threads=settings.threads))


def _catboost(X: Any, y: np.ndarray, settings: Settings) -> Predictor:
    import catboost

    params: dict[str, Any] = {"grow_policy": "Depthwise", "depth": settings.depth}
    if settings.symmetric:
        params["grow_policy"] = "SymmetricTree"
    if settings.leaves:
        params = {"grow_policy": "Lossguide", "max_leaves": settings.leaves, "depth": 16}
    params |= {"iterations": settings.rounds, "learning_rate": RATE, "l2_leaf_reg": 1}
    params |= {"border_count": 254, "min_data_in_leaf": settings.least_rows}
    params |= {"bootstrap_type": "No", "random_strength": 0, "leaf_estimation_iterations": 1}
    params |= {"score_function": "L2", "thread_count": settings.threads, "verbose": 0}
    params |= {"task_type": "CPU" if settings.device == "cpu" else "GPU"}
    text = list(X.select_dtypes("category")) if hasattr(X, "select_dtypes") else None
    model = catboost.CatBoostClassifier(**params, allow_writing_files=False, cat_features=text)
    model.fit(X, y)
    return lambda rows: model.predict_proba(rows, thread_count=settings.threads)


FITS: dict[str, Callable[[Any, np.ndarray, Settings], Predictor]] = {
    OURS: _ours,
    "XGBoost": _xgboost,
    "LightGBM": _lightgbm,
    "CatBoost": _catboost,
    "hessboost": _hessboost,
    "hessboost-quantised": partial(_hessboost, quantised=True),
}
PEERS = tuple(FITS)[1:]
