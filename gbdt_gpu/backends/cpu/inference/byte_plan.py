"""A forest rewritten as tests of bytes, for bytewise.py.

A value's *code* is all that the trees can tell of it: its rank among their thresholds, or its
category. A *byte column* is a table's entry for each row's code. Each split then asks whether a
byte, under a mask, is above a cut:

- A column for thresholds serves up to 254 of them, with missing values either lowest or highest.
- A column for sets of categories serves up to 7, with a bit for each.
"""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.cpu.ranks import fill_search_tree
from gbdt_gpu.backends.cpu.runtime.compiling import allocating, inline
from gbdt_gpu.backends.records import SET_WORDS, Forest

# A leaf's number is a byte.
MOST_LEAVES = 256
# How a tree finds its rows' leaves. Each is explained in bytewise.py.
WALKED, BY_SPLITS, BY_MASKED_SPLITS, BY_LOOKUP = range(4)
N_CATEGORIES = 32 * SET_WORDS
_CUTS, _SETS, _LOWEST, _HIGHEST, _WHOLE_BYTE = 254, 7, -128, 127, -1
# A feature's tables grow with the square of its thresholds. Only an imported model has more.
_MOST_THRESHOLDS = 4096
_LOOKUP_BITS = 8
# A tree's lookup table has at most so many entries for each of its leaves.
_LOOKUP_ENTRIES = 8

# A feature as numbers, whose search tree (ranks.py) begins at `first` and has this `height`;
# or as categories, if that is 0. Missing values have the last code.
SOURCE = np.dtype([(name, "i8") for name in ("feature", "first", "height", "n_codes", "n_columns")])
# Rows at leaf `start` move on by `step` leaves if `columns[column] & mask > cut`.
TEST = np.dtype([("column", "i4"), ("mask", "i1"), ("cut", "i1"), ("start", "i1"), ("step", "i1")])
_LISTED = np.dtype([(name, "i8") for name in ("node", "depth", "child", "n_leaves", "start")])


class BytePlan(NamedTuple):
    sources: np.ndarray
    thresholds: np.ndarray
    # The columns' tables, end to end, those of one source together.
    tables: np.ndarray
    # For each tree: its method, and where its tests and its leaves' values begin.
    methods: np.ndarray
    first_test: np.ndarray
    first_value: np.ndarray
    tests: np.ndarray
    # At the first test of each depth: how many tests that depth has.
    widths: np.ndarray
    values: np.ndarray


