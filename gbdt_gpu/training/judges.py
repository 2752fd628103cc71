"""The rows that trials train on, and the rows that judge them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdt_gpu.boosting import defaults
from gbdt_gpu.data import row_order
from gbdt_gpu.data.digests import row_hashes
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.targets import folds
from gbdt_gpu.data.targets.exact_sums import exact_mean
from gbdt_gpu.objectives import Objective
from gbdt_gpu.training.holding_out import HELD_OUT, divide, sample_of, strata_of, with_capped
from gbdt_gpu.training.prepare import PreparedFit


class Turn(NamedTuple):
    """One fit of a trial: its training rows, and the rows of each judge."""

    training: RawData
    judging: tuple[RawData, ...]
    # The first judge's rows, as positions in `Judges.source`.
    first_judge: np.ndarray


class Judges(NamedTuple):
    """Every turn has the same one or two. Of two, the second stands for rows unlike the known."""

    turns: list[Turn]
    # Each judge's rows, in words.
    descriptions: tuple[str, ...]
    # As in `Shape`.
    may_shift: bool
    # The rows from which the judges are drawn.
    source: RawData

    @property
    def are_drawn_at_random(self) -> bool:
        """Whether the first judge's rows are, from the rows that the final fit trains on."""
        return self.turns[0].judging[0] is not self.source and not _is_told(self.source)

    def adding(self, remark: str) -> "Judges":
        *others, last = self.descriptions
        return self._replace(descriptions=(*others, last + remark))


def label_units(prepared: PreparedFit, sample: RawData) -> np.ndarray | None:
    """For several targets, each one's spread as a power of 2, or the largest would judge alone.

    None unless dividing by it leaves the trees' splits as they are.
    """
    objective, params, labels = prepared.objective, prepared.params, sample.targets.labels
    in_own_units = params.gamma, params.reg_alpha, params.max_delta_step, params.base_score
    is_scale_free = objective.name in ("squared_error", "l1") and not any(in_own_units)
    if len(labels) == 1 or not is_scale_free or prepared.init_model:
        return None
    spreads = [exact_mean(np.abs(target / 2 - exact_mean(target) / 2)) for target in labels]
    return np.ldexp(1.0, np.frexp(spreads)[1])[:, None]  # type: ignore[no-any-return]


def in_units(data: RawData, units: np.ndarray | None) -> RawData:
    if units is None:
        return data
    offsets = None if data.targets.offsets is None else data.targets.offsets / units
    targets = replace(data.targets, labels=data.targets.labels / units, offsets=offsets)
    return replace(data, targets=targets, all_targets=targets)


def n_strata(objective: Objective, data: RawData) -> int:
    """Up to two."""
    return min(2, len(data.targets.collective.distinct(strata_of(objective, data))))


def _labels_vary(data: RawData) -> bool:
    labels, collective = data.targets.labels, data.targets.collective
    highest = collective.max(labels.max(axis=1, initial=-np.inf))
    lowest = -collective.max((-labels).max(axis=1, initial=-np.inf))
    return bool((highest > lowest).any())


def _can_judge(objective: Objective, parts: Sequence[RawData], least_strata: int) -> bool:
    """Whether, of a training part and its judges, these could tell a good model from a bad one."""
    return all(n_strata(objective, part) >= least_strata and _labels_vary(part) for part in parts)


def _were_trained_on(valid: RawData, sample: RawData, n_rows: int) -> bool:
    """Whether they are mostly among the `n_rows` training rows, as in `eval_set=[(X, y)]`."""
    collective, features = sample.targets.collective, valid.features
    # Text that spells numbers is still text in a validation set.
    unlike = np.concatenate(
        collective.gather(sorted(features.coded.keys() ^ sample.features.coded))
    )
    known = collective.distinct(row_hashes(sample.features, sample.targets, left_out=unlike))
    n_known = np.isin(row_hashes(features, valid.targets, left_out=unlike), known).sum()
    expected = valid.targets.n_total * sample.targets.n_total / n_rows
    return bool(collective.sum(n_known) >= defaults.TRAINED_SHARE * expected)


