"""A model's intervals, from its trials' errors on their held-out rows.

The final fit has those rows too, and a lower learning rate. So its errors are a little smaller than
a trial's, and two corrections stand for that.

They do not hold where many rows share a label, such as 0 or a cap, and a fit nearly hits it. The
error there is only that fit's own jitter around the label. The final fit's may be several times as
large, and since it is alike on many rows, intervals that are a little too narrow miss them all.
"""

from collections.abc import Sequence

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets.exact_sums import exact_mean, whole_weights
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.ensemble.trees import Ensemble, Intervals
from gbdt_gpu.params import Params
from gbdt_gpu.training.conformal import from_errors, predictions_for
from gbdt_gpu.training.judges import Judges

# More rows take about this much off the share of an error that is due to overfitting.
_GAIN_BY_MORE_ROWS = 0.08
# No interval is narrower than this share of a usual one. Where most labels are alike, trials may
# hit them exactly, and the final fit only nearly.
_LEAST_SHARE = 0.02
_SCORED_TRAINING_ROWS = 4_000
# The share of the rows that makes a label common, and that which common labels must have in all.
_COMMON_LABEL, _ROWS_WITH_COMMON_LABELS = 0.1, 0.25
# A near hit errs by at most this share of the mean error. Of normal errors, a quarter do.
_NEAR_HIT = 0.4


def _mean_error(predictions: np.ndarray, data: RawData) -> float:
    return exact_mean(np.abs(predictions - data.targets.labels[0]))


def _best_mean(by_trial: Sequence[np.ndarray], held_out: RawData) -> np.ndarray:
    """Of the best trial and those that improve on it. Averaging does what a lower rate does."""
    best, *others = sorted(by_trial, key=lambda predictions: _mean_error(predictions, held_out))
    count = 1
    for predictions in others:
        mean = best + (predictions - best) / (count + 1)
        if _mean_error(mean, held_out) < _mean_error(best, held_out):
            best, count = mean, count + 1
    return best


def _jitter(predictions: np.ndarray, targets: Targets) -> float | None:
    """The upper quartile of the errors on common labels; or None, unless most are near hits."""
    labels, weights = targets.labels[0], whole_weights(targets.weights_or_ones)
    codes = np.unique(labels, return_inverse=True)[1]
    is_common = np.bincount(codes, weights)[codes] >= _COMMON_LABEL * weights.sum()
    if weights[is_common].sum() < _ROWS_WITH_COMMON_LABELS * weights.sum():
        return None
    errors = np.abs(labels - predictions)
    median, upper_quartile = np.quantile(
        errors[is_common], [0.5, 0.75], method="inverted_cdf", weights=weights[is_common]
    )
    near_hit = _NEAR_HIT * targets.mean(errors)
    return min(float(upper_quartile), near_hit) if median < near_hit else None


def _overfitted_share(backend: Backend, model: Ensemble, judges: Judges) -> float:
    """By how much the first turn's errors are smaller on its training rows."""
    training, (held_out, *_), _ = judges.turns[0]
    n_rows = len(training.targets)
    training = training.subset(np.arange(0, n_rows, -(-n_rows // _SCORED_TRAINING_ROWS)))
    trained, unseen = (
        _mean_error(predictions_for(backend, model, rows), rows) for rows in (training, held_out)
    )
    return 1 - trained / unseen if trained < unseen else 0.0


def intervals_of_trials(
    backend: Backend,
    params: Params,
    judges: Judges,
    models: Sequence[Sequence[Ensemble]],
    best: int,
) -> Intervals:
    """On the first judge's rows. `models` has each trial's for each turn."""
    rows = np.unique(np.concatenate([turn.first_judge for turn in judges.turns]))
    held_out, by_trial = judges.source.subset(rows), list(np.empty((len(models), len(rows))))
    for predictions, of_trial in zip(by_trial, models, strict=True):
        for model, turn in zip(of_trial, judges.turns, strict=True):
            positions = np.searchsorted(rows, turn.first_judge)
            predictions[positions] = predictions_for(backend, model, turn.judging[0])
    jitter = _jitter(by_trial[best], held_out.targets)
    predictions = _best_mean(by_trial, held_out) if jitter is None else by_trial[best]
    model = models[best][0]
    held_out = held_out.with_columns_of(model.columns)
    intervals = from_errors(
        backend, held_out, model.encoding, predictions, params, least_error=jitter or 0.0
    )
    quantiles = np.maximum(intervals.quantiles, _LEAST_SHARE * exact_mean(intervals.quantiles))
    # Among other rows than random ones, the gap would be due to their being unlike the known.
    if jitter is None and judges.are_drawn_at_random:
        quantiles *= 1 - _GAIN_BY_MORE_ROWS * _overfitted_share(backend, model, judges)
    return intervals._replace(quantiles=quantiles)
