"""The keys and types of our files' JSON, as docs/model-format.md describes them.

msgspec checks a document against these, and names the key of any fault. The standard
library parses the text, since msgspec refuses half a surrogate pair, which a name may have.
Training and saving do not need msgspec, so this module is imported only where a file is read.
"""

import sys
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from gbdt_gpu.data.encoding.encoder import KINDS
from gbdt_gpu.data.table.units import UNIT_PATTERN
from gbdt_gpu.ensemble.trees import Role, Style, TimeKind
from gbdt_gpu.params import MAX_CLASSES
from gbdt_gpu.params.columns import OPERATORS

Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Index = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[int, Meta(gt=0, lt=2**31)]
Finite = Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
# JSON has no infinities, so they are text, which NumPy reads back. It reads null as NaN.
Float = float | Literal["inf", "-inf"]
NOT_EMPTY = Meta(min_length=1)


class CategorySet(Struct):
    node: Index
    left: Annotated[list[Index], NOT_EMPTY]


class Tree(Struct):
    left: Annotated[list[Int32], NOT_EMPTY]
    feature: list[Int32]
    threshold: list[Float]
    missing_left: list[bool]
    value: list[Finite]
    gain: list[Float]
    hessian: list[Annotated[float, Meta(ge=0)] | Literal["inf"]]
    rows: list[Index]
    sets: list[CategorySet] = []
    vectors: list[Finite] | None = None


class Feature(Struct):
    kind: Literal[KINDS]  # type: ignore[valid-type]
    values: list[float | None]


class ColumnFeature(Feature):
    feature: int


class CategoricalColumn(Struct, rename={"categories": "levels"}):
    column: int
    categories: tuple[str | int | float, ...]
    features: Annotated[list[ColumnFeature], NOT_EMPTY]
    codes: bool = False
    numbers: bool = False
    respelled: bool = False
    words: tuple[str, ...] | None = None


class TimeColumn(Struct):
    column: Index
    kind: TimeKind


class Pair(Struct, rename={"combinations": "cells"}):
    columns: tuple[int, int]
    combinations: Annotated[list[Index], NOT_EMPTY]
    features: Annotated[list[Feature], NOT_EMPTY]


class ClassicTree(Struct):
    joined: list[Positive]
    gaps: list[Index]
    masses: list[Finite]


class Classic(Struct):
    learner: Literal["c45", "cart", "adaboost"]
    trees: list[ClassicTree]
    errors: list[Finite] = []


class Trial(Struct):
    change: dict[str, Any]
    scores: list[Float | None]
    n_rounds: Index
    kept: bool


class TrialLog(Struct):
    judges: Annotated[tuple[str, ...], NOT_EMPTY]
    metric: str
    trials: Annotated[list[Trial], NOT_EMPTY]
    chosen: dict[str, Any]


class Intervals(Struct):
    n_rows: Positive
    coverages: Annotated[list[Annotated[float, Meta(gt=0, lt=1)]], NOT_EMPTY]
    quantiles: list[Annotated[float, Meta(ge=0, le=sys.float_info.max)]]
    spread: dict[str, Any] | None


class ModelFile(Struct):
    version: Positive
    fingerprint: str
    objective: str
    n_features: Positive
    feature_names: tuple[str, ...] | None
    classes: tuple[str | int | float | bool, ...] | None
    params: dict[str, Any]
    base_scores: Annotated[list[Finite], Meta(min_length=1, max_length=MAX_CLASSES)]
    categories: list[CategoricalColumn]
    trees: list[Tree]
    class_type: str | None = None
    zero_as_missing: bool = False
    absent_as_missing: bool = False
    times: list[TimeColumn] = []
    parsed: tuple[Index, ...] = ()
    calendars: tuple[int, ...] = ()
    arithmetic: tuple[tuple[Index, Literal[OPERATORS], Index], ...] = ()  # type: ignore[valid-type]
    pairs: list[Pair] = []
    chose_rate: bool = False
    has_offsets: bool = False
    has_events: bool = False
    saw_sparse: bool = False
    stored_missing: frozenset[Literal["nan", "zero"]] = frozenset()
    offsets_replace_base: bool = False
    tree_weights: list[Finite] | None = None
    grown: list[list[Finite]] | None = None
    history: dict[str, dict[str, list[Float | None]]] = {}
    best_round: Index | None = None
    missing_words: tuple[str, ...] = ()
    styles: dict[str, Style] = {}
    units: dict[str, Annotated[str, Meta(pattern=UNIT_PATTERN)]] = {}
    roles: dict[Role, Annotated[tuple[str, ...], NOT_EMPTY]] = {}
    classic: Classic | None = None
    trial_log: TrialLog | None = None
    intervals: Intervals | None = None


class Checkpoint(Struct):
    version: Positive
    params: dict[str, Any]
    inputs: dict[str, Any]
    rates: Annotated[list[Finite], NOT_EMPTY]
    finished: bool
    signatures: dict[str, list[Finite]] | None = None


class DatasetHeader(Struct):
    digest: str
    blocks: Annotated[list[Positive], NOT_EMPTY]
    censored: bool
