"""Areas under curves: means over outputs, or over classes each against the rest.

Weights are made whole numbers, so that running sums are exact, and ties may come in any order.
A label between 0 and 1 is that share of a positive row, and the rest of a negative one.
"""

import operator
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from gbdt_gpu.backends.vectors import Array, Runs, Vectors, lines
from gbdt_gpu.data.targets.exact_sums import whole_weights
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas import arithmetic
from gbdt_gpu.formulas.elementary import at_least, log
from gbdt_gpu.formulas.primitives import Real, formula
from gbdt_gpu.metrics.scored import Kind, Outputs, Scored, Scorer


def ordered_pairs(
    vectors: Vectors,
    scores: Array,
    higher: Array,
    lower: Array,
    runs: Runs | None = None,
    run_starts: Array | None = None,
) -> float:
    """The weight of the pairs whose row from `higher` outscores that from `lower`; ties count half.

    With `runs`, and the start of each row's run, only the pairs within a run count.
    """
    order = vectors.order(scores, runs)
    first, stop = vectors.ties(vectors.take(scores, order), runs)
    running = vectors.running(vectors.take(lower, order))
    below, through = vectors.take(running, first), vectors.take(running, stop)
    start = vectors.take(running, run_starts) if runs else 0.0
    terms = vectors.apply(arithmetic.outranked, vectors.take(higher, order), below, through, start)
    return float(vectors.totals(terms)[0])


def _mean_area(
    rows: TargetRows,
    outputs: Outputs,
    name: str,
    area: Callable[[Array, Array, Array], float],
    unit: Callable[[float, float], float],
) -> Scorer:
    """The mean area of the outputs that have both positive and negative rows.

    `area` takes the scores, and each row's positive and negative weight. It is divided by the
    `unit`, a function of the totals of those weights.
    """
    targets, curves = rows.targets, []
    weights = whole_weights(targets.weights_or_ones, targets.collective)
    by_class = outputs.count > len(targets.labels)
    for output in range(outputs.count):
        labels = targets.labels[0] == output if by_class else targets.labels[output]
        positive = np.rint(weights * labels)
        negative = weights - positive
        sums = np.array([positive.sum(), negative.sum()], np.int64)
        total_positive, total_negative = map(float, targets.collective.sum(sums))
        if total_positive > 0 and total_negative > 0:
            divisor = unit(total_positive, total_negative)
            curves.append((output, rows.vectors.put(positive), rows.vectors.put(negative), divisor))
    if not curves:
        raise ValueError(
            f"metric {name!r} needs both positive and negative rows, but all are alike"
        )

    def score(scored: Scored) -> float:
        use_softmax = by_class or outputs.kind is Kind.CLASSES
        scores = lines(scored.probabilities, outputs.count) if use_softmax else scored.by_output
        return fmean(
            area(scores[output], positive, negative) / divisor
            for output, positive, negative, divisor in curves
        )

    return score


def _sums_over_workers(rows: TargetRows, scores: Array, weights: Array) -> tuple[Array, Array]:
    """For each row, the weight of all workers' rows that score below it, and at most as high."""
    vectors = rows.vectors
    distinct, inverse = np.unique(vectors.get(scores), return_inverse=True)
    sums = np.bincount(inverse, vectors.get(weights), len(distinct))
    by_worker = rows.targets.collective.gather((distinct[sums > 0], sums[sums > 0]))
    all_scores, all_sums = np.concatenate(by_worker, axis=1)
    order = np.argsort(all_scores, kind="stable")
    running, all_scores = np.append(0.0, np.cumsum(all_sums[order])), all_scores[order]
    below = running[np.searchsorted(all_scores, distinct, "left")]
    through = running[np.searchsorted(all_scores, distinct, "right")]
    return vectors.put(below[inverse]), vectors.put(through[inverse])


def auc(rows: TargetRows, outputs: Outputs) -> Scorer:
    vectors = rows.vectors

    def area(scores: Array, positive: Array, negative: Array) -> float:
        if not rows.targets.shard:
            return ordered_pairs(vectors, scores, positive, negative)
        below, through = _sums_over_workers(rows, scores, negative)
        terms = vectors.apply(arithmetic.outranked, positive, below, through, 0.0)
        return float(vectors.totals(terms)[0])

    return _mean_area(rows, outputs, "auc", area, unit=operator.mul)


def _precision_area(
    rows: TargetRows, outputs: Outputs, name: str, terms: Callable[..., Array]
) -> Scorer:
    """`terms` takes each row's positive weight, and then the hits and the misses at its score.

    Each of those is a pair of weights: of the rows that score higher, and at least as high.
    """
    vectors = rows.vectors

    def area(scores: Array, positive: Array, negative: Array) -> float:
        keys = vectors.apply(arithmetic.moved, 0.0, -1.0, scores)  # the highest score first
        if rows.targets.shard:
            hits, misses = (_sums_over_workers(rows, keys, side) for side in (positive, negative))
        else:
            order = vectors.order(keys)
            first, stop = vectors.ties(vectors.take(keys, order))
            positive, negative = vectors.take(positive, order), vectors.take(negative, order)
            hits, misses = (
                (vectors.take(running, first), vectors.take(running, stop))
                for running in map(vectors.running, (positive, negative))
            )
        return float(vectors.totals(terms(positive, hits, misses))[0])

    return _mean_area(rows, outputs, name, area, unit=lambda positive, _: positive)


def average_precision(rows: TargetRows, outputs: Outputs) -> Scorer:
    def terms(positive: Array, hits: Sequence[Array], misses: Sequence[Array]) -> Array:
        return rows.vectors.apply(arithmetic.precision, positive, hits[1], misses[1])

    return _precision_area(rows, outputs, "average_precision", terms)


@formula
def _interpolated_precision(
    weight: Real, hits_before: Real, hits: Real, misses_before: Real, misses: Real
) -> Real:
    """A row's weight times the mean precision, as its ties' hits and misses come in evenly."""
    before, after = hits_before + misses_before, hits + misses
    tied = at_least(after - before, 1.0)  # weights are whole numbers
    share = (hits - hits_before) / tied
    growth = log(at_least(after, 1.0) / at_least(before, 1.0))
    return weight * (share + (hits_before - share * before) / tied * growth)


def aucpr(rows: TargetRows, outputs: Outputs) -> Scorer:
    """The area under the precision-recall curve, interpolated as by Davis and Goadrich (2006)."""

    def terms(positive: Array, hits: Sequence[Array], misses: Sequence[Array]) -> Array:
        return rows.vectors.apply(_interpolated_precision, positive, *hits, *misses)

    return _precision_area(rows, outputs, "aucpr", terms)
