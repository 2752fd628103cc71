"""What a classic learner's model holds beside its trees, and its part of the model file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.fields import field, finite, require

C45, CART, ADABOOST = LEARNERS = "c45", "cart", "adaboost"
_MARKS = "joined", "gaps"


@dataclass(frozen=True, eq=False)
class Details:
    """For each node of one tree.

    A node is `joined` if it only goes on with its parent's multiway split. A split with `gaps` met
    missing values in training. `masses` are the classes' weights, with no columns in regression; a
    branch without rows has those of the node that it leaves.
    """

    joined: np.ndarray
    gaps: np.ndarray
    masses: np.ndarray


@dataclass(frozen=True, eq=False)
class Classic:
    """A round is one tree, however many classes there are."""

    learner: str
    details: tuple[Details, ...]
    # Each weak classifier's weighted error.
    errors: np.ndarray | None = None


def outputs_for(n_classes: int) -> tuple[str, int]:
    """The objective that says what the predictions are, and its number of outputs."""
    return (
        ("softmax", n_classes)
        if n_classes > 2
        else ("logistic" if n_classes else "squared_error", 1)
    )


def heads(tree: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """For each node, where the split that it is a part or a branch of begins. The root has 0."""
    parents = np.flatnonzero(tree["left"] != NONE)
    above = np.zeros(len(tree), np.int64)
    above[tree["left"][parents]] = above[tree["left"][parents] + 1] = parents
    while (inside := joined[above]).any():
        above[inside] = above[above[inside]]
    return above


def _listed(values: np.ndarray) -> list[Any]:
    whole = (values == np.rint(values)).all() and (values < 2**53).all()
    return (values.astype(np.int64) if whole else values).ravel().tolist()  # type: ignore[no-any-return]


def to_document(classic: Classic) -> dict[str, Any]:
    trees = [
        {name: np.flatnonzero(getattr(own, name)).tolist() for name in _MARKS}
        | {"masses": _listed(own.masses)}
        for own in classic.details
    ]
    errors = {} if classic.errors is None else {"errors": classic.errors.tolist()}
    return {"learner": classic.learner, "trees": trees, **errors}


def _parse_marks(document: Any, name: str, tree: np.ndarray) -> np.ndarray:
    listed, marks = field(document, name, list), np.zeros(len(tree), bool)
    require(all(type(n) is int and 0 <= n < len(tree) for n in listed), f"{name!r} is out of range")
    marks[listed] = True
    require((tree["left"][marks] != NONE).all(), f"{name!r} names a leaf")
    return marks


def _parse_details(document: Any, tree: np.ndarray, n_classes: int) -> Details:
    joined, gaps = (_parse_marks(document, name, tree) for name in _MARKS)
    masses = finite(field(document, "masses", list), "masses", len(tree) * n_classes)
    masses = masses.reshape(len(tree), n_classes)
    require(not joined[0], "'joined' names a root")
    if n_classes:
        with np.errstate(over="ignore"):
            totals = masses.sum(axis=1)
        require(masses.min() >= 0 and 0 < totals.min() <= totals.max() < np.inf, "'masses' is odd")
        require((tree["value"] == masses.argmax(axis=1)).all(), "a 'value' is not its node's class")
    return Details(joined, gaps, masses)


def parse(
    document: Any, trees: Sequence[np.ndarray], n_classes: int, weights: np.ndarray | None
) -> Classic:
    learner, listed = field(document, "learner", str), field(document, "trees", list)
    require(learner in LEARNERS, "'learner' is unknown")
    require(n_classes or learner == CART, "'classes' is absent")
    require(len(listed) == len(trees), "'classic' has the wrong number of trees")
    details = tuple(_parse_details(*each, n_classes) for each in zip(listed, trees, strict=True))
    if learner != ADABOOST:
        require(len(trees) == 1 and weights is None, "this learner has one tree, with no weight")
        return Classic(learner, details)
    usable = weights is not None and ((weights > 0) & (weights < 1e150)).all()
    require(usable, "'tree_weights' is absent or out of range")
    return Classic(learner, details, finite(field(document, "errors", list), "errors", len(trees)))
