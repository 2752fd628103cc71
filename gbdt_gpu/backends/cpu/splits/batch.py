"""A batch of sibling pairs in one compiled call: build, subtract, search, and pick the best."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.histograms import dense
from gbdt_gpu.backends.cpu.histograms.pool import Pool, pack_tile, subtract_tile
from gbdt_gpu.backends.cpu.histograms.rows import Rows, built_member
from gbdt_gpu.backends.cpu.runtime.compiling import inline, internal, jit
from gbdt_gpu.backends.cpu.runtime.intrinsics import next_task
from gbdt_gpu.backends.cpu.runtime.parallel import (
    SharedCall,
    among,
    dispatch,
    this_call,
)
from gbdt_gpu.backends.cpu.splits.dense import scan_tile
from gbdt_gpu.backends.cpu.splits.state import Scratch, SearchState, scratch_of
from gbdt_gpu.backends.records import NONE

# What a bin costs to clear, subtract and scan, in histogram additions.
BIN_COST = 4


class Batch(NamedTuple):
    """Some sibling pairs, and what is to be done for them."""

    sibling_pairs: np.ndarray
    rules: np.ndarray  # (sibling pairs, 2, places), with no places if all are FREE
    build: bool
    scan: bool


@jit
def rows_to_build(sibling_pairs: np.ndarray, spans: np.ndarray) -> int:
    total = 0
    for index in range(len(sibling_pairs)):
        total += built_member(sibling_pairs[index], spans)[1]
    return total


@inline
def home_of(rows: Rows, pool: Pool, siblings: np.void, side: int) -> int:
    """Where a member's histogram lies once its pair has subtracted."""
    is_built = (built_member(siblings, rows.spans)[0] == siblings["node"]) == (side == 0)
    return pool.homes[siblings["slot"] if is_built else siblings["sibling_slot"]]  # type: ignore[no-any-return]


@inline
def _run_task(state: SearchState, batch: Batch, index: int, tile: int, scratch: Scratch) -> None:
    rows, pool, pieces, siblings = state.rows, state.pool, state.pieces, batch.sibling_pairs[index]
    if batch.build:
        merged = pieces.bins[pieces.first[index] : pieces.first[index + 1]]
        dense.build_tile(rows, pool, siblings, tile, merged, scratch.words, batch.scan)
    if not batch.scan:
        return
    if siblings.sibling != NONE:
        child, parent = pool.homes[siblings.slot], pool.homes[siblings.sibling_slot]
        subtract_tile(rows, pool, child, parent, tile, scratch.words)
    for side in range(1 + (siblings.sibling != NONE)):
        home, bests = home_of(rows, pool, siblings, side), state.task_bests[index, side, tile:]
        if batch.build and dense.can_pack(rows, siblings, siblings.node + side, tile):
            pack_tile(rows, pool, home, tile, scratch.words)
        scan_tile(
            rows, pool, (side, home, tile), siblings, batch.rules[index, side], scratch, bests
        )


@internal
def _run_tasks(call: SharedCall, state: SearchState, batch: Batch) -> None:
    """Take tasks, each one sibling pair and one tile, until none is left.

    A worker begins with the same tile in every batch, whose bins and parents are still in its
    cache, and then helps with the others.
    """
    if dispatch(call, this_call()):
        return
    n_tiles, scratch = len(state.rows.tiles), scratch_of(state.scratch, call.worker)
    for turn in range(n_tiles):
        tile = (n_tiles * call.worker // call.n_workers + turn) % n_tiles
        while True:
            index = next_task(state.counters[tile])
            if index >= len(batch.sibling_pairs):
                break
            _run_task(state, batch, index, tile, scratch)


@inline
def _finish(state: SearchState, sibling_pairs: np.ndarray, best: np.ndarray) -> None:
    """Pick each member's best split among its tasks', and give siblings the slots they are due."""
    homes = state.pool.homes
    for index in range(len(sibling_pairs)):
        siblings = sibling_pairs[index]
        if built_member(siblings, state.rows.spans)[0] != siblings.node:
            slot, sibling_slot = siblings.slot, siblings.sibling_slot
            homes[slot], homes[sibling_slot] = homes[sibling_slot], homes[slot]
        for side in range(1 + (siblings.sibling != NONE)):
            splits, top = state.task_bests[index, side], 0
            for task in range(1, len(splits)):
                split, leader = splits[task], splits[top]
                if split.score > leader.score or (
                    split.score == leader.score and split.feature < leader.feature
                ):
                    top = task
            best[index, side] = splits[top]


@jit
def run_batch(
    threads: SharedCall,
    state: SearchState,
    sibling_pairs: np.ndarray,
    rules: np.ndarray,
    build: bool,
    scan: bool,
    best: np.ndarray,
) -> None:
    """On as many of `threads` as it is worth. Sparse features must have been searched before."""
    rows, pieces, count, n_tiles = (
        state.rows,
        state.pieces,
        len(sibling_pairs),
        len(state.rows.tiles),
    )
    n_rows = rows_to_build(sibling_pairs, rows.spans) if build else 0
    work = n_rows * rows.first_column[-1] + count * BIN_COST * rows.first_bin[-1]
    call = among(threads, work // rows.work_per_thread)
    for tile in range(n_tiles + 1):
        state.counters[tile, 0] = 0
    dense.cut_into_pieces(rows, sibling_pairs, n_rows, call.n_workers, pieces)
    n_pieces = pieces.first[count]
    if n_pieces:
        words, counter = state.scratch.words, state.counters[n_tiles]
        dense.build_pieces(call, rows, sibling_pairs, pieces, words, counter)
        n_merging = n_pieces * rows.first_bin[-1] // rows.work_per_thread
        dense.merge_pieces(among(call, n_merging), pieces, count)
    _run_tasks(among(call, count * n_tiles), state, Batch(sibling_pairs, rules, build, scan))
    if scan:
        _finish(state, sibling_pairs, best)
