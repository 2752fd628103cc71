"""Each objective's loss and fit time beside its peers': `python -m bench.objectives FOLDER`.

FOLDER is as for bench.quality. A case runs if its table is there. Losses are computed here, by
scikit-learn and SciPy, from each library's predictions.
"""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats
from sklearn import metrics

import gbdt_gpu as gg
from bench.quality import DEPTHWISE, LEAFWISE, ROUNDS

FOLDS, THREADS = 5, 2
# With fewer rows or queries than this, one shuffle's ratio of losses is off by some percent.
_FEW_UNITS, _SHUFFLES = 1000, 10
_NO_FEATURES = ["target", "split", "qid", "event", "expo"]


@dataclass(frozen=True)
class Part:
    X: pd.DataFrame
    y: np.ndarray
    offset: np.ndarray | None
    qid: np.ndarray | None
    event: np.ndarray | None


@dataclass(frozen=True)
class Case:
    title: str
    table: str
    loss: Callable[[Part, np.ndarray], float]
    ours: dict[str, Any]
    # Each peer's parameters for the same objective.
    peers: dict[str, dict[str, Any]]
    # Several columns of labels, from the table; and the features that this takes away.
    labels: Callable[[pd.DataFrame], np.ndarray] | None = None
    used: list[str] = field(default_factory=list)


def _pinball(quantiles: list[float], part: Part, predictions: np.ndarray) -> float:
    columns = zip(quantiles, predictions.reshape(len(predictions), -1).T, strict=True)
    return float(
        np.mean([metrics.mean_pinball_loss(part.y, predicted, alpha=a) for a, predicted in columns])
    )


def _deviance(power: float, part: Part, predictions: np.ndarray) -> float:
    return float(metrics.mean_tweedie_deviance(part.y, predictions, power=power))


def _log_loss(positive: float, part: Part, predictions: np.ndarray) -> float:
    y, predictions = part.y.ravel(), predictions.ravel().astype(float)
    return float(metrics.log_loss(y, predictions, sample_weight=1 + (positive - 1) * y))


def _lost_ndcg(part: Part, predictions: np.ndarray) -> float:
    queries = [part.qid == query for query in np.unique(np.asarray(part.qid))]
    rated = [in_query for in_query in queries if in_query.sum() > 1 and part.y[in_query].any()]
    return 1 - float(
        np.mean([metrics.ndcg_score([2 ** part.y[q] - 1], [predictions[q]], k=10) for q in rated])
    )


def _aft(part: Part, predictions: np.ndarray) -> float:
    """By log time, so that the unit of time adds no constant."""
    z = np.log(part.y / predictions)
    return -float(np.where(part.event == 1, stats.norm.logpdf(z), stats.norm.logsf(z)).mean())


def _cox(part: Part, predictions: np.ndarray) -> float:
    seen = part.event == 1
    at_risk = (part.y >= part.y[seen, None]) @ predictions.astype(float)
    return float(np.log(at_risk / predictions[seen]).mean())


