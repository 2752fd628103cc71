"""What a classic learner's model holds beside its trees."""

from dataclasses import dataclass

import numpy as np

from gbdt_gpu.backends.records import NONE

C45, CART, ADABOOST = LEARNERS = "c45", "cart", "adaboost"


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
    if n_classes > 2:
        return "softmax", n_classes
    return "logistic" if n_classes else "squared_error", 1


def heads(tree: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """For each node, where the split that it is a part or a branch of begins. The root has 0."""
    parents = np.flatnonzero(tree["left"] != NONE)
    above = np.zeros(len(tree), np.int64)
    above[tree["left"][parents]] = above[tree["left"][parents] + 1] = parents
    while (inside := joined[above]).any():
        above[inside] = above[above[inside]]
    return above
