"""Labelled rows as a file of bins, without their raw values: writing one, and training on it."""

import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gbdt_gpu.backends import host_memory
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.data.binning.binned_table import BinnedTable
from gbdt_gpu.data.binning.paging import Budget
from gbdt_gpu.data.encoding.encoder import Encoding
from gbdt_gpu.data.encoding.feature_groups import makes_features, under_categories
from gbdt_gpu.data.encoding.model_columns import ModelColumns, Notation
from gbdt_gpu.data.encoding.statistics import COUNT
from gbdt_gpu.data.encoding.training_on import EarlierTrees
from gbdt_gpu.data.raw_data import refuse_without_values
from gbdt_gpu.data.table.host_tables import HostTable
from gbdt_gpu.data.table.temporary_files import reporting_full_disk
from gbdt_gpu.data.training_data import BinnedFeatures, TrainingData, storage_key
from gbdt_gpu.ensemble import binned_file
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import Location, PathLike, atomic_write, locate, require_writable
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import Params, parse_params
from gbdt_gpu.training.devices import choose_backend
from gbdt_gpu.training.prepare import with_defaults_of


def save_bins(data: TrainingData, path: PathLike, user_params: Mapping[str, Any]) -> None:
    require_writable(path)
    params = parse_params(with_defaults_of(data, user_params))
    # Every device gives the same bins, and the host's need no copying back.
    backend = choose_backend(params if params.device == "numpy" else replace(params, device="cpu"))
    digest = data.digest()
    data = data.for_first_fit(params)
    means_of = find_objective(params.objective).means_of
    budget = Budget(params.memory_limit, host_memory.host_bytes())
    binned = data.binned(backend, params, means_of=means_of, budget=budget)
    schema = Ensemble(
        objective=data.default_objective or "",
        base_scores=np.zeros(len(data.classes or [None])),
        trees=(),
        n_features=data.n_columns,
        feature_names=data.column_names,
        encoding=binned.encoding,
        classes=data.classes,
        params=data.bin_settings(params, means_of, binned.encoding),
        saw_sparse=data.is_sparse,
        stored_missing=data.stored_missing(binned.encoding.zero_as_missing),
        notation=data.notation,
    )
    table = binned.table
    store = table.pages.store if table.pages else None
    pages = (store.pages[index] for index in store.visit()) if store else [table.bins]
    with atomic_write(path) as file:
        contents = ((page.columns, page.sparse_bins) for page in pages)
        binned_file.write(file, schema, data.targets, digest, table.layout, contents)


class _UnsavedColumn:
    """Resuming goes by the bins, unless a threshold fits none. Then it would read this."""

    dtype = np.dtype(np.float32)

    def __getitem__(self, rows: Any) -> NoReturn:
        refuse_without_values("scoring a model")


def _open_seekable(path: Location) -> Any:
    """A remote file is copied, since a zip archive is read out of order."""
    if isinstance(path, Path):
        return path.open("rb")
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with reporting_full_disk():
        copy.writelines(path.blocks())
    return copy


def _with_version_1_counts_mended(encoding: Encoding) -> Encoding:
    """Mend the statistics of a version 1 schema, so that new rows get what the bins hold.

    In those, a count leaves its own row out, and a value of only one row is missing.
    """
    categories, lookups, pairs = dict(encoding.categories), [], []
    for lookup in encoding.lookups:
        if lookup.kind == COUNT:
            categories[lookup.column] = tuple(
                compress(encoding.categories[lookup.column], lookup.values > 1)
            )
        lookups.append(replace(lookup, values=lookup.values - (lookup.kind == COUNT)))
    for pair in encoding.pairs:
        if pair.kinds[-1] == COUNT:
            *means, counts = pair.values
            values = tuple(line[counts > 1] for line in (*means, counts - 1))
            pair = replace(pair, combinations=pair.combinations[counts > 1], values=values)
        pairs.append(pair)
    mended = replace(encoding, lookups=tuple(lookups), pairs=tuple(pairs))
    return under_categories(mended, categories)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SavedBins(TrainingData):
    path: Location
    file: binned_file.BinnedFile

    @classmethod
    def open(cls, path: PathLike) -> "SavedBins":
        location = locate(path).absolute()
        stream = _open_seekable(location)
        try:
            file = binned_file.BinnedFile(stream, path)
        except BaseException:
            stream.close()
            raise
        weakref.finalize(file, stream.close)
        return cls(
            path=location,
            file=file,
            targets=file.targets,
            all_targets=file.targets,
            notation=file.schema.notation,
            classes=file.schema.classes,
            default_objective=file.schema.objective or None,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedBins.open, (self.path,)

    @property
    def column_names(self) -> tuple[str, ...] | None:
        return self.file.schema.feature_names

    @property
    def n_columns(self) -> int:
        return self.file.schema.n_features

    @property
    def is_sparse(self) -> bool:
        return self.file.schema.saw_sparse

    def stored_missing(self, zero_as_missing: bool) -> frozenset[str]:
        return self.file.schema.stored_missing

    def digest(self) -> str:
        return self.file.digest

    def for_first_fit(self, params: Params) -> "SavedBins":
        return self

    def with_columns_of(self, model: ModelColumns) -> "SavedBins":
        names_differ = model.names and self.column_names and model.names != self.column_names
        lacks_notation = self.notation == Notation() != model.notation
        if model.n_columns != self.n_columns or names_differ or lacks_notation:
            refuse_without_values("a model with other columns")
        return self

    def binned(
        self,
        backend: Backend,
        params: Params,
        *,
        means_of: str | None = None,
        budget: Budget | None = None,
        earlier: EarlierTrees | None = None,
    ) -> BinnedFeatures:
        schema, cache = self.file.schema, self.cache
        for name, value in self.bin_settings(params, means_of, schema.encoding).items():
            if (recorded := schema.params.get(name)) != value:
                raise ValueError(
                    f"{self.path.name} was binned with {name} {recorded}, not {value}; "
                    "train with the same, or save the dataset again"
                )
        settings = storage_key(backend, budget)
        if cache.binned is None or cache.binned_with != settings:
            cache.binned = None  # free the old bins first
            encoding = _with_version_1_counts_mended(schema.encoding)
            cache.binned = BinnedFeatures(encoding, self._read(backend, budget))
            cache.binned_with = settings
        return self._resuming(cache.binned, earlier) if earlier else cache.binned

    def _read(self, backend: Backend, budget: Budget | None) -> BinnedTable:
        file, n_rows = self.file, len(self.targets)
        plan = budget and budget.plan(backend, file.layout, n_rows, file.n_sparse_values / n_rows)
        page_rows = plan.rows if plan else [slice(0, n_rows)]
        pages = (backend.adopt_bins(file.layout, *file.read(rows)) for rows in page_rows)
        bins = plan.stored(backend, pages) if plan and not plan.is_whole else next(pages)
        return BinnedTable(file.layout, bins)

    def _resuming(self, binned: BinnedFeatures, earlier: EarlierTrees) -> BinnedFeatures:
        """Enough for a checkpoint, whose trees go by these bins."""
        shape = len(self.targets), self.n_columns
        values = HostTable((_UnsavedColumn(),) * self.n_columns, _UnsavedColumn.dtype, shape)
        for encoding in (binned.encoding, self.file.schema.encoding):
            if makes_features(encoding, earlier.encoding, earlier.split_features, self.n_columns):
                return BinnedFeatures(encoding, binned.table, values)
        refuse_without_values("init_model")
