"""A tree from left to right, so that each leaf has a line of its own for its text."""

import textwrap
from dataclasses import dataclass
from typing import Any

from gbdt_gpu.api.model import Model
from gbdt_gpu.ensemble.vector_leaves import with_scalar_leaves
from gbdt_gpu.explain.reading import Node, View
from gbdt_gpu.inference.prediction import rounds_within
from gbdt_gpu.plot import canvas, subject

_MOST_BRANCHES, _LETTERS = 12, 30
# In inches, for text of _POINTS: from one depth to the next, and from one line of text to the next.
_POINTS, _COLUMN, _LINE = 9, 2.75, 0.16
_LARGEST_FIGURE = 150


@dataclass
class _Box:
    depth: int
    parent: "_Box | None"
    lines: list[str]
    colour: Any = "white"
    y: float | None = None
    last_child: float = 0.0


def _colour(node: Node, classes: tuple[Any, ...] | None, ends: tuple[float, float]) -> Any:
    """By its class, the stronger the purer; or by its value."""
    from matplotlib import colormaps

    if classes:
        weights = node.class_weights
        hue = colormaps["tab10"](classes.index(node.prediction) % 10)[:3]
        strength = 0.5 * max(weights.values()) / sum(weights.values())
        return tuple(1 - strength * (1 - part) for part in hue)
    share = (node.prediction - ends[0]) / (ends[1] - ends[0]) if ends[1] > ends[0] else 0.5
    return colormaps["RdBu_r"](0.25 + 0.5 * share)


def _shown_for(model: Model, index: int, output: Any) -> tuple[View, int]:
    """A tree with one value in each node, and the output that those belong to."""
    ensemble = model.ensemble
    if not ensemble.leaf_vectors:
        if output is not None:
            raise ValueError("output is only for trees with vector leaves; choose one by index")
        return View(ensemble, index, brief=True), index % model.n_outputs
    position = 0 if output is None else subject.output_index(model, output)
    alone = with_scalar_leaves(rounds_within(ensemble, (index, index + 1)))
    return View(alone, position, brief=True), position


def _boxes(view: View, max_depth: int | None) -> list[_Box]:
    """In reading order."""
    values, boxes = view.nodes["value"], []
    farthest = abs(values).max()
    ends = (values.min(), values.max()) if view.is_classic else (-farthest, farthest)
    waiting: list[tuple[Node | str, int, _Box | None]] = [(Node(view), 0, None)]
    while waiting:
        node, depth, parent = waiting.pop()
        if isinstance(node, str):
            boxes.append(_Box(depth, parent, [node]))
            continue
        below = list[Node | str](() if depth == max_depth else node.branches)
        lines = textwrap.wrap(node.condition or "all", _LETTERS, max_lines=4, placeholder=" …")
        dots = " …" if len(below) < len(node.branches) else ""
        lines += textwrap.wrap(view.outcome(node) + dots, _LETTERS)
        boxes.append(_Box(depth, parent, lines, _colour(node, view.classes, ends)))
        if len(below) > _MOST_BRANCHES:
            largest = sorted(node.branches, key=lambda branch: -branch.n_rows)[: _MOST_BRANCHES - 1]
            more = f"{len(below) - len(largest):,} smaller branches"
            below = [*(branch for branch in below if branch in largest), more]
        waiting += [(branch, depth + 1, boxes[-1]) for branch in reversed(below)]
    return boxes


def _place(boxes: list[_Box]) -> int:
    """Give each leaf a line, with parents midway between their children. Return the leaf count."""
    count = 0
    for box in reversed(boxes):
        if box.y is None:
            box.y, count = count + 0.5, count + 1
        if box.parent:
            if box.parent.y is None:
                box.parent.last_child = box.y
            box.parent.y = (box.parent.last_child + box.y) / 2
    return count


def tree(
    model: Any, index: int = 0, *, max_depth: int | None = 3, output: Any = None, ax: Any = None
) -> Any:
    """Draw one tree, with each node's condition, value and number of training rows.

    Dots mark a node that has more below it. On your own axes, the text shrinks to fit.

    Parameters
    ----------
    model : Model, fitted estimator or path
        The model to draw.
    index : int, default 0
        Which of the model's trees.
    max_depth : int or None, default 3
        How deep to draw. None draws the whole tree.
    output : optional
        For a tree with vector leaves: the class, quantile or number of the output whose values are
        shown. By default, the first.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> import gbdt_gpu as gg
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = gg.train({"n_estimators": 5}, gg.Dataset(X, y))
    >>> gg.plot.tree(model, index=1).get_title()
    'Tree 1: raw score'
    """
    model = subject.model_of(model)
    ensemble = model.ensemble
    if not ensemble.trees:
        raise ValueError("the model has no trees to draw")
    index = subject.index("index", index, len(ensemble.trees))
    depth = None if max_depth is None else subject.count("max_depth", max_depth)
    canvas.require_matplotlib()
    view, position = _shown_for(model, index, output)
    boxes = _boxes(view, depth)
    n_leaves, n_columns = _place(boxes), 1 + max(box.depth for box in boxes)
    width, height = n_columns * _COLUMN, n_leaves * _LINE * (1.5 + max(len(b.lines) for b in boxes))
    scale = min(1, _LARGEST_FIGURE / max(width, height))
    is_new, ax = ax is None, canvas.axes(ax, scale * height + 0.5, scale * width + 0.1)
    if not is_new:
        inches = ax.get_window_extent().size / ax.figure.dpi
        scale = min(1.3, inches[0] / width, inches[1] / height)
    for box in boxes:
        if parent := box.parent:
            xs = parent.depth + 0.5, box.depth, box.depth, box.depth + 0.5
            ax.plot(xs, [parent.y, parent.y, box.y, box.y], color=canvas.NEUTRAL, linewidth=1)
        frame = {"boxstyle": "round,pad=0.35", "fc": box.colour, "ec": "0.4", "lw": 0.6 * scale}
        style = {"ha": "center", "va": "center", "size": max(1, _POINTS * scale), "bbox": frame}
        style |= {"color": "black", "in_layout": False}
        ax.text(box.depth + 0.5, box.y, "\n".join(box.lines), **style, **canvas.AS_TEXT)
    ax.set(xlim=(0, n_columns), ylim=(0, n_leaves))
    ax.set_axis_off()
    if len(ensemble.trees) > 1 or ensemble.leaf_vectors:
        score = "" if ensemble.classic else f": {subject.score_name(model, position)}"
        ax.set_title(f"Tree {index:,}{score}", fontsize="medium", **canvas.AS_TEXT)
    return ax
