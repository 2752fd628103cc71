"""Another library's tree, laid out as ours, with its splits of categories still by their codes."""

from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.checks import require
from gbdt_gpu.ensemble.trees import TREE_NODE

# Where float32 would have its next value after the largest.
_BEYOND = 2.0**128


class CodeSet(NamedTuple):
    """Some codes go one way, and all others the other. Bytes let equal sets be found at once."""

    packed: bytes
    goes_left: bool

    @classmethod
    def of(cls, codes: np.ndarray, goes_left: bool) -> "CodeSet":
        """From distinct codes in rising order."""
        return cls(codes.astype(np.int64).tobytes(), goes_left)

    @property
    def codes(self) -> np.ndarray:
        return np.frombuffer(self.packed, np.int64)

    def with_zero(self, left: bool) -> "CodeSet":
        """With the code 0 sent to the left, or else to the right."""
        zero = np.int64(0).tobytes()
        others = self.packed.removeprefix(zero)
        return CodeSet(zero + others if left == self.goes_left else others, self.goes_left)


class Draft(NamedTuple):
    """A tree's TREE_NODEs, and by node the codes of each split of categories."""

    nodes: np.ndarray
    sets: dict[int, CodeSet]


def inclusive(bounds: np.ndarray) -> np.ndarray:
    """For each float32 above -inf, the largest float64 that still rounds to something below it.

    XGBoost sends a value left if its float32 is below a bound, and we do if it is at most this.
    """
    below = np.nextafter(bounds, np.float32(-np.inf))
    middle = np.clip(np.array([below, bounds], np.float64), -_BEYOND, _BEYOND).sum(axis=0) / 2
    return np.where(middle.astype(np.float32) < bounds, middle, np.nextafter(middle, -np.inf))


def walk(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The nodes that the root leads to, depth by depth. A leaf has NONE on its `left`."""
    lefts, rights, order = left.tolist(), right.tolist(), [0]
    unseen = set(range(1, len(lefts)))
    for node in order:
        for child in () if lefts[node] == NONE else (lefts[node], rights[node]):
            require(child in unseen, "a tree's links do not form a tree")
            unseen.remove(child)
            order.append(child)
    return np.array(order)


def laid_out(is_split: np.ndarray, n_features: int, **fields: np.ndarray) -> np.ndarray:
    """TREE_NODEs, from fields in the order of `walk`. Only a leaf's `value` is used."""
    feature, nodes = fields["feature"][is_split], np.zeros(len(is_split), TREE_NODE)
    require(((feature >= 0) & (feature < n_features)).all(), "a split's feature is out of range")
    require(not np.isnan(fields["threshold"][is_split]).any(), "a split's threshold is NaN")
    for name, values in fields.items():
        nodes[name] = values
    for name, blank in {"feature": NONE, "threshold": 0, "missing_left": 0, "gain": 0}.items():
        nodes[name][~is_split] = blank
    nodes["left"] = np.where(is_split, 2 * np.cumsum(is_split) - 1, NONE)
    require(np.isfinite(nodes["hessian"]).all(), "a node's hessian is not finite")
    require((nodes["rows"] >= 0).all(), "a node's count of rows is negative")
    nodes["hessian"] = np.maximum(nodes["hessian"], 0)  # a user's objective may give less
    nodes["gain"] = np.nan_to_num(nodes["gain"])
    nodes["value"] = _with_means(nodes)
    return nodes


def _with_means(nodes: np.ndarray) -> list[float]:
    """A split takes the mean of its children. The libraries scale their own in differing ways."""
    left, values, weights = (nodes[name].tolist() for name in ("left", "value", "hessian"))
    for node in np.flatnonzero(nodes["left"] != NONE)[::-1].tolist():
        one, other = left[node], left[node] + 1
        total = weights[one] + weights[other]
        share = weights[one] / total if total else 0.5
        values[node] = share * values[one] + (1 - share) * values[other]
    return values  # type: ignore[no-any-return]
