"""Class labels and groups' ids: values that stand for something, one for each row."""

from typing import Any

import numpy as np

from gbdt_gpu.backends.collective import ALONE, Collective
from gbdt_gpu.backends.cuda.foreign import on_device
from gbdt_gpu.data.table.objects import find_missing
from gbdt_gpu.data.table.values import complex_error
from gbdt_gpu.data.targets.classes import distinct, storable
from gbdt_gpu.data.targets.numeric import (
    as_numbers,
    for_numpy,
    one_per_row,
    refuse_first,
    require_n_rows,
)
from gbdt_gpu.params import MAX_CLASSES

# More numbers than this in y, with so few rows for each, are taken for a quantity.
USUAL_CLASSES, _LEAST_CLASS_ROWS = 1000, 10


def as_names(values: Any, name: str, description: str) -> np.ndarray:
    """Values that stand for something, one for each row and none missing."""
    if values is None:
        raise TypeError(f"{description} must be an array or a list, got None")
    if (array := on_device(values)) is not None:
        names = array.to_host()
    elif isinstance(values, list | tuple):
        names = np.array(values, object)  # or a NaN among strings would become the text "nan"
    elif getattr(getattr(values, "dtype", None), "time_zone", None):  # which NumPy would drop
        names = np.array(values.to_list(), object)
    elif getattr(getattr(values, "type", None), "tz", None):
        names = np.array(values.to_pylist(), object)
    else:
        names = np.asarray(for_numpy(values))
    names = one_per_row(names, name)
    kind = names.dtype.kind
    rule = f"{description} must not be missing"
    if kind == "c":
        raise complex_error(names.dtype, name)
    if isinstance(values, np.ma.MaskedArray):
        refuse_first(np.ma.getmaskarray(values).ravel(), values.ravel(), rule)
    if kind in "OTMm":
        refuse_first(np.isnat(names) if kind in "Mm" else find_missing(names), names, rule)
    if kind == "f":
        refuse_first(~np.isfinite(names), names, f"{description} must be finite")
    return names


def _distinct_names(values: Any, name: str, role: str) -> tuple[np.ndarray, np.ndarray]:
    description = f"{role} ({name})"
    names, codes = distinct(as_names(values, name, description), description)
    is_text = isinstance(values, list | tuple) and set(map(type, names)) <= {str, np.str_}
    return names.astype(str) if is_text else names, codes


def as_groups(values: Any, name: str, n_rows: int, collective: Collective = ALONE) -> np.ndarray:
    """A number for each row's group, which does not depend on the order of the rows."""
    names, codes = _distinct_names(values, name, "ids") if n_rows else (np.empty(0), np.arange(0))
    require_n_rows(codes, name, n_rows)
    if collective.size > 1:
        by_worker = collective.gather(names)
        numbers = _distinct_names(np.concatenate(list(filter(len, by_worker))), name, "ids")[1]
        codes = numbers[sum(map(len, by_worker[: collective.rank])) :][codes]
    return codes


def queries_of_sizes(group: Any, n_rows: int) -> np.ndarray:
    sizes = one_per_row(as_numbers(group, "group"), "group")
    whole = (sizes >= 0) & (sizes <= n_rows) & (sizes == np.floor(sizes))
    if not whole.all() or sizes.astype(np.int64).sum() != n_rows:
        raise ValueError(
            f"group must be the queries' sizes, which add up to the {n_rows} rows of X; "
            "for an id in each row, pass qid"
        )
    return np.arange(len(sizes)).repeat(sizes.astype(np.int64))


def class_numbers(y: Any, classes: Any) -> np.ndarray:
    """Each row's index among classes that are known already."""
    labels, codes = _distinct_names(y, "y", "class labels")
    known = {storable(label): index for index, label in enumerate(classes)}
    numbers = np.array([known.get(storable(label), -1) for label in labels], np.int64)[codes]
    if (numbers < 0).any():
        refuse_first(numbers < 0, labels[codes], f"the classes in training are {list(known)[:20]}")
    return numbers


def encode_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted class labels, and each row's index among them."""
    classes, codes = _distinct_names(y, "y", "class labels")
    count = len(classes)
    hint = "a continuous target needs regression"
    if classes.dtype.kind == "f":
        broken = ~np.isfinite(classes) | (classes != np.floor(classes))
        refuse_first(
            broken[codes], classes[codes], f"class labels (y) must be whole numbers ({hint})"
        )
    if not 2 <= count <= MAX_CLASSES:
        counted = f"{count:,} class{'es' * (count != 1)}" + f"; {hint}" * (count > 2)
        raise ValueError(f"classification needs 2 to {MAX_CLASSES:,} classes, but y has {counted}")
    if classes.dtype.kind in "iuf" and count > max(USUAL_CLASSES, len(codes) / _LEAST_CLASS_ROWS):
        raise ValueError(
            f"y has {count:,} different numbers in {len(codes):,} rows, and {hint}; "
            "if they are classes after all, pass them as text"
        )
    if len(set(map(storable, classes))) < count:
        raise ValueError("some class labels (y) differ only in what a model file cannot keep")
    return classes, codes
