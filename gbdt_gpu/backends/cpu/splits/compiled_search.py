"""The operations of a `CompiledSearch`, which reach the usual compiled functions by address."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.partition import partition
from gbdt_gpu.backends.cpu.runtime.compiling import address_of, allow_calls
from gbdt_gpu.backends.cpu.runtime.intrinsics import call_at
from gbdt_gpu.backends.cpu.runtime.parallel import SharedCall, among
from gbdt_gpu.backends.cpu.runtime.thread_pool import UNSHARED
from gbdt_gpu.backends.cpu.splits.batch import run_batch
from gbdt_gpu.backends.cpu.splits.shared import share_splits
from gbdt_gpu.backends.cpu.splits.state import SearchState
from gbdt_gpu.backends.records import ROUTE, RULE, SIBLING_PAIR, SPLIT


class Addresses(NamedTuple):
    partition: int
    run_batch: int
    share_splits: int


class State(NamedTuple):
    addresses: Addresses
    # With at least a worker for each shard.
    threads: SharedCall
    searching: SearchState
    spare: np.ndarray


# By the type of the bins, which alone varies in the arguments, and whether splits are shared.
_addresses: dict[tuple[np.dtype, bool], Addresses] = {}


def addresses_for(state: SearchState, spare: np.ndarray, shares_splits: bool) -> Addresses:
    """Compile the functions for arguments like these; the last only if it is needed."""
    rows, call = state.rows, UNSHARED
    if (key := (rows.columns.dtype, shares_splits)) not in _addresses:
        pairs, best = np.empty(0, SIBLING_PAIR), np.empty((0, 2), SPLIT)
        routes, rules = np.empty(0, ROUTE[rows.columns.dtype]), np.empty((0, 2, 0), RULE)
        _addresses[key] = Addresses(
            address_of(partition, call, rows.columns, None, routes, rows.order, rows.spans, spare),
            address_of(run_batch, call, state, pairs, rules, True, True, best),
            address_of(share_splits, call, state, None, pairs, rules, best) if shares_splits else 0,
        )
    return _addresses[key]


def search(
    state: State,
    routes: np.ndarray,
    pairs: np.ndarray,
    rules: np.ndarray,
    build: bool,
    best: np.ndarray,
) -> None:
    addresses, threads, searching, spare = state
    rows, shards = searching.rows, among(threads, len(searching.rows.spans))
    if len(routes):
        arguments = shards, rows.columns, None, routes, rows.order, rows.spans, spare
        call_at(addresses.partition, arguments)
    if len(pairs):
        call_at(addresses.run_batch, (threads, searching, pairs, rules, build, True, best))


def share(state: State, leaves: np.ndarray, rules: np.ndarray, best: np.ndarray) -> None:
    arguments = state.threads, state.searching, None, leaves, rules, best
    call_at(state.addresses.share_splits, arguments)


allow_calls([search, share])
