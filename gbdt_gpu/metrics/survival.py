"""Cox's partial likelihood, and Harrell's concordance."""

import numpy as np

from gbdt_gpu.backends.layout import borders
from gbdt_gpu.data.targets.exact_sums import whole_weights
from gbdt_gpu.data.targets.queries import runs_of
from gbdt_gpu.data.targets.rows import Rows
from gbdt_gpu.formulas import survival
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.metrics.curves import ordered_pairs
from gbdt_gpu.metrics.scored import Kind, Outputs, Scored, Scorer


def cox_nloglik(rows: Rows, outputs: Outputs) -> Scorer:
    rows.require_all("metric 'cox_nloglik'")
    v, times = rows.vectors, rows.times
    events = float(v.totals(times.weighted_events)[0])

    def score(scored: Scored) -> float:
        scores = v.take(scored.scores, times.order)
        terms = v.apply(survival.cox_loss, scores, times.weighted_events, times.risk_sums(scores))
        return float(v.totals(terms)[0]) / events

    return score


def concordance(rows: Rows, outputs: Outputs) -> Scorer:
    """An event is compared with every row that outlasts it, or is censored at its time.

    Rank the rows so that just those rank lower. Two ranks first differ at one bit, so for each bit,
    the pairs are those between the halves of the runs that share the bits above it.
    """
    rows.require_all("metric 'concordance'")
    v, times = rows.vectors, rows.times
    fresh = (np.diff(times.times) != 0) & times.seen[1:] | np.diff(times.seen)
    ranks, weights = borders(fresh), whole_weights(times.host_weights)
    outlasting = borders(weights)[np.searchsorted(ranks, ranks)]
    pairs = float(v.totals(v.put(weights * times.seen * outlasting))[0])
    if not pairs:
        raise ValueError("metric 'concordance' needs an event that some row outlasts")
    given, levels = [v.put(each) for each in (ranks, weights, times.seen)], []
    for bit in range(int(ranks[-1]).bit_length()):
        sizes = np.bincount(ranks >> (bit + 1))
        levels.append((0.5**bit, (runs_of(v, sizes), v.put(borders(sizes)[:-1].repeat(sizes)))))

    def score(scored: Scored) -> float:
        risks, total = v.take(scored.scores, times.order), 0.0
        if outputs.kind is Kind.TIMES:
            risks = v.apply(moved, 0.0, -1.0, risks)
        for scale, runs in levels:
            events, others = v.apply(survival.by_half, given[0], scale, *given[1:])
            total += ordered_pairs(v, risks, events, others, runs)
        return total / pairs

    return score
