"""Labelled rows, as a fit sees them wherever they come from.

`RawData` (raw_data.py) has the columns' values: in memory, in batches on disk, or as one worker's
shard. Those differ only in their `Table`. `SavedBins` (training/saved_bins.py) has only the bins.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple, Self

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.data.binning.binned_table import BinnedTable
from gbdt_gpu.data.binning.paging import Budget
from gbdt_gpu.data.binning.sample import SAMPLE_ROWS
from gbdt_gpu.data.encoding.arithmetic import arithmetic_of
from gbdt_gpu.data.encoding.encoder import SETS, Encoding
from gbdt_gpu.data.encoding.model_columns import ModelColumns, Notation
from gbdt_gpu.data.encoding.training_on import EarlierTrees
from gbdt_gpu.data.targets.classes import as_array
from gbdt_gpu.data.targets.identifiers import class_numbers
from gbdt_gpu.data.targets.targets import Targets
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import Column, positions

# The parameters that decide the bins of any table.
_BINNING_PARAMS = (
    "max_bin",
    "enable_bundle",
    "max_conflict_rate",
    "zero_as_missing",
    "calendar_parts",
    "max_cat_pairs",
)


class BinnedFeatures(NamedTuple):
    """The bins that a fit grows its trees on, and the encoding that made their features."""

    encoding: Encoding
    table: BinnedTable
    # After earlier trees: the features' values, for those trees to score.
    values: AnyTable | None = None
    # And their statistics that no new tree may split, since a row's label may be in such a mean.
    barred: tuple[int, ...] = ()


def storage_key(backend: Backend, budget: Budget | None) -> tuple[str, Budget | None]:
    """Where bins are held. A later fit can reuse them only if its key is the same."""
    return backend.name, budget if budget and budget.limit else None


class FitCache:
    """The bins and the parsed text of the last fit, each with the settings that made it."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.binned: BinnedFeatures | None = None
        self.binned_with: object = None
        self.parsed: TrainingData | None = None
        self.parsed_with: object = None

    def __reduce__(self) -> tuple[Any, ...]:
        return FitCache, ()  # the bins may be on a device


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class TrainingData(ABC):
    """A table with its targets, which can be binned for a fit."""

    # Of the rows whose weight is not zero, which are the only ones that a fit sees.
    targets: Targets
    # Of all rows, so that errors can name rows as the user counts them.
    all_targets: Targets
    notation: Notation = Notation()
    # If there are any, the labels are indices of these.
    classes: tuple[Any, ...] | None = None
    # What the rows were read with. They stand in for parameters that are not given.
    default_objective: str | None = None
    categorical_features: Sequence[Column] = ()
    # A changed copy starts with an empty one.
    cache: FitCache = field(init=False, default_factory=FitCache)

    @property
    @abstractmethod
    def column_names(self) -> tuple[str, ...] | None: ...

    @property
    @abstractmethod
    def n_columns(self) -> int: ...

    @property
    @abstractmethod
    def is_sparse(self) -> bool: ...

    @property
    def gpu(self) -> int | None:
        """The number of the GPU that holds the table, if one does."""
        return None

    @abstractmethod
    def stored_missing(self, zero_as_missing: bool) -> frozenset[str]:
        """The missing values that a sparse matrix stores, on any worker: "nan" and "zero"."""

    @abstractmethod
    def digest(self) -> str:
        """A hash by which a checkpoint knows its rows."""

    @abstractmethod
    def for_first_fit(self, params: Params) -> "TrainingData":
        """With text as the numbers or times that it spells, judged by the whole columns."""

    @abstractmethod
    def with_columns_of(self, model: ModelColumns) -> "TrainingData":
        """With a model's columns, in its order, and with text read as it was in training."""

    @abstractmethod
    def binned(
        self,
        backend: Backend,
        params: Params,
        *,
        means_of: str | None = None,
        budget: Budget | None = None,
        earlier: EarlierTrees | None = None,
    ) -> BinnedFeatures:
        """Encode the columns as features, and bin those.

        `means_of` says what target statistics average; without it, categories are split by sets.
        Without a `budget`, the bins are not paged.
        """

    def declared_categorical(self, params: Params) -> list[int]:
        """The positions of the columns that the user has called categorical, or free text."""
        return self._named("categorical_features", params) + self._named("text_features", params)

    def _named(self, parameter: str, params: Params) -> list[int]:
        columns = getattr(params, parameter) or ()
        return sorted(set(positions(parameter, columns, self.n_columns, self.column_names)))

    def bin_settings(
        self, params: Params, means_of: str | None, encoding: Encoding
    ) -> dict[str, Any]:
        """The settings on which the bins of this `encoding` depend. A saved dataset stores them."""
        settings = {name: getattr(params, name) for name in _BINNING_PARAMS}
        settings["categorical_features"] = self._named("categorical_features", params)
        is_automatic = params.text_features is None
        settings["text_features"] = None if is_automatic else self._named("text_features", params)
        arithmetic = arithmetic_of(params, self.n_columns, self.column_names)
        settings["arithmetic_features"] = list(map(list, arithmetic)) or None
        has_statistics = encoding.pairs or any(lookup.kind != SETS for lookup in encoding.lookups)
        if encoding.categories:
            settings["max_cat_to_sets"] = params.max_cat_to_sets
        is_random = has_statistics or self.targets.n_total > SAMPLE_ROWS
        settings["random_state"] = params.random_state if is_random else 0
        settings["an objective of"] = means_of if has_statistics else None
        return settings

    def with_classes(self, classes: Sequence[Any] | None) -> Self:
        """With labels as indices of a model's `classes`. Text can only have come as indices."""
        if classes is None or tuple(classes) == (self.classes or tuple(range(len(classes)))):
            return self
        if not self.classes and not isinstance(classes[0], int | float | Decimal):
            return self

        def renumbered(targets: Targets) -> Targets:
            labels = targets.labels.T
            if self.classes:  # a file may lack some of the model's
                labels = as_array(self.classes)[labels.astype(np.intp)]
            return replace(targets, labels=class_numbers(labels, classes)[None] * 1.0)

        return replace(
            self,
            targets=renumbered(self.targets),
            all_targets=renumbered(self.all_targets),
            classes=tuple(classes),
        )
