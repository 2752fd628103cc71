"""A round's trees in one compiled call, for a workspace whose operations are compiled too.

On a small table, the Python between two batches takes longer than a batch does. So the loop here
takes the same steps as grower.py and search.py, without the Python. It leaves off where it would
run out of slots or nodes, and the grower goes on from the node table as it then stands.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.records import RULE, SIBLING_PAIR, SPLIT
from gbdt_gpu.backends.workspace import CompilesSearch
from gbdt_gpu.growth import tallies
from gbdt_gpu.growth.compiling import Step, helper
from gbdt_gpu.growth.node_rules import RuleTables, fill_rules, inherit
from gbdt_gpu.growth.nodes import NodeTable, divide_nodes
from gbdt_gpu.growth.pairs import fill_pairs, store_gainers, store_splits
from gbdt_gpu.growth.policies.base import Batching, Policy, new_batching
from gbdt_gpu.growth.pool import GRADIENTS, HistogramPool, hand_down, provide_slots, spare_deepest
from gbdt_gpu.growth.routes import fill_routes
from gbdt_gpu.growth.search import Search

# The loop's space is for at most so many nodes. A round that has more is no small one.
MOST_NODES = 1 << 17
# What `store_splits` would list is of no use here: the workspace counts rows by itself.
_NO_DOUBTS = -1


class _Arrays(NamedTuple):
    """The node table, the pool's owners and the layout's storage; and space for the rest."""

    states: np.ndarray
    splits: np.ndarray
    owners: np.ndarray
    place_of: np.ndarray
    storage: np.ndarray
    routes: np.ndarray
    pairs: np.ndarray
    rules: np.ndarray
    results: np.ndarray
    children: np.ndarray
    listed: np.ndarray
    scales: np.ndarray
    no_doubts: np.ndarray


class _Round(NamedTuple):
    arrays: _Arrays
    tables: RuleTables
    blanks: np.ndarray
    gammas: np.ndarray


@helper
def _list_pairs(round_: _Round, nodes: np.ndarray, n_paired: int) -> tuple[np.ndarray, np.ndarray]:
    """The sibling pairs of nodes that have slots, and their rules."""
    arrays, count = round_.arrays, len(nodes)
    pairs, rules = arrays.pairs[:count], arrays.rules[:count]
    fill_pairs(arrays.states, round_.blanks, nodes, GRADIENTS, n_paired, False, pairs)
    fill_rules(round_.tables, arrays.states, arrays.splits, pairs, rules)
    return pairs, rules


@helper
def _store(round_: _Round, pairs: np.ndarray) -> None:
    arrays = round_.arrays
    store_splits(
        arrays.states,
        arrays.splits,
        arrays.owners,
        round_.gammas,
        arrays.no_doubts,
        pairs,
        arrays.results,
        arrays.listed,
    )


@helper
def _have_slots(arrays: _Arrays, parents: np.ndarray, max_depth: int) -> bool:
    """Whether the pool has a free slot for each pair of children that is to be searched."""
    n_lacking = 0
    for parent in parents:
        n_lacking += int(arrays.states[parent]["depth"] + 1 != max_depth)
    for owner in arrays.owners:
        n_lacking -= int(owner < 0)
    return n_lacking <= 0


@cache
def _loop(
    next_batch: Step, shares: bool, search: Callable[..., None], share: Callable[..., None]
) -> Step:
    def grow_trees(state: Any, round_: _Round, batching: Batching) -> tuple[int, int]:
        """Returns the number of nodes, and of the routes by which rows have been divided."""
        arrays, tables, blanks, gammas = round_
        states, splits, owners, results = (
            arrays.states,
            arrays.splits,
            arrays.owners,
            arrays.results,
        )
        size, max_depth, n_routes, n_paired = batching.n_outputs, batching.max_depth, 0, 0
        nodes, routes = arrays.children[1, :size], arrays.routes[:0]
        for root in range(size):
            nodes[root] = root
        while True:
            provide_slots(states, owners, GRADIENTS, nodes, arrays.listed)
            pairs, rules = _list_pairs(round_, nodes, n_paired)
            search(state, routes, pairs, rules, True, results)
            _store(round_, pairs)
            n_waiting = tallies.catch_up(states[:size], batching.batch) if shares else 0
            if n_waiting and tables.vary and states[size - 1]["depth"] != max_depth:
                pairs, rules = _list_pairs(round_, batching.batch[:n_waiting], 0)
                search(state, routes[:0], pairs, rules, False, results)
                _store(round_, pairs)
            batch = batching.batch[: next_batch(states[:size], owners, batching)]
            if size + 2 * len(batch) > len(states) or not _have_slots(arrays, batch, max_depth):
                break
            if shares and len(batch):
                pairs, rules = _list_pairs(round_, batch, 0)
                tallies.fill_scales(states, batch, arrays.scales)
                tallies.prepare_tally(splits, gammas, arrays.scales, pairs)
                share(state, pairs, rules, results)
                batch = batch[: store_gainers(states, splits, gammas, pairs, results, batch)]
            if not len(batch):
                break
            divide_nodes(states, splits, batch, size)
            size += 2 * len(batch)
            inherit(tables, states, splits, blanks, batch)
            batch = batch[: spare_deepest(states, owners, max_depth, batch, batch)]
            routes, n_routes = arrays.routes[n_routes:][: len(batch)], n_routes + len(batch)
            fill_routes(arrays.place_of, arrays.storage, states, splits, batch, routes)
            n_paired = hand_down(states, splits, owners, batch, arrays.children)[0]
            nodes = arrays.children[1, :n_paired]
        return size, n_routes

    return Step(grow_trees, next_batch.function.__name__)


class OneCall:
    """The loop's space, which lasts from round to round."""

    def __init__(
        self, workspace: CompilesSearch, policy: Policy, nodes: NodeTable, pool: HistogramPool
    ) -> None:
        self._workspace = workspace
        n_nodes, n_slots, layout = min(nodes.capacity, MOST_NODES), len(pool.owners), nodes.layout
        self._policy, self._batching = policy, new_batching(policy, nodes.n_outputs, n_nodes)
        self._arrays = _Arrays(
            states=nodes.states[:n_nodes],
            splits=nodes.split,
            owners=pool.owners,
            place_of=layout.place_of,
            storage=layout.storage,
            routes=np.empty(n_nodes // 2, nodes.route_type),
            pairs=np.empty(n_slots, SIBLING_PAIR),
            rules=np.empty((n_slots, 2, 0), RULE),
            results=np.empty((n_slots, 2), SPLIT),
            children=np.empty((3, 2 * n_slots), np.int64),
            listed=np.empty(2 * n_slots, np.int64),
            scales=np.empty(nodes.n_outputs),
            no_doubts=np.full(nodes.n_outputs, _NO_DOUBTS),
        )

    def grow(self, search: Search) -> None:
        """From roots that are planted."""
        policy, rules, units = self._policy, search.rules, search.units
        shape = len(self._arrays.rules), 2, 0 if rules.all_free else rules.layout.n_places
        if shape != self._arrays.rules.shape:
            self._arrays = self._arrays._replace(rules=np.empty(shape, RULE))
        compiled = self._workspace.compiled_search(policy.shares_splits)
        loop = _loop(policy.next_batch, policy.shares_splits, compiled.search, compiled.share)
        round_ = _Round(self._arrays, rules.tables, units.blank_pairs, units.gamma)
        search.nodes.size, n_routes = loop.compiled(compiled.state, round_, self._batching)
        self._workspace.note_partition(self._arrays.routes[:n_routes])
