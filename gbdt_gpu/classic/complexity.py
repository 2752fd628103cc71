"""Cost-complexity pruning: the splits that are worth a cost of alpha for each leaf they add."""

import heapq

import numpy as np

from gbdt_gpu.backends.records import NONE


def weakest_links(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The alpha from which each node is a leaf; and each step of pruning's alpha and lost gain.

    Going up the tree, a node gets its subtrees' steps. Those whose alpha is no lower than its own
    would come too late, since it goes first and takes them along, so they join its step.
    """
    left, gains, total = nodes["left"].tolist(), nodes["gain"].tolist(), float(nodes["hessian"][0])
    alphas = [0.0] * len(left)
    # A heap for each node, of (-alpha, gain, splits).
    steps: dict[int, list[tuple[float, float, int]]] = {}
    for node in np.flatnonzero(nodes["left"] != NONE)[::-1].tolist():
        fewer, heap = sorted((steps.pop(left[node] + side, []) for side in range(2)), key=len)
        for step in fewer:
            heapq.heappush(heap, step)
        gain, count = gains[node] / total, 1
        while heap and -heap[0][0] >= gain / count:
            _, more, splits = heapq.heappop(heap)
            gain, count = gain + more, count + splits
        alphas[node], steps[node] = gain / count, heap
        heapq.heappush(heap, (-alphas[node], gain, count))
    path = np.array(sorted(steps.get(0, []), reverse=True)).reshape(-1, 3)
    return np.array(alphas), -path[:, 0], path[:, 1]
