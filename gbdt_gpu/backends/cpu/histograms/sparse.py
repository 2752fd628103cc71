"""Histograms of listed features, at a cost that follows a node's entries.

A small node has entries in few features, so its slot marks the *live* ones, and the cells of the
others are never cleared, subtracted or read. A large node keeps each feature's *reach*, from which
one comparison shows that most cannot win. Sparse trees are long chains, in which a large node loses
a few rows at a time, and only the reaches of those rows' features change.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.binning import Listed
from gbdt_gpu.backends.cpu.histograms.dense import Rows, restore_default
from gbdt_gpu.backends.cpu.runtime import parallel as teams
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit, unsigned
from gbdt_gpu.backends.cpu.runtime.intrinsics import add_pair, prefetch
from gbdt_gpu.backends.records import MISSING_BIN

_LOOKAHEAD = 8
_LINE_ENTRIES = 16


class Slots(NamedTuple):
    """What the pool keeps beside the cells of listed features, whose defaults are not filled in."""

    # Part p has the listed features `first_feature[p]` to `first_feature[p + 1]`.
    first_feature: np.ndarray
    live: np.ndarray  # (slots, listed features)
    totals: np.ndarray  # (slots, parts, 2)
    # Over the sides that a split can set against the default bin: the largest G² / (H + lambda),
    # the largest |G| and the largest H. Shaped (slots, listed features, 3).
    reaches: np.ndarray
    # The lambda of a part's reaches, or NaN if it has none. Shaped (slots, parts).
    lambdas: np.ndarray


def new_slots(listed: Listed, n_slots: int, n_threads: int) -> Slots:
    """One part for each thread, with about equal entries and cells."""
    cost = listed.column_starts + listed.offsets
    first = np.unique(np.searchsorted(cost, cost[-1] * np.arange(n_threads + 1) // n_threads))
    features, parts = (n_slots, len(cost) - 1), (n_slots, len(first) - 1)
    totals, reaches = np.empty((*parts, 2), np.int64), np.empty((*features, 3))
    return Slots(first, np.empty(features, bool), totals, reaches, np.empty(parts))


@inline
def list_live(slots: Slots, slot: int, part: int, found: np.ndarray) -> int:
    live, count = slots.live[slot], 0
    for feature in range(slots.first_feature[part], slots.first_feature[part + 1]):
        found[unsigned(count)] = feature
        count += live[unsigned(feature)]
    return count


@inline
def prefetch_ahead(
    cells: np.ndarray, offsets: np.ndarray, features: np.ndarray, index: int
) -> None:
    feature = features[unsigned(min(index + 2 * _LOOKAHEAD, len(features) - 1))]
    first, last = offsets[feature], offsets[feature + 1] - 1
    for line in range(4):
        prefetch(cells, 2 * min(first + 4 * line, last))


@inline
def _set_reach(listed: Listed, cells: np.ndarray, feature: int, l2: float, out: np.ndarray) -> None:
    first, stop = listed.offsets[feature], listed.offsets[feature + 1]
    default = listed.defaults[feature]
    missing = (cells[first, 0], cells[first, 1]) if default != MISSING_BIN else (0, 0)
    score, size, mass = 0.0, 0, missing[1]
    if mass > 0:
        score, size = float(missing[0]) ** 2 / (mass + l2), abs(missing[0])
    for step in range(-1, 2, 2):
        cell = first + 1 if step > 0 else stop - 1
        end = stop if step > 0 and default == MISSING_BIN else first + default
        gradient = hessian = 0
        while cell != end:
            gradient += cells[unsigned(cell), 0]
            hessian += cells[unsigned(cell), 1]
            for with_missing in range(1 + (missing[1] > 0)):
                g, h = gradient + with_missing * missing[0], hessian + with_missing * missing[1]
                score = max(score, float(g) * float(g) / (max(h, 1) + l2))
                size, mass = max(size, abs(g)), max(mass, h)
            cell += step
    out[feature, 0], out[feature, 1], out[feature, 2] = score, size, mass


@inline
def _first_from(entries: np.ndarray, begin: int, end: int, cell: int) -> int:
    """The first of a row's entries that is not below `cell`."""
    count = end - begin
    while count > 1:
        half = count >> 1
        begin += half * (entries[unsigned(begin + half - 1)] < cell)
        count -= half
    return begin + (count > 0 and entries[unsigned(begin)] < cell)


