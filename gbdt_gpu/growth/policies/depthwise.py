"""One depth after another."""

from collections.abc import Iterator

import numpy as np

from gbdt_gpu.growth.policies.base import AnySearch, DepthQueue, Policy, QueuedDemand, register


@register
class DepthWise(Policy[AnySearch]):
    """Split every node that gains; from the left, if there are too few leaves to go round."""

    name = "depthwise"

    def queued_demand(self) -> QueuedDemand | None:
        return self._demand_of_all_depths()

    def queue(self, depths: DepthQueue) -> None:
        for _ in range(self.max_depth):
            depths.split_open(self.max_splits)

    def batches(self, search: AnySearch) -> Iterator[np.ndarray]:
        nodes = search.nodes
        remaining = np.full(nodes.n_outputs, self.max_splits)
        while len(batch := nodes.open()):
            if not self.limits_leaves:
                yield batch
                continue
            # A depth's nodes are in the order of their outputs.
            output = nodes.output[batch]
            fits = np.arange(len(batch)) - np.searchsorted(output, output) < remaining[output]
            remaining -= np.bincount(output[fits], minlength=len(remaining))
            if not fits.all():
                nodes.gain[batch[~fits]] = 0
                search.pool.release(batch[~fits])
            yield batch[fits]
