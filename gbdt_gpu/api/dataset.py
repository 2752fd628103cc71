"""Data to train on, or to score a model by."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np

from gbdt_gpu.backends.protocol import AnyTable, Backend
from gbdt_gpu.backends.sparse import SparseTable
from gbdt_gpu.data import binning, sample
from gbdt_gpu.data.classes import as_array
from gbdt_gpu.data.digests import digest_of
from gbdt_gpu.data.encoding import Encoding, Plan, encode, fit_encoding
from gbdt_gpu.data.inputs import Input, as_input
from gbdt_gpu.data.paging import Budget
from gbdt_gpu.data.row_names import class_numbers, queries_of_sizes
from gbdt_gpu.data.schema import refuse_merged_integers
from gbdt_gpu.data.sentinels import without_sentinels
from gbdt_gpu.data.tables import for_backend
from gbdt_gpu.data.targets import Targets, as_weights, require_some_weight
from gbdt_gpu.data.text.parsing import Parsed, parse_as_in_training, parse_for_training
from gbdt_gpu.data.training_on import Extended, extend_encoding
from gbdt_gpu.ensemble.trees import Ensemble, Notation
from gbdt_gpu.ensemble.used_features import split_features
from gbdt_gpu.objectives import find_objective
from gbdt_gpu.params import Params
from gbdt_gpu.params.columns import Column, positions

MAX_ROWS = 2**31 - 1


class Dataset:
    """Features and labels, for `train`, `cv` and `Model.evaluate`.

    X is a two-dimensional array on the host or on a GPU, a SciPy sparse matrix, or a frame of
    numbers, text, categories and dates. Text that spells dates or decimal numbers is read as such.
    NaN is a missing value. X is never changed, and is read in place. It is binned by the first
    `train`, and the bins serve later calls on the same device with the same binning, so leave X as
    it is meanwhile.

    y has one column or several. Rows of `weight` zero are left out. `base_margin` is added to the
    raw scores. `qid` names each row's query, in any order; or `group` gives the sizes of queries
    whose rows lie together. `event` is 0 where a survival time is censored, and 1 where not.
    """

    _notation = Notation()
    # If it was read from files: the objective that they suggest, and what its labels stand for.
    _objective: str | None = None
    _classes: tuple[Any, ...] | None = None
    # And the columns that it was told to read as categories.
    _categorical_features: Sequence[Column] = ()
    # The last result of `_with_text_parsed`, which holds the bins, by its categorical columns.
    _parsed: "tuple[list[int], Dataset | None] | None" = None
    # Those of the model whose columns it has been given.
    _model_names: Sequence[str] | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        weight: Any = None,
        *,
        base_margin: Any = None,
        qid: Any = None,
        group: Any = None,
        event: Any = None,
    ) -> None:
        given = as_input(X)
        n_rows = given.table.shape[0]
        if not 0 < n_rows <= MAX_ROWS:
            raise ValueError(f"X must have from 1 to {MAX_ROWS:,} rows, got {n_rows:,}")
        if group is not None:
            if qid is not None:
                raise ValueError("give qid or group, not both")
            qid = queries_of_sizes(group, n_rows)
        self._hold(given, Targets.read(n_rows, y, weight, base_margin, qid, event))

    def _hold(self, given: Input, targets: Targets) -> "Dataset":
        # Kept whole, so that errors can name rows as the user counts them.
        self._all_targets = targets
        if targets.weights is not None and targets.team.max(not targets.weights.all()):
            require_some_weight(targets.weights, targets.team)
            kept = np.flatnonzero(targets.weights)
            given, targets = given.select(kept), targets.select(kept)
        self._input, self._targets = given, targets
        self._cached: tuple[object, Encoding, binning.BinnedTable] | None = None
        return self

    def __repr__(self) -> str:
        sizes = f"{len(self._all_targets):,} rows, {self._input.table.shape[1]:,} features"
        return f"<Dataset: {sizes}>"

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cached": None, "_parsed": None}  # bins may be on a device

    @property
    def _is_sparse(self) -> bool:
        return isinstance(self._input.table, SparseTable)

    def _stored_missing(self, zero_as_missing: bool) -> frozenset[str]:
        """The missing values among a sparse matrix's entries, on any worker: "nan" and "zero"."""
        if not isinstance(self._input.table, SparseTable):
            return frozenset()
        values = self._input.table.matrix.data
        stored = {"nan"} if np.isnan(values.min(initial=0)) else set()
        stored |= {"zero"} if zero_as_missing and not values.all() else set()
        return frozenset().union(*self._targets.team.gather(sorted(stored)))

    def _subset(self, rows: np.ndarray) -> "Dataset":
        """`rows` count among those of non-zero weight."""
        return copy(self)._hold(self._input.select(rows), self._targets.select(rows))

    def _reweighted(self, factors: np.ndarray) -> "Dataset":
        own = self._targets.weights
        with np.errstate(over="ignore"):
            weights = as_weights(factors if own is None else own * factors, len(factors))
        return copy(self)._hold(self._input, replace(self._targets, weights=weights))

    def _numbered(self, classes: Sequence[Any] | None) -> "Dataset":
        """With a model's numeric class labels as their indices. Others can only come as indices."""
        if classes is None or tuple(classes) == (self._classes or tuple(range(len(classes)))):
            return self
        if not self._classes and not isinstance(classes[0], int | float | Decimal):
            return self

        def renumbered(targets: Targets) -> Targets:
            labels = targets.labels.T
            if self._classes:  # a file may lack some of the model's
                labels = as_array(self._classes)[labels.astype(np.intp)]
            return replace(targets, labels=class_numbers(labels, classes)[None] * 1.0)

        numbered = copy(self)
        numbered._all_targets = renumbered(self._all_targets)
        numbered._targets = renumbered(self._targets)
        numbered._classes = self._classes and tuple(classes)
        numbered._cached = None
        return numbered

    def _written_in(self, notation: Notation) -> "Dataset":
        """Without the values that stand for missing ones. A model of it keeps the notation."""
        if notation == self._notation:
            return self
        marked = copy(self)
        marked._input = without_sentinels(self._input, notation.missing_words)
        marked._notation, marked._cached = notation, None
        return marked

    def _arranged(self, names: Sequence[str] | None, n_columns: int) -> "Dataset":
        """With a model's columns."""
        given = self._input.arranged(names, n_columns)
        arranged = self if given is self._input else copy(self)._hold(given, self._targets)
        if given.coded:
            arranged = copy(arranged)
            arranged._model_names = names
        return arranged

    def _with_text_parsed(self, params: Params, earlier: Ensemble | None = None) -> "Dataset":
        """With text as the numbers or times that it spells, or as an `earlier` model has it.

        A fit calls this first, so that all its parts and trials go by the whole columns.
        """
        if not self._input.coded:
            return self
        if earlier:
            data = self._arranged(earlier.feature_names, earlier.n_features)
            data = data._written_in(earlier.notation) if data._notation == Notation() else data
            return data._holding(data._parsed_as_in_training(earlier.encoding))
        declared = self._declared(params)
        if self._parsed is None or self._parsed[0] != declared:
            parsed = parse_for_training(
                self._input, declared, self._notation.missing_words, self._targets.team
            )
            self._parsed = (
                declared,
                None if parsed.features is self._input else self._holding(parsed),
            )
        return self._parsed[1] or self

    def _parsed_as_in_training(self, encoding: Encoding) -> Parsed:
        return parse_as_in_training(
            self._input,
            encoding=encoding,
            feature_names=self._model_names,
            styles=self._notation.styles,
            missing_words=self._notation.missing_words,
            team=self._targets.team,
        )

    def _holding(self, parsed: Parsed) -> "Dataset":
        data = copy(self)
        data._input = parsed.features
        data._notation = replace(self._notation, styles={**self._notation.styles, **parsed.styles})
        return data

    def _digest(self) -> str:
        return digest_of(self._input, self._targets)

    def _encoded(self, encoding: Encoding, backend: Backend) -> AnyTable:
        """The features as a model sees them in prediction."""
        features = self._parsed_as_in_training(encoding).features
        return for_backend(encode(features, encoding), backend)

    def _declared(self, params: Params) -> list[int]:
        """The positions of the columns that the user has called categorical."""
        columns = params.categorical_features or ()
        width, names = self._input.table.shape[1], self._input.names
        return positions("categorical_features", columns, width, names)

    def _plan(self, params: Params) -> tuple[list[int], Plan]:
        """The numeric columns that are to be categories, and how to encode all such."""
        means_of = find_objective(params.objective).means_of
        return (
            self._declared(params),
            Plan(
                params.max_cat_to_sets,
                params.max_bin,
                means_of,
                params.random_state,
                params.zero_as_missing,
                params.calendar_parts,
                params.max_cat_pairs,
            ),
        )

    def _bin(
        self,
        backend: Backend,
        params: Params,
        encoding: Encoding,
        table: AnyTable,
        budget: Budget | None,
    ) -> binning.BinnedTable:
        how = self._binning(params)._replace(level_features=encoding.level_features(params.max_bin))
        return binning.bin_table(backend, table, self._targets, how, params.threads, budget)

    def _binning(self, params: Params) -> binning.Binning:
        seed = params.random_state if self._targets.n_total > sample.SAMPLE_ROWS else 0
        return binning.Binning(params.max_bin, seed, params.enable_bundle, params.max_conflict_rate)

    def _binned(
        self,
        backend: Backend,
        params: Params,
        sets_only: bool = False,
        budget: Budget | None = None,
    ) -> tuple[Encoding, binning.BinnedTable]:
        given, (declared, plan) = self._input, self._plan(params)
        plan = replace(plan, means_of=None) if sets_only else plan
        encodes, limited = (
            (declared or given.coded or given.times) and plan,
            budget and budget.limit,
        )
        how = self._binning(params), params.zero_as_missing, declared, encodes
        key = backend.name, how, limited and budget
        cached = self._cached
        if cached is None or cached[0] != key or (cached[2].pages and not budget):
            self._cached = cached = None  # free the old bins first
            given = given.with_levels(declared)
            encoding, table = fit_encoding(given, self._targets, plan)
            binned = self._bin(backend, params, encoding, for_backend(table, backend), budget)
            refuse_merged_integers(given, binned.layout)
            self._cached = cached = key, encoding, binned
        return cached[1:]

    def _binned_like(
        self, backend: Backend, params: Params, earlier: Ensemble, budget: Budget
    ) -> tuple[Extended, binning.BinnedTable]:
        """The features and the bins for going on from an earlier model."""
        plan, used = self._plan(params)[1], split_features(earlier)
        extended = extend_encoding(self._input, self._targets, plan, earlier.encoding, used)
        extended = extended._replace(table=for_backend(extended.table, backend))
        return extended, self._bin(backend, params, extended.encoding, extended.table, budget)


def require_dataset(data: Any, name: str) -> None:
    if not isinstance(data, Dataset):
        raise TypeError(f"{name} must be a Dataset, as in Dataset(X, y), got {type(data).__name__}")