def _logistic(scores: np.ndarray, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    shares = special.expit(scores)
    labels = labels.get_label() if hasattr(labels, "get_label") else labels
    return shares - labels, shares * (1 - shares)


def _alike(
    title: str, table: str, loss: Any, xgboost: str, lightgbm: str | None, **settings: Any
) -> Case:
    """Ours takes XGBoost's spellings."""
    peer_params = {"objective": xgboost, **settings}
    renamed = {"alpha" if name == "quantile_alpha" else name: v for name, v in settings.items()}
    second = {"LightGBM": {"objective": lightgbm, **renamed}} if lightgbm else {}
    return Case(title, table, loss, peer_params, {"XGBoost": peer_params, **second})


_QUANTILES = [0.1, 0.5, 0.9]
_MEDIAN, _UPPER = partial(_pinball, [0.5]), partial(_pinball, [0.9])
_L1, _QUANTILE = ("reg:absoluteerror", "l1"), ("reg:quantileerror", "quantile")
CASES = [
    _alike("l1", "diamonds", _MEDIAN, *_L1),
    _alike("l1", "protein", _MEDIAN, *_L1),
    Case(
        "huber, delta 2",
        "protein",
        lambda part, predictions: float(special.huber(2, part.y - predictions).mean()),
        {"objective": "huber", "huber_delta": 2},
        {"LightGBM": {"objective": "huber", "alpha": 2}},
    ),
    _alike("quantile 0.9", "diamonds", _UPPER, *_QUANTILE, quantile_alpha=0.9),
    _alike("quantile 0.9", "california", _UPPER, *_QUANTILE, quantile_alpha=0.9),
    _alike(
        "3 quantiles",
        "diamonds",
        partial(_pinball, _QUANTILES),
        _QUANTILE[0],
        None,
        quantile_alpha=_QUANTILES,
    ),
    _alike(
        "poisson, exposure", "belgian_claims", partial(_deviance, 1), "count:poisson", "poisson"
    ),
    _alike(
        "tweedie, exposure", "belgian_claims", partial(_deviance, 1.5), "reg:tweedie", "tweedie"
    ),
    _alike("gamma", "diamonds", partial(_deviance, 2), "reg:gamma", "gamma"),
    _alike(
        "scale_pos_weight 3",
        "adult",
        partial(_log_loss, 3),
        "binary:logistic",
        "binary",
        scale_pos_weight=3,
    ),
    Case(
        "2 targets",
        "california",
        lambda part, predictions: float(np.mean((part.y - predictions) ** 2)),
        {},
        {"XGBoost": {}},
        lambda table: np.log(table[["target", "median_income"]].to_numpy()),
        ["median_income"],
    ),
    Case(
        "7 labels",
        "covtype",
        partial(_log_loss, 1),
        {"objective": "logistic"},
        {"XGBoost": {"objective": "binary:logistic"}},
        lambda table: (table[["target"]].to_numpy() == np.arange(7)) * 1.0,
    ),
    _alike("lambdarank", "ranking", _lost_ndcg, "rank:ndcg", "lambdarank"),
    _alike("pairwise", "ranking", _lost_ndcg, "rank:pairwise", None),
    _alike("aft", "flchain", _aft, "survival:aft", None),
    _alike("cox", "flchain", _cox, "survival:cox", None),
    Case(
        "own function",
        "adult",
        lambda part, predictions: _log_loss(1, part, special.expit(predictions)),
        {"objective": _logistic},
        {
            "XGBoost": {"objective": _logistic, "base_score": 0},
            "LightGBM": {"objective": _logistic},
        },
    ),
    Case(
        "friedman, l1 by leaf",
        "protein",
        _MEDIAN,
        {"objective": "l1", "algorithm": "friedman", "line_search": "leaf"},
        {"scikit-learn": {"loss": "absolute_error"}},
    ),
]

Predictor = Callable[[Part], np.ndarray]


def _ours(params: dict[str, Any], part: Part) -> Predictor:
    data = gg.Dataset(part.X, part.y, base_margin=part.offset, qid=part.qid, event=part.event)
    placement = {"device": "cpu", "n_jobs": THREADS, "verbose": 0}
    model = gg.train({**params, **placement, "n_estimators": ROUNDS}, data)
    return lambda new: model.predict(new.X, base_margin=new.offset, device="cpu")


def _log_rate(part: Part) -> float:
    """The peers start at the offset alone, so a user adds the overall rate to it."""
    return 0.0 if part.offset is None else float(np.log(part.y.sum() / np.exp(part.offset).sum()))


def _xgboost(params: dict[str, Any], part: Part) -> Predictor:
    import xgboost

    def extras(rows: Part) -> dict[str, Any]:
        margin = None if rows.offset is None else rows.offset + _log_rate(part)
        return {"base_margin": margin, "enable_categorical": True, "nthread": THREADS}

    params, labels = {**params, "nthread": THREADS}, {"label": part.y, "qid": part.qid}
    if params.get("objective") == "survival:cox":
        labels = {"label": np.where(part.event == 1, part.y, -part.y)}
    elif part.event is not None:
        upper = np.where(part.event == 1, part.y, np.inf)
        labels = {"label_lower_bound": part.y, "label_upper_bound": upper}
    function = params.pop("objective") if callable(params.get("objective")) else None
    data = xgboost.QuantileDMatrix(part.X, **labels, **extras(part))
    model = xgboost.train(params, data, ROUNDS, obj=function)
    return lambda new: model.predict(xgboost.DMatrix(new.X, **extras(new)))


def _lightgbm(params: dict[str, Any], part: Part) -> Predictor:
    import lightgbm

    sizes = None if part.qid is None else np.unique(part.qid, return_counts=True)[1]
    start = None if part.offset is None else part.offset + _log_rate(part)
    data = lightgbm.Dataset(part.X, part.y, group=sizes, init_score=start)
    model = lightgbm.train({**params, "verbose": -1, "num_threads": THREADS}, data, ROUNDS)
    return lambda new: (
        model.predict(new.X) * (1 if new.offset is None else np.exp(new.offset + _log_rate(part)))
    )


def _scikit_learn(params: dict[str, Any], part: Part) -> Predictor:
    from sklearn.ensemble import GradientBoostingRegressor

    model = GradientBoostingRegressor(n_estimators=ROUNDS, **params).fit(part.X, part.y)
    return lambda new: model.predict(new.X)


# Each peer, and the way of growing that both it and ours then take.
PEERS: dict[str, tuple[Any, dict[str, Any]]] = {
    "XGBoost": (_xgboost, DEPTHWISE),
    "LightGBM": (_lightgbm, LEAFWISE),
    "scikit-learn": (_scikit_learn, {"max_depth": 3, "learning_rate": 0.1}),
}


def folds_of(case: Case, table: pd.DataFrame) -> list[tuple[Part, Part]]:
    table = table.sort_values("qid", kind="stable") if "qid" in table else table
    X = table.drop(columns=[*_NO_FEATURES, *case.used], errors="ignore")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]).columns, "category"))
    y = case.labels(table) if case.labels else table["target"].to_numpy(float)
    exposure, qid, event = (
        table[n].to_numpy() if n in table else None for n in ("expo", "qid", "event")
    )
    others = None if exposure is None else np.log(exposure), qid, event
    units = np.arange(len(y)) if qid is None else np.unique(qid, return_inverse=True)[1]
    count = units.max() + 1

    def part(rows: np.ndarray) -> Part:
        return Part(
            X[rows], y[rows], *(None if values is None else values[rows] for values in others)
        )

    seeds = range(_SHUFFLES if count < _FEW_UNITS else 1)
    deals = [(np.random.default_rng(seed).permutation(count) % FOLDS)[units] for seed in seeds]
    return [(part(fold != k), part(fold == k)) for fold in deals for k in range(FOLDS)]


