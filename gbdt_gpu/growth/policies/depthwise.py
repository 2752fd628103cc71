"""One depth after another."""

from collections.abc import Iterator

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.growth.compiling import Step
from gbdt_gpu.growth.policies.base import (
    AnySearch,
    Batching,
    DepthQueue,
    Policy,
    QueuedDemand,
    register,
)
from gbdt_gpu.growth.pool import release


@Step
def _next_depth(states: np.ndarray, owners: np.ndarray, batching: Batching) -> int:
    """The open leaves. Those for which a tree has no splits left are closed."""
    n_splits, count = batching.numbers, 0
    for output in range(batching.n_outputs):
        n_splits[output] = 0
    for node in range(len(states)):
        n_splits[states[node]["output"]] += int(states[node]["left"] != NONE)
    for node in range(len(states)):
        state = states[node]
        if not state["gain"] > 0 or state["left"] != NONE:
            continue
        if not batching.limits_leaves or n_splits[state["output"]] < batching.max_splits:
            n_splits[state["output"]] += 1
            batching.batch[count] = node
            count += 1
        else:
            state["gain"] = 0.0
            release(state, owners)
    return count


@register
class DepthWise(Policy[AnySearch]):
    """Split every node that gains; from the left, if there are too few leaves to go round."""

    name = "depthwise"
    next_batch = _next_depth

    def queued_demand(self) -> QueuedDemand | None:
        return self._demand_of_all_depths()

    def queue(self, depths: DepthQueue) -> None:
        for _ in range(self.max_depth):
            depths.split_open(self.max_splits)

    def batches(self, search: AnySearch) -> Iterator[np.ndarray]:
        while len(batch := self._listed_batch(search)):
            yield batch
