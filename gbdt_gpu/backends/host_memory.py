"""Refuse work that clearly cannot fit in host memory."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from gbdt_gpu.params.sizes import in_units

# A fit keeps at least a score, two gradients and a position in a list, for each row and output.
_FIT_BYTES = 20
# And a label and a spare position for each row; and most losses, derivatives and working arrays.
_ROW_BYTES, _DERIVED_BYTES = 12, 48
# A classic tree keeps a weight for each row and class.
_CLASS_BYTES = 4
_ALWAYS_FITS = 1 << 28
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class NotEnoughMemoryError(MemoryError, ValueError):
    """The message says how much was needed, and what to change."""


def host_bytes() -> float:
    """The most that this process may have, or infinity if that is not known."""
    limits = [float("inf")]
    if sys.platform != "win32":
        import resource

        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def _require(n_bytes: int, work: str, advice: str) -> None:
    if n_bytes > _ALWAYS_FITS and n_bytes > (limit := host_bytes()):
        raise NotEnoughMemoryError(
            f"{work} needs at least {in_units(n_bytes)} of memory, and this process can have "
            f"{in_units(limit)}; {advice}"
        )


def row_bytes(n_outputs: int, built_in: bool, weighted: bool) -> int:
    """About what a fit keeps for each row, beside its bins."""
    return _ROW_BYTES + 8 * weighted + n_outputs * (_FIT_BYTES + _DERIVED_BYTES * (not built_in))


def require_for_fit(n_rows: int, n_outputs: int) -> None:
    _require(
        _FIT_BYTES * n_rows * n_outputs,
        f"training on {n_rows:,} rows with {n_outputs:,} outputs",
        "use fewer rows or classes, or regression if y is a quantity",
    )


def require_for_classic_fit(n_rows: int, n_classes: int) -> None:
    work = f"a tree of {n_classes:,} classes on {n_rows:,} rows"
    _require(_CLASS_BYTES * n_rows * n_classes, work, "use fewer rows or classes")


def require_for_result(n_rows: int, n_columns: int, value_bytes: int) -> None:
    _require(
        value_bytes * n_rows * n_columns,
        f"a result of {n_rows:,} rows by {n_columns:,}",
        "predict fewer rows at a time",
    )