def compare(case: Case, peer: str, folds: list[tuple[Part, Part]]) -> list[str]:
    fit, growth = PEERS[peer]
    fits = partial(_ours, growth | case.ours), partial(fit, growth | case.peers[peer])
    fits[0](folds[0][1])  # compile
    figures = np.empty((len(folds), 2, 2))
    for of_fold, (known, new) in zip(figures, folds, strict=True):
        for library, fit_library in enumerate(fits):
            time.sleep(0.05)  # the peers' threads spin for a while after a fit
            start = time.perf_counter()
            predict = fit_library(known)
            of_fold[library] = time.perf_counter() - start, case.loss(new, predict(new))
    seconds, losses = np.median(figures[..., 0], axis=0), figures[..., 1].mean(axis=0)
    speed = np.median(figures[:, 1, 0] / figures[:, 0, 0])
    return [
        f"{losses[0] / losses[1]:.3f} ({losses[1]:.4g})",
        f"{speed:.2f}\N{MULTIPLICATION SIGN} ({seconds[1]:.2f} s)",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", help="words of which a title must have one")
    options = parser.parse_args()
    print("| Objective | Table | Peer | Loss ÷ the peer's | Speed |\n|---|---|---|---|---|")
    for case in CASES:
        path = options.folder / f"{case.table}.parquet"
        if path.exists() and any(word in case.title for word in options.only or [""]):
            folds = folds_of(case, pd.read_parquet(path))
            for peer in case.peers:
                cells = case.title, case.table, peer, *compare(case, peer, folds)
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
