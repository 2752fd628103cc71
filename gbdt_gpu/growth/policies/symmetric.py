"""One split for each depth, as CatBoost grows.

Each depth takes the candidate whose gains, summed over its leaves, are highest. A leaf that would
not gain by it, or that it would leave with too small a child, stays whole and waits for the next.
"""

from collections.abc import Iterator

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.data.targets.exact_sums import scale_exponent
from gbdt_gpu.growth.policies.base import DepthQueue, Policy, QueuedDemand, register
from gbdt_gpu.growth.search import Search
from gbdt_gpu.params import Params

_TALLY_BITS = 61


def _best_shared(search: Search, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each output, the place of the best feature, and its 2 * bin + missing_left."""
    nodes = search.nodes
    # Gains are summed as integers, in any order. No leaf adds more than its own best gain.
    output = nodes.output[leaves]
    largest = np.zeros(nodes.n_outputs)
    np.maximum.at(largest, output, nodes.gain[leaves])
    bound = largest * np.bincount(output, minlength=nodes.n_outputs)
    tally = search.tally(leaves, np.ldexp(1.0, scale_exponent(bound, _TALLY_BITS)))
    tally, layout = tally.reshape(nodes.n_outputs, -1), search.rules.layout
    starts, by_feature = 2 * layout.offsets, np.argsort(layout.features, kind="stable")
    places = by_feature[np.maximum.reduceat(tally, starts[:-1], axis=1)[:, by_feature].argmax(1)]
    best = [tally[k, starts[place] : starts[place + 1]].argmax() for k, place in enumerate(places)]
    return places, np.array(best)


@register
class Symmetric(Policy[Search]):
    name = "symmetric"
    shares_splits = True

    @staticmethod
    def check(params: Params) -> None:
        if params.max_depth < 1:
            raise ValueError("grow_policy 'symmetric' needs a max_depth of 1 or more")
        if params.max_leaves:
            raise ValueError("grow_policy 'symmetric' takes no max_leaves; set max_depth")
        if params.colsample_bynode < 1:
            raise ValueError(
                "grow_policy 'symmetric' takes no colsample_bynode; set colsample_bylevel"
            )

    def queued_demand(self) -> QueuedDemand | None:
        return self._demand_of_all_depths()

    def queue(self, depths: DepthQueue) -> None:
        for _ in range(self.max_depth):
            depths.split_alike()

    def batches(self, search: Search) -> Iterator[np.ndarray]:
        nodes = search.nodes
        for depth in range(1, self.max_depth + 1):
            if not len(leaves := nodes.open()):
                break
            places, candidates = _best_shared(search, leaves)
            batch = search.pinned(leaves, places, candidates)
            if not len(batch):
                break
            yield batch
            waiting = leaves[nodes.left[leaves] == NONE]
            nodes.depth[waiting] = depth
            if depth < self.max_depth:
                search.search_nodes(waiting)  # the new depth may have other features
        nodes.renumber()