def users_judge(prepared: PreparedFit, whole: RawData, sample: RawData) -> dict[str, RawData]:
    """By its name, the last validation set that can judge trials on the `sample`, if any can."""
    objective = prepared.objective
    for name, data in reversed(list(prepared.valid.items())):
        if name == HELD_OUT or data.targets.n_total < defaults.LEAST_VALIDATION_ROWS:
            continue
        valid = sample_of(objective, data, defaults.MOST_VALIDATION_ROWS) or data
        valid = valid.arranged(sample.column_names, sample.n_columns)
        if not _can_judge(objective, (sample, valid), n_strata(objective, whole)):
            continue
        if not _were_trained_on(valid, sample, whole.targets.n_total):
            return {name: with_capped(objective, valid)}
    return {}


def _is_told(data: RawData) -> bool:
    return data.targets.groups is not None or data.targets.times is not None


def of_validation_set(sample: RawData, name: str, valid: RawData) -> Judges:
    description = f"{valid.targets.n_total:,} rows of the validation set {name!r}"
    turn = Turn(sample, (valid,), np.arange(len(valid.targets)))
    may_shift = _is_told(sample) or row_order.is_in_order(sample)
    return Judges([turn], (description,), may_shift, source=valid)


def _how_held_out(sample: RawData) -> str:
    targets = sample.targets
    kind = "query" if targets.groups is None else "group"
    whole = "" if folds.whole_groups(targets) is None else f"by {kind}"
    if targets.times is None:
        return whole or "at random"
    return "by time" + f" and {whole}" * bool(whole)


def _order_may_matter(objective: Objective, sample: RawData) -> bool:
    """Runs are taken within each class, so only an order of numeric labels would spoil them."""
    if _is_told(sample) or sample.targets.queries is not None:
        return False
    if objective.strata(sample.targets) is None and row_order.is_sorted_by_label(sample):
        return False
    return row_order.is_in_order(sample)


def _turn_with_runs(objective: Objective, sample: RawData, index: int, seed: int) -> Turn:
    strata, capped = strata_of(objective, sample), with_capped(objective, sample)
    in_runs = folds.in_runs(strata, turn=index)
    is_drawn = folds.sampled(defaults.SHARE_BESIDE_RUNS, strata, sample.targets, seed) & ~in_runs
    judging = tuple(capped.subset(np.flatnonzero(rows)) for rows in (is_drawn, in_runs))
    return Turn(
        sample.subset(np.flatnonzero(~is_drawn & ~in_runs)), judging, np.flatnonzero(is_drawn)
    )


def held_out_of(
    objective: Objective, sample: RawData, shape: defaults.Shape, least_strata: int
) -> Judges | None:
    """None if no rows of the `sample` can judge. It is all on one worker."""
    seed = objective.params.random_state
    seeds = [seed ^ (index + 1) for index in range(defaults.n_turns(shape))]

    def able(turns: list[Turn], *ways: str) -> Judges | None:
        turns = [t for t in turns if _can_judge(objective, (t.training, *t.judging), least_strata)]
        if not turns:
            return None
        sizes = np.sum([[len(rows.targets) for rows in turn.judging] for turn in turns], axis=0)
        in_turns = f", in {len(turns)} turns" * (len(turns) > 1)
        pairs = zip(sizes.tolist(), ways, strict=True)
        descriptions = tuple(f"{n:,} rows held out {way}{in_turns}" for n, way in pairs)
        return Judges(
            turns, descriptions, may_shift=len(ways) > 1 or _is_told(sample), source=sample
        )

    if _order_may_matter(objective, sample):
        turns = [_turn_with_runs(objective, sample, *numbered) for numbered in enumerate(seeds)]
        if judges := able(turns, "at random", "in runs of neighbours"):
            return judges
    divisions = divide(objective, sample, defaults.HELD_SHARE, seeds)
    return able(
        [Turn(rest, (held,), rows) for rest, held, rows in divisions], _how_held_out(sample)
    )
