"""One split for each depth, as CatBoost grows.

Each depth takes the candidate whose gains, summed over its leaves, are highest. A leaf that would
not gain by it, or that it would leave with too small a child, stays whole and waits for the next.
"""

from collections.abc import Iterator

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.policies.base import Batching, DepthQueue, Policy, QueuedDemand, register
from gbdt_gpu.growth.search import Search
from gbdt_gpu.growth.tallies import catch_up
from gbdt_gpu.params import Params


@Step
def _leaves_by_output(states: np.ndarray, owners: np.ndarray, batching: Batching) -> int:
    """The open leaves, in a counting sort. Of these, a batch is those that take the split."""
    if states[len(states) - 1]["depth"] == batching.max_depth:
        return 0
    starts, count = batching.numbers, 0
    for output in range(batching.n_outputs):
        starts[output] = 0
    for node in range(len(states)):
        state = states[node]
        starts[state["output"]] += int(state["gain"] > 0 and state["left"] == NONE)
    for output in range(batching.n_outputs):
        starts[output], count = count, count + starts[output]
    for node in range(len(states)):
        state = states[node]
        if state["gain"] > 0 and state["left"] == NONE:
            batching.batch[starts[state["output"]]] = node
            starts[state["output"]] += 1
    return count


@register
class Symmetric(Policy[Search]):
    name = "symmetric"
    shares_splits = True
    next_batch = _leaves_by_output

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
        while len(leaves := self._listed_batch(search)) and len(batch := search.share(leaves)):
            yield batch
            waiting = leaves[: catch_up(nodes.states[: nodes.size], leaves)]
            if search.rules.vary and nodes.depth[nodes.size - 1] != self.max_depth:
                search.search_nodes(waiting)  # the new depth may have other features
        nodes.renumber()
