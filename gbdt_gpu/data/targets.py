"""All that a user gives for each row beside its features, and the checks on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.backends.cuda.foreign import detached, on_device
from gbdt_gpu.data.classes import distinct, storable
from gbdt_gpu.data.exact import exact_mean
from gbdt_gpu.data.objects import NUMBERS, family, find_missing
from gbdt_gpu.data.shards import Shard
from gbdt_gpu.data.values import NUMERIC_KINDS, refuse_complex
from gbdt_gpu.params import MAX_CLASSES

# More numbers than this in y, with so few rows for each, are taken for a quantity.
USUAL_CLASSES, _LEAST_CLASS_ROWS = 1000, 10


def refuse_first(bad: np.ndarray, values: np.ndarray, rule: str) -> None:
    """Raise a ValueError that states the rule and the first row to break it, if any does."""
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(f"{rule}, but row {row} has {values[row]}")


def _from_objects(values: np.ndarray, name: str) -> np.ndarray:
    flat = values.ravel()
    absent = find_missing(flat)
    for value in flat[~absent]:
        if family(type(value)) != NUMBERS:
            found = "the text " * isinstance(value, str | bytes)
            raise TypeError(f"{name} must hold numbers, but holds {found}{value!r:.60}")
    try:
        return np.where(absent, np.nan, flat).astype(np.float64).reshape(values.shape)
    except OverflowError as error:
        raise ValueError(f"{name} holds a number too large for float64") from error


def as_numbers(values: Any, name: str) -> np.ndarray:
    """A numeric host array of any shape, in which None and masked entries are NaN."""
    if (array := on_device(values)) is not None:
        return array.to_host()
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in NUMERIC_KINDS:
        return np.ma.filled(values.astype(np.float64), np.nan)
    try:
        numbers = np.asarray(detached(values))
    except ValueError as error:
        raise ValueError(f"{name} must have the same length in every row") from error
    if numbers.dtype.kind == "O" and numbers.ndim:
        return _from_objects(numbers, name)
    if numbers.dtype.kind == "O":
        raise TypeError(f"{name} must be an array, a frame or a list, got {type(values).__name__}")
    if numbers.dtype.kind not in NUMERIC_KINDS:
        found = "text" if numbers.dtype.kind in "UST" else numbers.dtype
        raise TypeError(f"{name} must hold real numbers, but holds {found}")
    return numbers


def _one_per_row(values: np.ndarray, name: str) -> np.ndarray:
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"{name} must have one value per row, got shape {values.shape}")
    return values


def _as_vector(given: Any, name: str, n_rows: int) -> np.ndarray:
    values = _one_per_row(as_numbers(given, name), name)
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(values)}")
    return np.array(values, np.float64)


def as_lines(given: Any, name: str, n_rows: int) -> np.ndarray:
    """One or several values for each row, shaped (lines, rows)."""
    values = as_numbers(given, name)
    if values.ndim not in (1, 2) or not 0 < np.prod(values.shape[1:]) <= MAX_CLASSES:
        raise ValueError(
            f"{name} must have one value per row, or up to {MAX_CLASSES}, got shape {values.shape}"
        )
    if len(values) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(values)}")
    return np.array(np.atleast_2d(values.T), np.float64, order="C")


def refuse_first_row(bad: np.ndarray, lines: np.ndarray, rule: str) -> None:
    """`refuse_first` for values shaped (lines, rows)."""
    refuse_first(
        np.logical_or.reduce(np.atleast_2d(bad)), lines[0] if len(lines) == 1 else lines.T, rule
    )


def as_offsets(base_margin: Any, n_rows: int) -> np.ndarray:
    if isinstance(base_margin, int | float | np.number):
        base_margin = np.full(n_rows, base_margin)
    offsets = as_lines(base_margin, "base_margin", n_rows)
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
    labels = as_lines(y, "y", n_rows)
    bad = ~np.isfinite(labels)
    if len(labels) == 2:
        bad[1] &= labels[1] != np.inf  # a time's upper bound
    refuse_first_row(bad, labels, "labels (y) must be finite")
    if event is None:
        return labels
    if len(labels) > 1:
        raise ValueError("with event, y must be one time for each row")
    seen = _as_vector(event, "event", n_rows)
    refuse_first((seen != 0) & (seen != 1), seen, "event must be 1, or 0 for a censored row")
    return np.stack([labels[0], np.where(seen == 1, labels[0], np.inf)])


def require_some_weight(weights: np.ndarray, team: Collective = ALONE) -> None:
    if not team.max(weights.any()):
        raise ValueError("all weights are zero, which leaves no row to train on")


def as_weights(weight: Any, n_rows: int) -> np.ndarray:
    weights = _as_vector(weight, "weight", n_rows)
    bad = ~np.isfinite(weights) | (weights < 0)
    refuse_first(bad, weights, "weights must be finite and not negative")
    return weights


def _as_names(given: Any, name: str, what: str) -> np.ndarray:
    """Values that stand for something, one for each row and none missing."""
    if given is None:
        raise TypeError(f"{what} must be an array or a list, got None")
    if (array := on_device(given)) is not None:
        names = array.to_host()
    elif isinstance(given, list | tuple):
        names = np.array(given, object)  # or a NaN among strings would become the text "nan"
    elif getattr(getattr(given, "dtype", None), "time_zone", None):  # which NumPy would drop
        names = np.array(given.to_list(), object)
    elif getattr(getattr(given, "type", None), "tz", None):
        names = np.array(given.to_pylist(), object)
    else:
        names = np.asarray(detached(given))
    names = _one_per_row(names, name)
    kind, rule = names.dtype.kind, f"{what} must not be missing"
    refuse_complex(names.dtype, name)
    if isinstance(given, np.ma.MaskedArray):
        refuse_first(np.ma.getmaskarray(given).ravel(), given.ravel(), rule)
    if kind in "OTMm":
        refuse_first(np.isnat(names) if kind in "Mm" else find_missing(names), names, rule)
    if kind == "f":
        refuse_first(~np.isfinite(names), names, f"{what} must be finite")
    return names


def _distinct_names(given: Any, name: str, role: str) -> tuple[np.ndarray, np.ndarray]:
    what = f"{role} ({name})"
    names, codes = distinct(_as_names(given, name, what), what)
    is_text = isinstance(given, list | tuple) and all(
        type(each) in (str, np.str_) for each in names
    )
    return names.astype(str) if is_text else names, codes


def as_groups(given: Any, name: str, n_rows: int, team: Collective = ALONE) -> np.ndarray:
    """A number for each row's group, which does not depend on the order of the rows."""
    names, codes = _distinct_names(given, name, "ids") if n_rows else (np.empty(0), np.arange(0))
    if len(codes) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but {name} has {len(codes)}")
    if team.size > 1:
        every = team.gather(names)
        numbers = _distinct_names(np.concatenate([e for e in every if len(e)]), name, "ids")[1]
        codes = numbers[sum(map(len, every[: team.rank])) :][codes]
    return codes


