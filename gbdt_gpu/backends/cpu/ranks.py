"""How many thresholds lie below each of some values, by a search without branches.

The thresholds form a binary tree with entry 1 as its root, and 2i and 2i + 1 below entry i. A step
is then pure arithmetic. In a search of the sorted thresholds it would be a choice, which for many
CPUs LLVM turns into a branch that is mispredicted half the time.
"""

import numpy as np

from gbdt_gpu.backends.cpu.runtime.compiling import inline, jit, unsigned


@inline
def height_for(n_thresholds: int) -> int:
    height = 0
    while n_thresholds >> height:
        height += 1
    return height


@jit
def fill_search_tree(thresholds: np.ndarray, tree: np.ndarray) -> None:
    """From sorted thresholds. It takes `2 ** height_for(len(thresholds))` entries."""
    height = height_for(len(thresholds))
    for depth in range(height):
        for index in range(1 << depth):
            rank = ((2 * index + 1) << height - depth - 1) - 1
            tree[(1 << depth) + index] = thresholds[rank] if rank < len(thresholds) else np.inf


@inline
def fill_ranks(tree: np.ndarray, height: int, values: np.ndarray, ranks: np.ndarray) -> None:
    """Four searches go together, so that their loads overlap. The number of `values` must be a
    multiple of four. A NaN has rank 0.
    """
    first_leaf = unsigned(1 << height)
    for i in range(0, len(values), 4):
        four, out = values[i:], ranks[i:]
        x0, x1, x2, x3 = four[0], four[1], four[2], four[3]
        a = b = c = d = unsigned(1)
        for _ in range(height):
            a, b = a + a + unsigned(tree[a] < x0), b + b + unsigned(tree[b] < x1)
            c, d = c + c + unsigned(tree[c] < x2), d + d + unsigned(tree[d] < x3)
        out[0], out[1] = a - first_leaf, b - first_leaf
        out[2], out[3] = c - first_leaf, d - first_leaf
