"""Axes to draw on, and users' text on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdt_gpu import extras
from gbdt_gpu.explain.columns import Values
from gbdt_gpu.explain.text import shortened

# matplotlib would read text between dollar signs as a formula, or hand all of it to LaTeX.
AS_TEXT = {"parse_math": False, "usetex": False}
UP, DOWN, NEUTRAL = "#c8442f", "#2f6fb3", "#8c8c8c"
REFERENCE = {"color": NEUTRAL, "linestyle": "--", "linewidth": 1}
DOTS = {"linewidths": 0, "rasterized": True}
# A wide figure leaves space for names.
WIDTH, HEIGHT = 8.0, 4.0
# Near the largest float, which often stands for infinity, matplotlib's axes overflow.
_FARTHEST = 1e300


def require_matplotlib() -> None:
    extras.require("matplotlib", "plot", "plotting")


def axes(ax: Any, height: float = HEIGHT, width: float = WIDTH) -> Any:
    """`ax`, or else a new figure's."""
    require_matplotlib()
    from matplotlib import axes

    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    if not isinstance(ax, axes.Axes):
        raise TypeError(f"ax must be matplotlib's Axes, got {type(ax).__name__}")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def height_for(n_lines: int) -> float:
    return max(2.2, 1 + 0.32 * n_lines)


def name_lines(ax: Any, names: Sequence[str]) -> None:
    """From the top down."""
    ax.set_yticks(range(len(names)), names, **AS_TEXT)
    ax.set_ylim(max(1, len(names)) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def legend(ax: Any, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """The names go in afterwards, since matplotlib may drop one that begins with an underscore."""
    made = ax.legend(handles, ["?"] * len(handles), frameon=False, **options)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set(text=shortened(name), **AS_TEXT)


def fits_axis(numbers: np.ndarray) -> np.ndarray:
    return np.abs(numbers) < _FARTHEST  # type: ignore[no-any-return]


def along_x(ax: Any, column: Values, name: str) -> np.ndarray:
    """Label the axis for a column, and return its values' positions. NaN or NaT is off the axis."""
    from matplotlib import dates

    unit, positions = "", np.where(fits_axis(column.numbers), column.numbers, np.nan)
    if column.categories is not None:
        known, positions = np.unique(column.numbers, return_inverse=True)
        names = [shortened(text, 18) for text in column._replace(numbers=known).texts()]
        tilt = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        is_crowded = len(names) * max(map(len, names)) > 60
        ax.set_xticks(range(len(names)), names, **AS_TEXT, **(tilt if is_crowded else {}))
    elif column.is_date and (np.abs(np.nan_to_num(positions)) < 5e10).all():  # matplotlib's years
        positions, locator = column.shown(), dates.AutoDateLocator()
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    elif column.time:
        unit = " (seconds)"
    ax.set_xlabel(shortened(name, 70) + unit, **AS_TEXT)
    return positions
