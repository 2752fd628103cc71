"""A seeded task for each objective, and each objective's loss written apart from the product."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats

import gbdt_gpu as gg
from tests import tables

DISTRIBUTIONS = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}


def _random(signal):
    return np.random.default_rng(len(signal))


def _counts(signal):
    return {"y": _random(signal).poisson(np.exp(signal / 3)) * 1.0}


def _grades(signal):
    queries = _random(signal).integers(0, 1 + len(signal) // 25, len(signal)) * 7
    return {"y": np.digitize(signal, [0, 1, 2]) * 1.0, "qid": queries}


def _times(signal):
    """With ties."""
    return {
        "y": np.ceil(np.exp(signal / 2) * 8),
        "event": _random(signal).random(len(signal)) < 0.7,
    }


def _intervals(signal):
    """Exact, within bounds, censored on the right, and censored on the left, in turn."""
    bounds = np.exp(signal / 2)[:, None].repeat(2, axis=1)
    bounds[1::4, 1] *= 1.5
    bounds[2::4, 1], bounds[3::4, 0] = np.inf, 0
    return {"y": bounds}


def _pinball(levels):
    return lambda s, y: np.maximum(levels * (y - s), (np.array(levels) - 1) * (y - s))


def _logistic(positive=1):
    return lambda s, y: positive * y * np.logaddexp(0, -s) + (1 - y) * np.logaddexp(0, s)


def _softmax(s, y):
    return special.logsumexp(s, axis=1, keepdims=True) - np.take_along_axis(s, y.astype(int), 1)


def aft_loss(name, scale):
    def loss(s, y):
        with np.errstate(divide="ignore"):
            low, high = ((np.log(y) - s) / scale).T
        law, exact, losses = DISTRIBUTIONS[name], low == high, np.empty(len(y))
        losses[exact] = np.log(scale * y[exact, 0]) - law.logpdf(low[exact])
        low, high = low[~exact], high[~exact]
        masses = np.where(low > 0, law.sf(low) - law.sf(high), law.cdf(high) - law.cdf(low))
        losses[~exact] = -np.log(masses)
        return losses[:, None]

    return loss


@dataclass(frozen=True)
class Task:
    params: dict
    # From a signal to `Dataset`'s arguments.
    targets: object = lambda signal: {"y": signal}
    # Terms by row, from scores and labels that both have columns. None if it is not pointwise.
    loss: object = None
    n_outputs: int = field(default=1, kw_only=True)

    def arrays(self, n_rows, weighted=False, offsets=False, seed=0):
        X = tables.features(n_rows, 4, seed)
        arguments = {"X": X, **self.targets(tables.labels(X, seed=seed))}
        if weighted:
            arguments["weight"] = tables.weights(n_rows, seed)
        if offsets:
            arguments["base_margin"] = np.random.default_rng(seed).normal(
                size=(n_rows, self.n_outputs)
            )
        return arguments

    def data(self, *arguments, **named):
        return gg.Dataset(**self.arrays(*arguments, **named))

    def total(self, scores, arguments):
        """The weighted loss of some `arrays`."""
        count = len(arguments["y"])
        terms = self.loss(scores.reshape(count, -1), arguments["y"].reshape(count, -1))
        return float(terms.sum(axis=1) @ arguments.get("weight", np.ones(count)))


def _two(signal):
    return np.stack([signal, np.abs(signal) * 30], axis=1)


_LEVELS = [0.1, 0.5, 0.8]
TASKS = {
    "squared_error": Task({}, loss=lambda s, y: (s - y) ** 2 / 2),
    "two targets": Task({}, lambda s: {"y": _two(s)}, lambda s, y: (s - y) ** 2 / 2, n_outputs=2),
    "l1": Task({"objective": "l1"}, loss=lambda s, y: np.abs(s - y)),
    "l1, two targets": Task(
        {"objective": "l1"}, lambda s: {"y": _two(s)}, lambda s, y: np.abs(s - y), n_outputs=2
    ),
    "huber": Task(
        {"objective": "huber", "huber_delta": 0.8}, loss=lambda s, y: special.huber(0.8, s - y)
    ),
    "quantile": Task({"objective": "quantile", "quantile_alpha": 0.8}, loss=_pinball([0.8])),
    "quantiles": Task(
        {"objective": "quantile", "quantile_alpha": _LEVELS}, loss=_pinball(_LEVELS), n_outputs=3
    ),
    "poisson": Task({"objective": "poisson"}, _counts, lambda s, y: np.exp(s) - y * s),
    "gamma": Task(
        {"objective": "gamma"}, lambda s: {"y": np.exp(s / 2)}, lambda s, y: s + y * np.exp(-s)
    ),
    "tweedie": Task(
        {"objective": "tweedie", "tweedie_variance_power": 1.3},
        _counts,
        lambda s, y: y * np.exp(-0.3 * s) / 0.3 + np.exp(0.7 * s) / 0.7,
    ),
    "logistic": Task({"objective": "logistic"}, lambda s: {"y": (s > 0.3) * 1.0}, _logistic()),
    "soft labels, scaled": Task(
        {"objective": "logistic", "scale_pos_weight": 3},
        lambda s: {"y": special.expit(s)},
        _logistic(3),
    ),
    "two labels": Task(
        {"objective": "logistic"},
        lambda s: {"y": (_two(s) > [0, 40]) * 1.0},
        _logistic(),
        n_outputs=2,
    ),
    "softmax": Task(
        {"objective": "softmax"},
        lambda s: {"y": np.digitize(s, [-0.5, 0.8])},
        _softmax,
        n_outputs=3,
    ),
    **{
        f"aft, {name}": Task(
            {"objective": "aft", "aft_loss_distribution": name, "aft_loss_distribution_scale": 1.2},
            _intervals,
            aft_loss(name, 1.2),
        )
        for name in DISTRIBUTIONS
    },
    "cox": Task({"objective": "cox"}, _times),
    "lambdarank": Task({"objective": "lambdarank", "lambdarank_truncation_level": 10}, _grades),
    "pairwise": Task({"objective": "pairwise"}, _grades),
}
POINTWISE = [name for name, task in TASKS.items() if task.loss]


def with_words(task, n_rows=400, **others):
    """With a text column of many levels."""
    arguments = task.arrays(n_rows, **others)
    words = [f"w{number}" for number in np.round(np.nan_to_num(arguments["X"][:, 0]) * 30)]
    assert len(set(words)) > 64
    return gg.Dataset(
        **arguments | {"X": pd.DataFrame(arguments["X"], columns=[*"abcd"]).assign(e=words)}
    )


SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.7, "random_state": 5}
WAYS = {
    "sampled": SAMPLED,
    "goss": {"sampling": "goss", "num_leaves": 5},
    "dart": {"booster": "dart", "rate_drop": 0.5, "skip_drop": 0, **SAMPLED},
    "rf": {"booster": "rf", **SAMPLED},
    "friedman": {"algorithm": "friedman", **SAMPLED},
}


def fit(place, task, data, valid=None, **params):
    others = "callbacks", "init_model", "checkpoint", "checkpoint_every"
    named = {name: params.pop(name, None) for name in others}
    params = {**task.params, "n_estimators": 3, "max_depth": 3, **params, **place.params}
    return gg.train(params, data, valid, **named)