def _threshold_columns(splits: np.ndarray, ranks: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """For one feature's splits and their thresholds' ranks: fill in the tests, and give tables."""
    keys, tests["column"] = np.unique(
        ranks // _CUTS * 2 + splits["missing_left"], return_inverse=True
    )
    tests["mask"], tests["cut"] = _WHOLE_BYTE, _LOWEST + ranks % _CUTS
    first_ranks, missing_left = np.divmod(keys[:, None], 2)
    present = _LOWEST + np.clip(np.arange(ranks.max() + 2) - first_ranks * _CUTS, 0, _CUTS)
    return np.hstack([present, np.where(missing_left, _LOWEST, _HIGHEST)])


def _set_columns(splits: np.ndarray, sets: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """The same for splits by categories."""
    keys = np.column_stack([sets[splits["set"]], splits["missing_left"]]).astype("<u4")
    keys, numbers = np.unique(keys.view(f"V{keys[0].nbytes}").ravel(), return_inverse=True)
    tests["column"], tests["mask"], tests["cut"] = numbers // _SETS, 1 << numbers % _SETS, 0
    bits = np.unpackbits(keys.view(np.uint8).reshape(len(keys), -1), axis=1, bitorder="little")
    shifts = (np.arange(len(keys)) % _SETS).astype(np.uint8)[:, None]
    goes_right = (1 - bits[:, : N_CATEGORIES + 1]) << shifts
    return np.add.reduceat(goes_right, np.arange(0, len(keys), _SETS), dtype=np.uint8)


def _columns(forest: Forest, inner: np.ndarray, tests: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """Fill in the tests of the `inner` nodes, and return the first three parts of a plan.

    None if a feature has too many thresholds.
    """
    keys = 2 * forest.nodes["feature"][inner].astype(np.int64) + (forest.nodes["set"][inner] > 0)
    order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
    keys, starts = np.unique(keys[order], return_index=True)
    sources, thresholds, tables = np.zeros(len(keys), SOURCE), [np.empty(0)], []
    n_columns = n_thresholds = 0
    for source, key, members in zip(sources, keys, np.split(inner[order], starts[1:]), strict=True):
        splits, of_source = forest.nodes.take(members), np.zeros(len(members), TEST)
        source["feature"], by_categories = divmod(key, 2)
        if by_categories:
            table = _set_columns(splits, forest.sets, of_source)
        else:
            distinct, ranks = np.unique(splits["threshold"], return_inverse=True)
            if len(distinct) > _MOST_THRESHOLDS:
                return None
            table = _threshold_columns(splits, ranks, of_source)
            source["first"], source["height"] = n_thresholds, len(distinct).bit_length()
            thresholds.append(np.empty(1 << len(distinct).bit_length()))
            fill_search_tree(distinct, thresholds[-1])
            n_thresholds += len(thresholds[-1])
        source["n_columns"], source["n_codes"] = table.shape
        of_source["column"] += n_columns
        tests.view(np.int64)[members] = of_source.view(np.int64)
        tables.append(table.astype(np.int8).ravel())
        n_columns += len(table)
    return sources, np.concatenate(thresholds), np.concatenate(tables)


@inline
def _list_splits(
    nodes: np.ndarray, by_node: np.ndarray, root: int, plan: BytePlan, tree: int, listed: np.ndarray
) -> int:
    """Fill in a tree's tests, breadth first, and its leaves' values, from left to right.

    Returns the number of tests. `listed` is space for a _LISTED for each node.
    """
    first_test, values = plan.first_test[tree], plan.values[plan.first_value[tree] :]
    listed[0].node, listed[0].depth, listed[0].start, size, index = root, 0, 0, 1, 0
    while index < size:
        entry, index = listed[index], index + 1
        entry.child = size if nodes[entry.node].left != entry.node else 0
        for side in range(2 * (entry.child > 0)):
            listed[size].node, listed[size].depth = nodes[entry.node].left + side, entry.depth + 1
            size += 1
    for index in range(size - 1, -1, -1):
        child = listed[index].child
        listed[index].n_leaves = listed[child].n_leaves + listed[child + 1].n_leaves if child else 1
    at, first_of_depth, depth = first_test, first_test, 0
    for entry in listed[:size]:
        if not entry.child:
            values[entry.start] = nodes[entry.node].value
            continue
        left, right = listed[entry.child], listed[entry.child + 1]
        left.start, right.start = entry.start, entry.start + left.n_leaves
        plan.tests[at] = by_node[entry.node]
        plan.tests[at].start, plan.tests[at].step = entry.start, left.n_leaves
        if entry.depth > depth:
            first_of_depth, depth = at, entry.depth
        at += 1
        plan.widths[first_of_depth] = at - first_of_depth
    return at - first_test  # type: ignore[no-any-return]


@inline
def _position_of(test: np.void, among: np.ndarray) -> int:
    for position in range(len(among)):
        other = among[position]
        if (
            other.column == test["column"]
            and other.cut == test["cut"]
            and other.mask == test["mask"]
        ):
            return position
    return len(among)


@inline
def _list_distinct(tests: np.ndarray, out: np.ndarray) -> int:
    """As many as `out` can hold."""
    count = 0
    for index in range(len(tests)):
        if count < len(out) and _position_of(tests[index], out[:count]) == count:
            out[count] = tests[index]
            out[count].step = 1 << count
            count += 1
    return count


@allocating
def _fill_trees(nodes: np.ndarray, by_node: np.ndarray, roots: np.ndarray, plan: BytePlan) -> None:
    """Choose the method of each tree that is not WALKED, and fill in its tests and values."""
    listed, distinct = np.empty(2 * MOST_LEAVES, _LISTED), np.empty(_LOOKUP_BITS + 1, TEST)
    for tree, root in enumerate(roots):
        tests, values = plan.tests[plan.first_test[tree] :], plan.values[plan.first_value[tree] :]
        n_tests = n_values = 0
        if plan.methods[tree] != WALKED:
            n_tests = _list_splits(nodes, by_node, root, plan, tree, listed)
            n_values, n_bits = n_tests + 1, _list_distinct(tests[:n_tests], distinct)
            for test in tests[:n_tests]:
                if test.mask != _WHOLE_BYTE:
                    plan.methods[tree] = BY_MASKED_SPLITS
            if 1 << n_bits <= min(MOST_LEAVES, _LOOKUP_ENTRIES * n_values):
                plan.methods[tree], n_tests, n_values = BY_LOOKUP, n_bits, 1 << n_bits
                for bit in range(n_bits):
                    plan.widths[plan.first_test[tree]] = n_bits
                    tests[bit] = distinct[bit]
                for outcomes in range(n_values):
                    node = root
                    while nodes[node].left != node:
                        bit = _position_of(by_node[node], distinct[:n_bits])
                        node = np.int64(nodes[node].left) + (outcomes >> bit & 1)
                    values[outcomes] = nodes[node].value
        plan.first_test[tree + 1] = plan.first_test[tree] + n_tests
        plan.first_value[tree + 1] = plan.first_value[tree] + n_values


def plan_for(forest: Forest) -> BytePlan | None:
    """None unless some tree is small enough and has a split, and the thresholds are few enough."""
    nodes, sizes = forest.nodes, np.diff(forest.roots, append=len(forest.nodes))
    fits = sizes < 2 * MOST_LEAVES
    inner = np.flatnonzero((nodes["left"] != np.arange(len(nodes))) & fits.repeat(sizes))
    if not len(inner):
        return None
    by_node, most_values = np.zeros(len(nodes), TEST), _LOOKUP_ENTRIES * (sizes[fits] // 2 + 1)
    if (columns := _columns(forest, inner, by_node)) is None:
        return None
    sources, thresholds, tables = columns
    plan = BytePlan(
        sources=sources,
        thresholds=thresholds,
        tables=tables,
        methods=np.where(fits, BY_SPLITS, WALKED),
        first_test=np.zeros(len(sizes) + 1, np.int64),
        first_value=np.zeros(len(sizes) + 1, np.int64),
        tests=np.empty(len(inner), TEST),
        widths=np.empty(len(inner), np.uint8),
        values=np.empty(np.minimum(most_values, MOST_LEAVES).sum()),
    )
    _fill_trees(nodes, by_node, forest.roots, plan)
    return plan