def queries_of_sizes(group: Any, n_rows: int) -> np.ndarray:
    sizes = _one_per_row(as_numbers(group, "group"), "group")
    whole = (sizes >= 0) & (sizes <= n_rows) & (sizes == np.floor(sizes))
    if not whole.all() or sizes.astype(np.int64).sum() != n_rows:
        raise ValueError(
            f"group must be the queries' sizes, which add up to the {n_rows} rows of X; "
            "for an id in each row, pass qid"
        )
    return np.arange(len(sizes)).repeat(sizes.astype(np.int64))


def class_numbers(y: Any, classes: Any) -> np.ndarray:
    """Each row's index among classes that are known already."""
    found, codes = _distinct_names(y, "y", "class labels")
    known = {storable(label): index for index, label in enumerate(classes)}
    numbers = np.array([known.get(storable(label), -1) for label in found], np.int64)[codes]
    if (numbers < 0).any():
        refuse_first(numbers < 0, found[codes], f"the classes in training are {list(known)[:20]}")
    return numbers


def encode_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted class labels, and each row's index among them."""
    classes, codes = _distinct_names(y, "y", "class labels")
    count, hint = len(classes), "a continuous target needs regression"
    if classes.dtype.kind == "f":
        broken = ~np.isfinite(classes) | (classes != np.floor(classes))
        refuse_first(
            broken[codes], classes[codes], f"class labels (y) must be whole numbers ({hint})"
        )
    if not 2 <= count <= MAX_CLASSES:
        found = f"{count:,} class{'es' * (count != 1)}" + f"; {hint}" * (count > 2)
        raise ValueError(f"classification needs 2 to {MAX_CLASSES:,} classes, but y has {found}")
    if classes.dtype.kind in "iuf" and count > max(USUAL_CLASSES, len(codes) / _LEAST_CLASS_ROWS):
        raise ValueError(
            f"y has {count:,} different numbers in {len(codes):,} rows, and {hint}; "
            "if they are classes after all, pass them as text"
        )
    if len(set(map(storable, classes))) < count:
        raise ValueError("some class labels (y) differ only in what a model file cannot keep")
    return classes, codes


@dataclass(frozen=True)
class Targets:
    labels: np.ndarray  # (columns, rows)
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None  # (1 or outputs, rows)
    queries: np.ndarray | None = None
    # Whether the labels were made from times and events.
    censored: bool = False
    # If other workers have the rest of the rows.
    shard: Shard | None = None

    @classmethod
    def read(
        cls,
        n_rows: int,
        y: Any,
        weight: Any,
        base_margin: Any,
        qid: Any,
        event: Any,
    ) -> "Targets":
        return cls(
            _as_labels(y, event, n_rows),
            None if weight is None else as_weights(weight, n_rows),
            None if base_margin is None else as_offsets(base_margin, n_rows),
            None if qid is None else as_groups(qid, "qid", n_rows),
            event is not None,
        )

    def __len__(self) -> int:
        return self.labels.shape[1]

    def select(self, rows: np.ndarray) -> "Targets":
        others = self.weights, self.offsets, self.queries
        weights, offsets, queries = (a if a is None else a.take(rows, -1) for a in others)
        shard = self.shard and self.shard.select(rows)
        return Targets(self.labels.take(rows, -1), weights, offsets, queries, self.censored, shard)

    @property
    def team(self) -> Collective:
        return self.shard.team if self.shard else ALONE

    @property
    def n_total(self) -> int:
        """With other workers' rows."""
        return self.shard.total if self.shard else len(self)

    def numbers(self, rows: slice = slice(None)) -> np.ndarray:
        """Some rows' numbers among all."""
        own = np.arange(*rows.indices(len(self)))
        return self.shard.numbers(own) if self.shard else own

    def mean(self, values: np.ndarray) -> float:
        """Weighted, and over all workers."""
        return exact_mean(values, self.weights, self.team)

    def start(self, base_scores: np.ndarray) -> np.ndarray:
        offsets = np.zeros((1, len(self))) if self.offsets is None else self.offsets
        return start_scores(base_scores, offsets)

    def bounds(self) -> np.ndarray:
        """The labels as survival times' lower and upper bounds. A lone negative one is censored."""
        if len(self.labels) == 2:
            return self.labels
        times = self.labels[0]
        return np.stack([np.abs(times), np.where(times < 0, np.inf, times)])
