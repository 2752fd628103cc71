"""What a fit, or a refit, works out from its rows before the first round."""

import socket

from gbdt_gpu.backends import host_memory
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.boosting.sampling import RowSampler
from gbdt_gpu.data.binning.paging import Budget
from gbdt_gpu.data.targets.rows import TargetRows
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.data.targets.weights import with_capped_weights
from gbdt_gpu.growth.policies import POLICIES
from gbdt_gpu.objectives import Objective


def _share_of_host(targets: Targets) -> float:
    """The workers of one machine divide its memory as they do its rows."""
    name, n_rows = socket.gethostname(), max(1, len(targets))
    by_worker = targets.collective.gather((name, n_rows))
    on_machine = sum(count for machine, count in by_worker if machine == name)
    return float(host_memory.host_bytes() * (n_rows / on_machine))


def _most_histograms(objective: Objective, n_rows: int) -> int:
    params = objective.params
    demand = POLICIES[params.grow_policy](params.max_depth, params.max_leaves, n_rows).demand()
    n_trees = 1 if objective.has_vector_leaves else objective.n_outputs
    counts_rows = (params.min_child_samples or 1) > 1
    return n_trees * demand.histograms * (1 + counts_rows)


def memory_budget(backend: Backend, objective: Objective, targets: Targets) -> Budget:
    params = objective.params
    if backend.uses_host_memory:
        host_memory.require_for_fit(len(targets), objective.n_outputs * params.n_fits)
    needs_derivatives = params.algorithm == "friedman" or objective.has_vector_leaves
    row_bytes = host_memory.row_bytes(
        objective.n_outputs,
        built_in=objective.built_in and not needs_derivatives,
        weighted=targets.weights is not None,
    )
    most_sampled = RowSampler(params, targets.n_total).most_rows(len(targets))
    return Budget(
        limit=params.memory_limit,
        host=_share_of_host(targets),
        row_bytes=row_bytes,
        n_fits=params.n_fits,
        sample_rows=0 if backend.uses_host_memory else most_sampled,
        n_histograms=0
        if backend.uses_host_memory
        else _most_histograms(objective, targets.n_total),
    )


def without_dwarfing_weights(
    backend: Backend, objective: Objective, rows: TargetRows
) -> TargetRows:
    """For what is settled once for all rows, in which a few huge weights should have no say."""
    targets = rows.targets
    capped = with_capped_weights(targets, objective.strata(targets))
    is_dwarfed = capped is not targets and capped.mean_weight < targets.mean_weight / 2
    return TargetRows(backend.vectors, capped) if is_dwarfed else rows
