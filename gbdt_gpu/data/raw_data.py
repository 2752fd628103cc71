"""Labelled rows whose columns' values are at hand: in memory, on disk, or as a worker's shard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.backends.tables import AnyTable
from gbdt_gpu.data.binning.binned_table import BinnedTable, bin_table
from gbdt_gpu.data.binning.bins import refuse_merged_integers
from gbdt_gpu.data.binning.paging import Budget
from gbdt_gpu.data.digests import digest_of
from gbdt_gpu.data.encoding.encoder import Encoding, encode, fit_features
from gbdt_gpu.data.encoding.model_columns import ModelColumns, Notation
from gbdt_gpu.data.encoding.parsing_text import Parsed, parse_for_training
from gbdt_gpu.data.encoding.training_on import EarlierTrees, extend_encoding
from gbdt_gpu.data.groups_and_times import as_column, with_groups_and_times
from gbdt_gpu.data.table.host_tables import for_backend, home_gpu
from gbdt_gpu.data.table.inputs import InputTable, as_input
from gbdt_gpu.data.table.sentinels import without_sentinels
from gbdt_gpu.data.targets.identifiers import queries_of_sizes
from gbdt_gpu.data.targets.targets import Targets, as_weights
from gbdt_gpu.data.training_data import BinnedFeatures, TrainingData, storage_key
from gbdt_gpu.params import Params

_MAX_ROWS = 2**31 - 1


def check_n_rows(n_rows: int) -> None:
    if not 0 < n_rows <= _MAX_ROWS:
        raise ValueError(f"X must have from 1 to {_MAX_ROWS:,} rows, got {n_rows:,}")


def _without_zero_weights(features: InputTable, targets: Targets) -> tuple[InputTable, Targets]:
    if targets.weights is None or not targets.collective.max(not targets.weights.all()):
        return features, targets
    if not targets.collective.max(targets.weights.any()):
        raise ValueError("all weights are zero, which leaves no row to train on")
    weighted_rows = np.flatnonzero(targets.weights)
    return features.select(weighted_rows), targets.select(weighted_rows)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RawData(TrainingData):
    """Training data that still has its columns' values, and so can be encoded and binned anew."""

    features: InputTable

    @classmethod
    def of(cls, features: InputTable, all_targets: Targets) -> "RawData":
        features, targets = _without_zero_weights(features, all_targets)
        return cls(features=features, targets=targets, all_targets=all_targets)

    @classmethod
    def read(
        cls,
        X: Any,
        y: Any,
        weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        group: Any = None,
        event: Any = None,
        groups: Any = None,
        time: Any = None,
    ) -> "RawData":
        """From the arguments of `Dataset`."""
        features = as_input(X)
        n_rows = features.n_rows
        check_n_rows(n_rows)
        if group is not None:
            if qid is not None:
                raise ValueError("give qid or group, not both")
            qid = queries_of_sizes(group, n_rows)
        targets = Targets.read(n_rows, y, weight, base_margin, qid, event)
        return cls.of(features, with_groups_and_times(targets, features, groups, time))

    @property
    def column_names(self) -> tuple[str, ...] | None:
        return self.features.names

    @property
    def n_columns(self) -> int:
        return self.features.n_columns

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.features.table, SparseTable)

    @property
    def gpu(self) -> int | None:
        return home_gpu(self.features.table)

    def stored_missing(self, zero_as_missing: bool) -> frozenset[str]:
        if not isinstance(self.features.table, SparseTable):
            return frozenset()
        values = self.features.table.matrix.data
        stored = {"nan"} if np.isnan(values.min(initial=0)) else set()
        stored |= {"zero"} if zero_as_missing and not values.all() else set()
        return frozenset().union(*self.targets.collective.gather(sorted(stored)))

    def digest(self) -> str:
        return digest_of(self.features, self.targets)

    def subset(self, rows: np.ndarray) -> "RawData":
        """`rows` count among those whose weight is not zero."""
        targets = self.targets.select(rows)
        features = self.features.select(rows)
        return replace(self, features=features, targets=targets, all_targets=targets)

    def with_groups(self, groups: Any) -> "RawData":
        """`groups` is an array that has the rows of weight zero too."""
        all_targets = with_groups_and_times(
            self.all_targets, self.features, as_column(groups, "groups", len(self.all_targets))
        )
        targets = all_targets.select(np.flatnonzero(all_targets.weights_or_ones))
        return replace(self, targets=targets, all_targets=all_targets)

    def reweighted(self, factors: np.ndarray) -> "RawData":
        weights = self.targets.weights
        with np.errstate(over="ignore"):
            weights = as_weights(factors if weights is None else weights * factors, len(factors))
        all_targets = replace(self.targets, weights=weights)
        features, targets = _without_zero_weights(self.features, all_targets)
        return replace(self, features=features, targets=targets, all_targets=all_targets)

    def weighted_by_class(self, factors: np.ndarray) -> "RawData":
        """`factors` has one for each class."""
        return self.reweighted(factors[self.targets.labels[0].astype(np.intp)])

    def written_in(self, notation: Notation) -> "RawData":
        """Without the values that stand for missing ones. A model of it keeps the notation."""
        if notation == self.notation:
            return self
        features = without_sentinels(self.features, notation.missing_words)
        return replace(self, features=features, notation=notation)

    def for_first_fit(self, params: Params) -> "RawData":
        if not self.features.coded:
            return self
        declared = self.declared_categorical(params)
        cache = self.cache
        if cache.parsed_with != declared:
            parsed = parse_for_training(
                self.features, declared, self.notation.missing_words, self.targets.collective
            )
            cache.parsed = None if parsed.features is self.features else _with_parsed(self, parsed)
            cache.parsed_with = declared
        return cache.parsed if isinstance(cache.parsed, RawData) else self

    def arranged(self, names: Sequence[str] | None, n_columns: int) -> "RawData":
        """With another table's columns, in its order."""
        return replace(self, features=self.features.arranged(names, n_columns))

    def with_columns_of(self, model: ModelColumns) -> "RawData":
        data = self.arranged(model.names, model.n_columns)
        # Rows that the command has read have the model's notation already, and maybe more.
        if data.notation == Notation():
            data = data.written_in(model.notation)
        model = model._replace(notation=data.notation)
        return _with_parsed(data, model.parse_text(data.features, data.targets.collective))

    def encoded(self, model: ModelColumns, backend: Backend) -> AnyTable:
        """The features as a model sees them in prediction."""
        data = self.arranged(model.names, model.n_columns)
        parsed = model.parse_text(data.written_in(model.notation).features, self.targets.collective)
        return for_backend(encode(parsed.features, model.encoding), backend)

    def binned(
        self,
        backend: Backend,
        params: Params,
        *,
        means_of: str | None = None,
        budget: Budget | None = None,
        earlier: EarlierTrees | None = None,
    ) -> BinnedFeatures:
        features, targets, cache = self.features, self.targets, self.cache

        def bins_of(values: AnyTable, encoding: Encoding) -> BinnedTable:
            category_counts = encoding.category_counts(params.max_bin)
            return bin_table(backend, values, targets, params, category_counts, budget)

        def settings_of(encoding: Encoding) -> object:
            storage = storage_key(backend, budget)
            only_sets = means_of is None and bool(encoding.categories)
            return storage, only_sets, self.bin_settings(params, means_of, encoding)

        if earlier:
            encoding, values, barred = extend_encoding(features, targets, params, means_of, earlier)
            values = for_backend(values, backend)
            return BinnedFeatures(encoding, bins_of(values, encoding), values, barred)
        is_current = cache.binned and cache.binned_with == settings_of(cache.binned.encoding)
        if cache.binned and is_current and (budget or not cache.binned.table.pages):
            return cache.binned
        cache.binned = None  # free the old bins first
        features = features.with_categories(self.declared_categorical(params))
        encoding, made = fit_features(features, targets, params, means_of)
        bins = bins_of(for_backend(encoding.table(features, made), backend), encoding)
        refuse_merged_integers(features, bins.layout)
        cache.binned, cache.binned_with = BinnedFeatures(encoding, bins), settings_of(encoding)
        return cache.binned


def _with_parsed(data: RawData, parsed: Parsed) -> RawData:
    notation = data.notation.updated(parsed.styles, parsed.units)
    return replace(data, features=parsed.features, notation=notation)


def refuse_without_values(purpose: str) -> NoReturn:
    raise ValueError(f"a saved dataset has only bins, and {purpose} needs the raw table")


def require_raw(data: TrainingData, purpose: str) -> RawData:
    """For work that needs the columns' values, and not only their bins."""
    return data if isinstance(data, RawData) else refuse_without_values(purpose)
