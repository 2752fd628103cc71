"""AUC and average precision: means over outputs, or over classes each against the rest.

Weights are made whole numbers, so that running sums are exact, and ties may come in any order.
A label between 0 and 1 is that share of a positive row, and the rest of a negative one.
"""

from collections.abc import Callable
from statistics import fmean
from typing import Literal

import numpy as np

from gbdt_gpu.backends.vectors import Array, Runs, Vectors, lines
from gbdt_gpu.data.targets.exact_sums import whole_weights
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.formulas import arithmetic
from gbdt_gpu.metrics.scored import Kind, Outputs, Scored, Scorer

_SIDES: tuple[Literal["left", "right"], ...] = "left", "right"


def _sorted_ties(v: Vectors, scores: Array, runs: Runs | None) -> tuple[Array, Array, Array]:
    order = v.order(scores, runs)
    return order, *v.ties(v.take(scores, order), runs)


def ordered_pairs(
    v: Vectors,
    scores: Array,
    higher: Array,
    lower: Array,
    runs: tuple[Runs, Array] | None = None,
) -> float:
    """The weight of the pairs whose row from `higher` outscores that from `lower`; ties count half.

    With runs, and the start of each row's run, only pairs within one count.
    """
    order, first, stop = _sorted_ties(v, scores, runs and runs[0])
    below = v.running(v.take(lower, order))
    sums = v.take(below, first), v.take(below, stop), v.take(below, runs[1]) if runs else 0.0
    return float(v.totals(v.apply(arithmetic.outranked, v.take(higher, order), *sums))[0])


def _per_class(
    rows: Rows, outputs: Outputs, name: str, area: Callable[[Array, Array, Array], float]
) -> Callable[[Scored], list[tuple[float, ...]]]:
    """For each output that has both kinds of row: the area, and the weights of the two kinds."""
    v, targets, sides = rows.vectors, rows.targets, []
    weights = whole_weights(
        np.ones(rows.size) if targets.weights is None else targets.weights, targets.collective
    )
    by_class = outputs.count > len(targets.labels)
    for output in range(outputs.count):
        positive = np.rint(
            weights * (targets.labels[0] == output if by_class else targets.labels[output])
        )
        sums = np.array([positive.sum(), (weights - positive).sum()], np.int64)
        masses = tuple(map(float, targets.collective.sum(sums)))
        if min(masses) > 0:
            sides.append((output, v.put(positive), v.put(weights - positive), masses))
    if not sides:
        raise ValueError(
            f"metric {name!r} needs both positive and negative rows, but all are alike"
        )

    def areas(scored: Scored) -> list[tuple[float, ...]]:
        classes = by_class or outputs.kind is Kind.CLASSES
        given = lines(scored.probabilities, outputs.count) if classes else scored.lines
        return [(area(given[k], positive, negative), *own) for k, positive, negative, own in sides]

    return areas


def _shared_sums(rows: Rows, scores: Array, masses: Array) -> tuple[Array, Array]:
    """For each row, the mass of all workers' rows of a lower score, and of those up to its own."""
    v = rows.vectors
    own, places = np.unique(v.get(scores), return_inverse=True)
    sums = np.bincount(places, v.get(masses), len(own))
    keys, every = map(
        np.concatenate,
        zip(*rows.targets.collective.gather((own[sums > 0], sums[sums > 0])), strict=True),
    )
    order = np.argsort(keys, kind="stable")
    running, keys = np.append(0.0, np.cumsum(every[order])), keys[order]
    below, through = (v.put(running[np.searchsorted(keys, own, side)][places]) for side in _SIDES)
    return below, through


def auc(rows: Rows, outputs: Outputs) -> Scorer:
    v = rows.vectors

    def area(scores: Array, positive: Array, negative: Array) -> float:
        if not rows.targets.shard:
            return ordered_pairs(v, scores, positive, negative)
        sums = _shared_sums(rows, scores, negative)
        return float(v.totals(v.apply(arithmetic.outranked, positive, *sums, 0.0))[0])

    areas = _per_class(rows, outputs, "auc", area)
    return lambda scored: fmean(area / (p * n) for area, p, n in areas(scored))


def average_precision(rows: Rows, outputs: Outputs) -> Scorer:
    v = rows.vectors

    def area(scores: Array, hits: Array, misses: Array) -> float:
        keys = v.apply(arithmetic.moved, 0.0, -1.0, scores)
        if rows.targets.shard:
            so_far = [_shared_sums(rows, keys, each)[1] for each in (hits, misses)]
        else:
            order, _, stop = _sorted_ties(v, keys, None)
            hits, misses = v.take(hits, order), v.take(misses, order)
            so_far = [v.take(v.running(each), stop) for each in (hits, misses)]
        return float(v.totals(v.apply(arithmetic.precision, hits, *so_far))[0])

    areas = _per_class(rows, outputs, "average_precision", area)
    return lambda scored: fmean(area / p for area, p, _ in areas(scored))
