"""Cox's partial likelihood, and Harrell's concordance."""

import numpy as np

from gbdt_gpu.backends.layout import borders
from gbdt_gpu.data.targets.exact_sums import whole_weights
from gbdt_gpu.data.targets.queries import runs_of
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.formulas import survival
from gbdt_gpu.formulas.arithmetic import moved
from gbdt_gpu.metrics.curves import ordered_pairs
from gbdt_gpu.metrics.scored import Kind, Outputs, Scored, Scorer


def cox_nloglik(rows: TargetRows, outputs: Outputs) -> Scorer:
    rows.require_all("metric 'cox_nloglik'")
    vectors, times = rows.vectors, rows.times
    events = float(vectors.totals(times.weighted_events)[0])

    def score(scored: Scored) -> float:
        scores = vectors.take(scored.scores, times.order)
        at_risk = times.risk_sums(scores)
        terms = vectors.apply(survival.cox_loss, scores, times.weighted_events, at_risk)
        return float(vectors.totals(terms)[0]) / events

    return score


def concordance(rows: TargetRows, outputs: Outputs) -> Scorer:
    """An event is compared with every row that outlasts it, or is censored at its time.

    Rank the rows so that just those rank lower. Two ranks first differ at one bit, so for each bit,
    the pairs are those between the halves of the runs that share the bits above it.
    """
    rows.require_all("metric 'concordance'")
    vectors, times = rows.vectors, rows.times
    starts_rank = (np.diff(times.times) != 0) & times.seen[1:] | np.diff(times.seen)
    ranks, weights = borders(starts_rank), whole_weights(times.host_weights)
    outlasting = borders(weights)[np.searchsorted(ranks, ranks)]
    all_pairs = float(vectors.totals(vectors.put(weights * times.seen * outlasting))[0])
    if not all_pairs:
        raise ValueError("metric 'concordance' needs an event that some row outlasts")
    row_ranks, row_weights, is_event = map(vectors.put, (ranks, weights, times.seen))
    by_bit = []
    for bit in range(int(ranks[-1]).bit_length()):
        sizes = np.bincount(ranks >> (bit + 1))
        by_bit.append((runs_of(vectors, sizes), vectors.put(borders(sizes)[:-1].repeat(sizes))))

    def score(scored: Scored) -> float:
        risks, concordant = vectors.take(scored.scores, times.order), 0.0
        if outputs.kind is Kind.TIMES:  # a longer time is a lower risk
            risks = vectors.apply(moved, 0.0, -1.0, risks)
        for bit, (runs, run_starts) in enumerate(by_bit):
            events, others = vectors.apply(
                survival.by_half, row_ranks, 0.5**bit, row_weights, is_event
            )
            concordant += ordered_pairs(vectors, risks, events, others, runs, run_starts)
        return concordant / all_pairs

    return score
