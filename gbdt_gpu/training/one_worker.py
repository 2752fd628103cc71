"""Work on few rows that one worker does for all, since short fits would wait on the network."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.boosting import defaults
from gbdt_gpu.data.raw_data import RawData
from gbdt_gpu.data.table.host_tables import from_matrix
from gbdt_gpu.data.targets.targets import ROW_ARRAYS, Targets
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import Params

Result = TypeVar("Result")


def _values(table: Any) -> Any:
    """A matrix of only the table's rows."""
    if not isinstance(table, SparseTable):
        return table.read(slice(None))
    return table.matrix if table.kept is None else table.matrix[table.kept]


def _joined_table(like: Any, parts: Sequence[Any], order: np.ndarray) -> Any:
    if not isinstance(like, SparseTable):
        return from_matrix(np.concatenate(parts)[order])
    from scipy.sparse import vstack

    return replace(like, matrix=vstack(parts, "csr")[order], kept=None)


def _gathered(data: RawData, categorical: Sequence[int]) -> RawData:
    """The first worker gets all rows, in the table's order. The others keep theirs."""
    features, targets, collective = data.features, data.targets, data.targets.collective
    assert targets.shard
    order = targets.shard.order(np.arange(len(targets)))
    # Categories are coded first, since the matrix of floats would merge long integers.
    coded = {
        position: features.categories_of(position).shared(collective)
        for position in sorted({*features.coded, *categorical})
    }
    arrays: dict[Any, Any] = {position: column.codes for position, column in coded.items()}
    arrays |= {name: a for name in ROW_ARRAYS if (a := getattr(targets, name)) is not None}
    parts = collective.gather_on_first((_values(features.table), arrays))
    if collective.rank:
        return data
    matrices, arrays_by_worker = zip(*parts, strict=True)
    joined: dict[Any, Any] = {
        key: np.concatenate([part[key] for part in arrays_by_worker], -1).take(order, -1)
        for key in arrays
    }
    features = replace(
        features,
        table=_joined_table(features.table, matrices, order),
        coded={at: replace(column, codes=joined.pop(at)) for at, column in coded.items()},
    )
    targets = replace(targets, **joined, shard=None)
    return replace(data, features=features, targets=targets, all_targets=targets)


def on_one_worker(
    work: Callable[..., Result], sets: Sequence[RawData], categorical: Sequence[int]
) -> Result:
    """Every worker gets `work(*sets)`, as one process with all their rows would compute it.

    The sets have the same columns, of which some numeric ones may be `categorical`.
    """
    collective = sets[0].targets.collective
    if not sets[0].targets.shard:
        return work(*sets)
    whole_sets = [_gathered(data, categorical) for data in sets]
    result: Result = collective.gather(None if collective.rank else work(*whole_sets))[0]
    return result


def is_for_one_worker(
    params: Params, data: RawData, valid: Sequence[RawData], init_model: Ensemble | None
) -> bool:
    """Whether the trials would take all the rows, so that their worker may as well do the fit."""
    if "n_estimators" not in params.unset:
        return False
    if init_model:
        n_outputs = len(init_model.base_scores)
    else:
        n_outputs = find_objective(params.objective).count_outputs(params, data.all_targets)
    shape = defaults.Shape(
        n_rows=max(rows.all_targets.n_total for rows in (data, *valid)),
        n_columns=data.n_columns,
        n_outputs=n_outputs,
        # These have no say in the trials' rows.
        has_classes=False,
        mean_weight=1.0,
        n_dates=0,
        categories=(),
    )
    return defaults.trial_rows(shape) == shape.n_rows


@dataclass(frozen=True)
class _WholeTargets(Targets):
    """Those of all rows. Their collective has one worker, and tells if the fit is called off."""

    lone_worker: Collective = ALONE

    @property
    def collective(self) -> Collective:
        return self.lone_worker


def as_whole(share: RawData) -> RawData:
    """A lone worker's share as the table of one process, whose fit need not stop for sums."""

    def whole(targets: Targets) -> Targets:
        values = {field.name: getattr(targets, field.name) for field in fields(Targets)}
        return replace(_WholeTargets(**values, lone_worker=targets.collective), shard=None)

    return replace(share, targets=whole(share.targets), all_targets=whole(share.all_targets))