@internal
def _visit(
    rows: Rows,
    listed: Listed,
    sibling_pair: tuple[int, int],
    span: tuple[int, int],
    cells: np.ndarray,
    live: np.ndarray,
) -> tuple[int, int]:
    """Go through a node's entries within a `span` of cells, and return the node's total.

    They are added to `cells`; or, if there are none, their features are marked in `live`.
    """
    (channel, node), starts, entries = sibling_pair, listed.starts, listed.cells
    pairs, all_gradient, all_hessian = rows.gradients[channel], 0, 0
    for shard in range(len(rows.spans)):
        own = rows.order[rows.spans[shard, node, 0] : rows.spans[shard, node, 1]]
        for i in range(len(own)):
            prefetch(starts, np.int64(own[min(i + 2 * _LOOKAHEAD, len(own) - 1)]))
            ahead, row = np.int64(own[min(i + _LOOKAHEAD, len(own) - 1)]), np.int64(own[i])
            for line in range(4):
                prefetch(entries, starts[ahead] + line * _LINE_ENTRIES)
            gradient, hessian = np.int64(pairs[row, 0]), np.int64(pairs[row, 1])
            all_gradient, all_hessian = all_gradient + int(gradient), all_hessian + int(hessian)
            begin = _first_from(entries, starts[row], starts[row + 1], span[0])
            end = _first_from(entries, starts[row], starts[row + 1], span[1])
            if len(cells):
                for entry in range(begin, end):
                    add_pair(cells, np.int64(entries[unsigned(entry)]), gradient, hessian)
            else:
                for entry in range(begin, end):
                    live[listed.feature_of[entries[unsigned(entry)]]] = True
    return all_gradient, all_hessian


@internal
def build_part(
    rows: Rows,
    listed: Listed,
    slots: Slots,
    sibling_pair: np.void,
    task: tuple[int, int, int],
    cells: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`task` is the node, its slot and the part. `cells` begins at the first listed cell."""
    (node, slot, part), offsets, n_rows = task, listed.offsets, 0
    low, high, live = slots.first_feature[part], slots.first_feature[part + 1], slots.live[slot]
    source, span = (np.int64(sibling_pair["channel"]), node), (offsets[low], offsets[high])
    for shard in range(len(rows.spans)):
        n_rows += rows.spans[shard, node, 1] - rows.spans[shard, node, 0]
    # This depends on the rows alone, so no feature is live in a child and not in its parent.
    large = float(n_rows) * len(listed.cells) >= float(len(listed.starts)) * len(live)
    for feature in range(low, high):
        live[unsigned(feature)] = large
    if not large:
        _visit(rows, listed, source, span, cells[:0], live)
    features = scratch[: list_live(slots, slot, part, scratch)]
    for index, feature in enumerate(features):
        prefetch_ahead(cells, offsets, features, index)
        for cell in range(offsets[feature], offsets[feature + 1]):
            cells[unsigned(cell), 0] = cells[unsigned(cell), 1] = 0
    total = _visit(rows, listed, source, span, cells, live)
    slots.totals[slot, part, 0], slots.totals[slot, part, 1] = total
    slots.lambdas[slot, part] = l2 = sibling_pair["reg_lambda"] if large else np.nan
    for feature in range(low, high * large):
        _set_reach(listed, cells, feature, l2, slots.reaches[slot])


@internal
def subtract_part(
    listed: Listed,
    slots: Slots,
    task: tuple[int, int, int],
    small: np.ndarray,
    large: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """`task` is the slots of the `small` and the `large` cells, and the part."""
    (built, parent, part), offsets = task, listed.offsets
    for kind in range(2):
        slots.totals[parent, part, kind] -= slots.totals[built, part, kind]
    features, l2 = scratch[: list_live(slots, built, part, scratch)], slots.lambdas[parent, part]
    for index, feature in enumerate(features):
        prefetch_ahead(large, offsets, features, index)
        for cell in range(offsets[feature], offsets[feature + 1]):
            add_pair(large, cell, -small[unsigned(cell), 0], -small[unsigned(cell), 1])
        if not np.isnan(l2):
            _set_reach(listed, large, np.int64(feature), l2, slots.reaches[parent])


@jit
def fill_in(
    team: teams.Team, listed: Listed, slots: Slots, homes: np.ndarray, pool: np.ndarray
) -> None:
    """Write the defaults, and the cells of the features that are not live."""
    if teams.lead(team, teams.this_call()):
        return
    (start, stop), offsets = teams.part(team, len(homes)), listed.offsets
    for home in homes[start:stop]:
        cells = pool[home, pool.shape[1] - offsets[-1] :]
        total = slots.totals[home, 0, 0], slots.totals[home, 0, 1]
        for feature, is_live in enumerate(slots.live[home]):
            first, end = offsets[feature], offsets[feature + 1]
            for cell in range(first, first if is_live else end):
                cells[unsigned(cell), 0] = cells[unsigned(cell), 1] = 0
            restore_default(cells, first, end, listed.defaults[feature], total)
