"""`save_dataset` and `load_dataset`: a dataset's bins and targets, without its raw values."""

import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gbdt_gpu.api import memory
from gbdt_gpu.api.dataset import Dataset, require_dataset
from gbdt_gpu.api.devices import choose_backend
from gbdt_gpu.api.training import with_implied
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.data.binning import BinnedTable
from gbdt_gpu.data.encoding import SETS, Encoding
from gbdt_gpu.data.feature_groups import under_categories
from gbdt_gpu.data.inputs import Input
from gbdt_gpu.data.paging import Budget
from gbdt_gpu.data.spool import needing_room
from gbdt_gpu.data.statistics import COUNT
from gbdt_gpu.data.tables import HostTable
from gbdt_gpu.data.training_on import Extended
from gbdt_gpu.ensemble import binned_file
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.ensemble.used_features import suits
from gbdt_gpu.files import Location, PathLike, atomic_write, locate, require_writable
from gbdt_gpu.params import Params, parse_params

_ALWAYS = (
    "max_bin",
    "enable_bundle",
    "max_conflict_rate",
    "zero_as_missing",
    "calendar_parts",
    "max_cat_pairs",
)
_UNLESS_RECORDED = {"calendar_parts": False, "max_cat_pairs": 0}


def _settings(data: Dataset, params: Params, encoding: Encoding) -> dict[str, Any]:
    """The parameters on which these bins depend."""
    declared, plan = data._plan(params)
    found = {name: getattr(params, name) for name in _ALWAYS}
    found["categorical_features"] = sorted(set(declared))
    has_statistics = encoding.pairs or any(each.kind != SETS for each in encoding.lookups)
    if encoding.levels:
        found["max_cat_to_sets"] = params.max_cat_to_sets
    found["random_state"] = params.random_state if has_statistics else data._binning(params).seed
    found["an objective of"] = plan.means_of if has_statistics else None
    return found


def save_dataset(data: Dataset, path: PathLike, params: Mapping[str, Any] | None = None) -> None:
    """Bin the rows as `train` would with these `params`, and write the bins and the labels."""
    require_dataset(data, "data")
    require_writable(path)
    checked = parse_params(params := with_implied(params or {}, data))
    # Every device gives the same bins, and the host's need no copying back.
    backend = choose_backend(
        checked if checked.device == "numpy" else replace(checked, device="cpu")
    )
    budget = Budget(checked.memory_limit, memory.host_bytes())
    digest, data = data._digest(), data._with_text_parsed(checked)
    encoding, binned = data._binned(backend, checked, budget=budget)
    store, given = binned.pages and binned.pages.store, data._input
    every = (store.pages[index] for index in store.visit()) if store else [binned.bins]
    schema = Ensemble(
        objective=data._objective or "",
        base_scores=np.zeros(len(data._classes or [None])),
        trees=(),
        n_features=given.table.shape[1],
        feature_names=given.names,
        encoding=encoding,
        classes=data._classes,
        params=_settings(data, checked, encoding),
        saw_sparse=data._is_sparse,
        stored_missing=data._stored_missing(encoding.zero_as_missing),
        notation=data._notation,
    )
    with atomic_write(path) as file:
        pages = ((bins.columns, bins.entries) for bins in every)
        binned_file.write(file, schema, data._targets, digest, binned.layout, pages)
        if store:
            store.verify()


def _refuse(use: str) -> NoReturn:
    raise ValueError(f"a saved dataset has only bins, and {use} needs the raw table")


class _Absent:
    dtype = np.dtype(np.float32)

    def __getitem__(self, rows: Any) -> NoReturn:
        _refuse("scoring a model")


def _local(path: Location) -> Any:
    if isinstance(path, Path):
        return path.open("rb")
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    with needing_room():
        copy.writelines(path.blocks())
    return copy


