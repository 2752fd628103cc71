"""All that a user gives for each row beside its features, and the checks on it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.data.targets.exact_sums import exact_mean
from gbdt_gpu.data.targets.identifiers import as_groups
from gbdt_gpu.data.targets.numeric import as_columns, as_vector, refuse_first, refuse_first_row
from gbdt_gpu.data.targets.shards import Shard

# The fields of `Targets` whose last axis is the rows.
ROW_ARRAYS = "labels", "weights", "offsets", "queries", "groups", "times"


def as_offsets(base_margin: Any, n_rows: int) -> np.ndarray:
    if isinstance(base_margin, int | float | np.number):
        base_margin = np.full(n_rows, base_margin)
    offsets = as_columns(base_margin, "base_margin", n_rows)
    refuse_first_row(~np.isfinite(offsets), offsets, "base_margin must be finite")
    return offsets


def start_scores(base_scores: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """The scores before any tree, shaped (outputs, rows)."""
    if len(offsets) not in (1, len(base_scores)):
        raise ValueError(
            f"base_margin has {len(offsets)} columns, but the model has {len(base_scores)} output"
            + "s" * (len(base_scores) > 1)
        )
    return base_scores[:, None] + offsets  # type: ignore[no-any-return]


def _as_labels(y: Any, event: Any, n_rows: int) -> np.ndarray:
    labels = as_columns(y, "y", n_rows)
    if not (is_allowed := np.isfinite(labels)).all():
        if len(labels) == 2:
            is_allowed[1] |= labels[1] == np.inf  # a time's upper bound
        refuse_first_row(~is_allowed, labels, "labels (y) must be finite")
    if event is None:
        return labels
    if len(labels) > 1:
        raise ValueError("with event, y must be one time for each row")
    events = as_vector(event, "event", n_rows)
    refuse_first((events != 0) & (events != 1), events, "event must be 1, or 0 for a censored row")
    return np.stack([labels[0], np.where(events == 1, labels[0], np.inf)])


def as_weights(weight: Any, n_rows: int) -> np.ndarray:
    weights = as_vector(weight, "weight", n_rows)
    bad = ~np.isfinite(weights) | (weights < 0)
    refuse_first(bad, weights, "weights must be finite and not negative")
    return weights


@dataclass(frozen=True)
class Targets:
    """The labels, weights, offsets and queries of a set of rows, as host arrays."""

    labels: np.ndarray  # (columns, rows)
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None  # from base_margin: (1 or outputs, rows)
    queries: np.ndarray | None = None  # for ranking: the number of each row's query
    # Whether the labels were made from times and events.
    censored: bool = False
    # If other workers have the rest of the rows.
    shard: Shard | None = None
    # If new rows will be of other groups, or later: each row's group as a key, and its time.
    groups: np.ndarray | None = None
    times: np.ndarray | None = None

    @classmethod
    def read(
        cls,
        n_rows: int,
        y: Any,
        weight: Any = None,
        base_margin: Any = None,
        qid: Any = None,
        event: Any = None,
    ) -> "Targets":
        """From the arguments of `Dataset`, which are checked."""
        return cls(
            labels=_as_labels(y, event, n_rows),
            weights=None if weight is None else as_weights(weight, n_rows),
            offsets=None if base_margin is None else as_offsets(base_margin, n_rows),
            queries=None if qid is None else as_groups(qid, "qid", n_rows),
            censored=event is not None,
        )

    def __len__(self) -> int:
        return self.labels.shape[1]

    def select(self, rows: np.ndarray) -> "Targets":
        arrays = {name: getattr(self, name) for name in ROW_ARRAYS}
        selected = {name: a.take(rows, -1) for name, a in arrays.items() if a is not None}
        return replace(self, **selected, shard=self.shard and self.shard.select(rows))

    @cached_property
    def extremes(self) -> np.ndarray:
        """The least and the greatest label on this worker; or none, without rows."""
        labels = self.labels
        return np.array([labels.min(), labels.max()] if labels.size else [])

    @property
    def collective(self) -> Collective:
        return self.shard.collective if self.shard else ALONE

    @property
    def n_total(self) -> int:
        """The number of rows on all workers together."""
        return self.shard.total if self.shard else len(self)

    def numbers(self, rows: slice = slice(None)) -> np.ndarray:
        """The numbers that some of these rows have in the whole table."""
        local = np.arange(*rows.indices(len(self)))
        return self.shard.numbers(local) if self.shard else local

    def mean(self, values: np.ndarray) -> float:
        """Weighted, and over all workers."""
        return exact_mean(values, self.weights, self.collective)

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def mean_weight(self) -> float:
        return 1.0 if self.weights is None else exact_mean(self.weights, None, self.collective)

    def start(self, base_scores: np.ndarray) -> np.ndarray:
        """The scores before any tree, shaped (outputs, rows)."""
        offsets = np.zeros((1, len(self))) if self.offsets is None else self.offsets
        return start_scores(base_scores, offsets)

    def bounds(self) -> np.ndarray:
        """The labels as survival times' lower and upper bounds. A lone negative one is censored."""
        if len(self.labels) == 2:
            return self.labels
        times = self.labels[0]
        return np.stack([np.abs(times), np.where(times < 0, np.inf, times)])