def _as_binned(encoding: Encoding) -> Encoding:
    """Mend the statistics of a version 1 schema, so that new rows get what the bins hold.

    In those, a count leaves its own row out, and a value of only one row is missing.
    """
    categories, lookups, pairs = dict(encoding.levels), [], []
    for lookup in encoding.lookups:
        if lookup.kind == COUNT:
            categories[lookup.column] = tuple(
                compress(encoding.levels[lookup.column], lookup.values > 1)
            )
        lookups.append(replace(lookup, values=lookup.values - (lookup.kind == COUNT)))
    for pair in encoding.pairs:
        if pair.kinds[-1] == COUNT:
            *means, counts = pair.values
            values = tuple(line[counts > 1] for line in (*means, counts - 1))
            pair = replace(pair, cells=pair.cells[counts > 1], values=values)
        pairs.append(pair)
    mended = replace(encoding, lookups=tuple(lookups), pairs=tuple(pairs))
    return under_categories(mended, categories)


class _SavedDataset(Dataset):
    def __init__(self, path: PathLike) -> None:
        self._path = locate(path).absolute()
        opened = _local(self._path)
        weakref.finalize(self, opened.close)
        self._file = binned_file.BinnedFile(opened, path)
        schema, targets = self._file.schema, self._file.targets
        shape, self._notation = (len(targets), schema.n_features), schema.notation
        table = HostTable(np.broadcast_to(np.float32(np.nan), shape), _Absent.dtype, shape)
        super()._hold(Input(table, schema.feature_names), targets)
        self._encoding = _as_binned(schema.encoding)
        self._objective, self._classes = schema.objective or None, schema.classes

    @property
    def _is_sparse(self) -> bool:
        return self._file.schema.saw_sparse

    def _stored_missing(self, zero_as_missing: bool) -> frozenset[str]:
        return self._file.schema.stored_missing

    def __reduce__(self) -> tuple[Any, ...]:
        return load_dataset, (self._path,)

    def __copy__(self) -> NoReturn:
        _refuse(
            "holding rows out (as for choosing n_estimators), cv, class_weight or another schema"
        )

    def _digest(self) -> str:
        return self._file.digest

    def _encoded(self, encoding: Encoding, backend: Backend) -> NoReturn:
        _refuse("scoring a model")

    def _binned(
        self,
        backend: Backend,
        params: Params,
        sets_only: bool = False,
        budget: Budget | None = None,
    ) -> tuple[Encoding, BinnedTable]:
        file, n_rows = self._file, len(self._targets)
        encoding, layout = self._encoding, file.layout
        recorded = _UNLESS_RECORDED | dict(file.schema.params)
        for name, value in _settings(self, params, encoding).items():
            if (was := recorded.get(name)) != value:
                raise ValueError(
                    f"{self._path.name} was binned with {name} {was}, not {value}; "
                    "train with the same, or save the dataset again"
                )
        key, cached = (backend.name, budget and budget.limit and budget), self._cached
        if cached is None or cached[0] != key:
            self._cached = cached = None
            plan = budget.plan(backend, layout, n_rows, file.n_entries / n_rows) if budget else None
            runs = plan.rows if plan else [slice(0, n_rows)]
            pages = (backend.adopt_bins(layout, *file.read(rows)) for rows in runs)
            bins = plan.stored(backend, pages) if plan and not plan.is_whole else next(pages)
            self._cached = cached = key, encoding, BinnedTable(layout, bins)
        return cached[1:]

    def _binned_like(
        self, backend: Backend, params: Params, earlier: Ensemble, budget: Budget
    ) -> tuple[Extended, BinnedTable]:
        """Enough to resume a checkpoint, whose trees go by these bins."""
        mended, binned = self._binned(backend, params, budget=budget)
        table = self._input.table
        absent = HostTable((_Absent(),) * table.shape[1], table.dtype, table.shape)
        for encoding in (mended, self._file.schema.encoding):
            if suits(earlier, encoding):
                return Extended(encoding, absent), binned
        _refuse("init_model")


def load_dataset(path: PathLike) -> Dataset:
    """For `train`, on any device. The bins are read, and checked, when it first needs them."""
    return _SavedDataset(path)
