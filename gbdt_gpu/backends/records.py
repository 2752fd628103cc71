"""The plain data that crosses between the host and a backend.

Each record type has a twin in kernels/records.cuh, and the compiler checks that the two agree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdt_gpu.formulas.impurity import Criterion
from gbdt_gpu.formulas.losses import Loss

# Bins are bytes, unless some feature has more than a byte can number.
NARROW_BIN, WIDE_BIN = np.dtype(np.uint8), np.dtype(np.uint16)
BIN_COUNT: dict[np.dtype, int] = {NARROW_BIN: 256, WIDE_BIN: 4096}
MISSING_BIN = 0

# Stands for "no node", "no slot" and "no feature".
NONE = -1
MAX_NODES = 2**31 - 1

# Gradients and hessians are integers of at most 2**GRADIENT_BITS in size; or 2**NARROW_BITS, in a
# tree whose gradients are *narrow* (growth/widths.py). Many rows' sums then fit 32 bits.
GRADIENT_BITS, NARROW_BITS = 30, 14

# Over all rows' gradients, or their hessians: the largest magnitude, the sum of the floats' biased
# exponents, and how many are not zero. Each is exact, in any order of the rows.
MAGNITUDES = np.dtype([("largest", "f8"), ("sum_exponents", "i8"), ("n_nonzero", "i8")])
FRACTION_BITS = 52

# How a node's rows divide. A row goes to node `left` if the bit for its bin in `column` is set in
# `goes_left`, and to `left + 1` if not. A set of bins can express any kind of split, so backends
# know nothing of thresholds or missing values here. A leaf sends every bin to itself.
# `BinLayout.column_of` numbers the columns, and gives one to each sparse feature too.
ROUTE = {
    bin_type: np.dtype(
        [("node", "i4"), ("left", "i4"), ("column", "i4"), ("goes_left", "u4", (count // 32,))]
    )
    for bin_type, count in BIN_COUNT.items()
}

# Where a feature is stored: its `size` bins begin at `shift` among its column's.
STORAGE = np.dtype([(name, "i4") for name in ("column", "shift", "size", "default_bin")])

# The rule for one feature in one node: its weights may only fall, are free, or may only rise from
# left to right; or the feature may not be used; or its bins are categories, of which one or a set
# goes left. Both categorical rules are at least ONE_CATEGORY.
FALLING, FREE, RISING, BARRED, ONE_CATEGORY, CATEGORY_SETS = -1, 0, 1, 2, 3, 4
MAX_SET_CATEGORIES = 255
SET_WORDS = 8
RULE = np.dtype(np.int8)

# One node, or two siblings, whose histograms and best splits are wanted. `node` gets the histogram
# slot `slot`. With a `sibling`, `sibling_slot` holds their parent's histogram, and becomes the
# sibling's. The penalties are in the integer units of the gradient `channel`. With a `count_slot`,
# that slot holds the node's histogram of row counts, and each child needs `min_rows` rows.
# `lower` and `upper` bound the weights below each member. Unless `pinned` is NONE, each feature's
# only candidate is that bin, with `pinned_missing_left`. `floor` and `tally_scale` are for tallies.
# `is_narrow` promises that the channel's values are within 2**NARROW_BITS.
SIBLING_PAIR = np.dtype(
    [
        ("node", "i4"),
        ("slot", "i4"),
        ("sibling", "i4"),
        ("sibling_slot", "i4"),
        ("channel", "i4"),
        ("count_slot", "i4"),
        ("pinned", "i4"),
        ("pinned_missing_left", "i4"),
        ("is_narrow", "i8"),
        ("min_rows", "i8"),
        ("min_hessian", "i8"),
        ("reg_lambda", "f8"),
        ("reg_alpha", "f8"),
        ("lower", "f8", (2,)),
        ("upper", "f8", (2,)),
        ("smoothing", "f8"),
        ("floor", "f8"),
        ("tally_scale", "f8"),
    ]
)

# A node's sums and its best split: bins 1 to `bin` of `feature` go left. Where no split is allowed,
# `score` and `feature` are NONE and the other fields of the split are 0. In a categorical split,
# the bins that go left are the bits of `categories`.
SPLIT = np.dtype(
    [
        ("score", "f8"),
        ("gradient", "i8"),
        ("hessian", "i8"),
        ("left_gradient", "i8"),
        ("left_hessian", "i8"),
        ("feature", "i4"),
        ("bin", "i2"),
        ("missing_left", "i2"),
        ("categories", "u4", (SET_WORDS,)),
    ]
)

# A node of a growing tree. Children lie at `left` and `left + 1`. `gain` is that of the best
# split, or 0 if none is worth taking. `bounds` are the least and the greatest weight that a node
# and those below it may have. `slots` belong to the histogram pool.
STATE = np.dtype(
    [
        ("output", "i8"),
        ("depth", "i8"),
        ("parent", "i8"),
        ("left", "i8"),
        ("gain", "f8"),
        ("bounds", "f8", (2,)),
        ("slots", "i8", (2,)),
    ]
)

# The same in a device's node table, with its best split and the RULE of that split's feature.
GROWING_NODE = np.dtype([("state", STATE), ("split", SPLIT), ("rule", "i8")])

# A node there is to get the children `left` and `left + 1`. The first is to have the histogram slot
# `slot`, and the second takes over the node's own, `sibling_slot`; both are NONE if the children
# are not to be searched. If `left` is NONE, the node stays whole and is searched again in `slot`.
DIVISION = np.dtype([(name, "i4") for name in ("node", "left", "slot", "sibling_slot")])

# One feature's best threshold under a classic criterion: bins 1 to `bin` go left, and weigh `left`.
# `next_bin` is the next that has rows, or 0. `missing` is the missing values' weight, and
# `n_candidates` counts the allowed bins. Without any, `score` is -inf and the rest is 0.
CUT = np.dtype(
    [("score", "f8"), ("left", "i8"), ("missing", "i8")]
    + [(name, "i2") for name in ("bin", "next_bin", "missing_left", "n_candidates")]
)

# Over a node's rows: a channel's two sums; and, unless the labels are classes, 1 if they differ.
ROW_SUMS = np.dtype([("pair", "i8", (2,)), ("rows", "i8"), ("varies", "i8")])

# A node of a finished tree. A row goes to `left` if its value is at most `threshold`, or is missing
# and `missing_left` is set; otherwise to `left + 1`. A leaf sends every value to itself. If `set`
# is not 0, a present value is a category's code, and goes left if that bit of `sets[set]` is set.
NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("left", "u4"),
        ("feature", "u4"),
        ("value", "f8"),
        ("missing_left", "u4"),
        ("set", "u4"),
    ]
)

# A split, in a traversal of each tree's splits from the root down and from left to right. It is
# on `side` of its parent, which is `back` visits before it. The last split of its column above it
# leads here through the node at depth `earlier` on `earlier_side`; both are 0 if there is none.
# After it, `finished` splits have no more below them: itself, its parent, and so on. `column` is a
# position in the plan's columns, and `share` the part of the training rows that went left.
# For each of some points, `known` is t / f and `weight` has z / f^2, as in explain/traversal.py.
POINTS = 4
VISIT = np.dtype(
    [(name, "i4") for name in ("node", "column", "depth", "side", "back", "earlier")]
    + [("earlier_side", "i4"), ("finished", "i4"), ("share", "f8")]
    + [("known", "f8", (POINTS,)), ("weight", "f8", (POINTS,))]
)

# For interaction values: a split above a visit's, of another column. The path leads through its
# child at `depth` on `side`, and the pair's terms go to the sum `column`. `visit` is its own.
LINK = np.dtype([(name, "i4") for name in ("visit", "depth", "side", "column")])
# Beside a visit's `slopes` for the two sides, if the row takes that side: those if it does not.
STRAYING = 2

# A value that differs from the exact value of the bin that it falls in.
STRAY = np.dtype([("feature", "i8"), ("value", "f8")])


def as_bytes(records: np.ndarray) -> np.ndarray:
    """A view that NumPy copies whole, and not field by field."""
    return records.view(np.dtype((np.void, records.itemsize)))


def joined_magnitudes(parts: np.ndarray) -> np.ndarray:
    """The MAGNITUDES of all rows, from those of some parts along the first axis. NaN wins."""
    fields = parts.view(np.int64).reshape(*parts.shape, 3)
    whole = np.add.reduce(fields)
    whole[..., 0] = np.maximum.reduce(fields[..., 0])  # as integers, magnitudes keep their order
    return whole.view(MAGNITUDES)[..., 0]


def strays_in(page: np.ndarray, marked: np.ndarray) -> np.ndarray:
    rows, features = np.divmod(np.flatnonzero(marked), page.shape[1])
    strays = np.empty(len(rows), STRAY)
    strays["feature"], strays["value"] = features, page[rows, features]
    return strays


# A row's rank is its size above ROW_BITS bits that fall with its number, so no two are equal.
SIZE_BITS, ROW_BITS, DIGIT_BITS = 29, 31, 12
ABOVE_ALL_RANKS = 1 << (SIZE_BITS + ROW_BITS)


class RowChoice(NamedTuple):
    """Which rows a round is to use.

    Those of rank `cutoff` or more stay as they are. Any other stays if `draw(key, row) >> 11` is
    below `limit`, and its gradients and hessians are multiplied by `factor` and rounded.
    """

    key: int
    limit: int
    cutoff: int = ABOVE_ALL_RANKS
    factor: float = 1.0


@dataclass(frozen=True)
class Penalties:
    """In the user's units."""

    reg_lambda: float
    reg_alpha: float
    gamma: float
    min_child_weight: float
    min_child_samples: int
    cat_smooth: float

    @property
    def reals(self) -> tuple[float, ...]:
        """All but `min_child_samples`, as floats."""
        reals = self.reg_lambda, self.reg_alpha, self.gamma, self.min_child_weight, self.cat_smooth
        return tuple(map(float, reals))


@dataclass(frozen=True)
class Problem:
    """What a workspace is to fit, and how many nodes and histogram slots that takes."""

    loss: Loss
    # Shaped (rows,), or (outputs, rows). A loss that `is_given` takes only their length.
    labels: np.ndarray
    weights: np.ndarray | None
    base_scores: np.ndarray
    max_nodes: int
    n_slots: int
    # Whether to keep a channel of ones after the outputs' channels. Its histograms count rows.
    count_channel: bool
    # For one classic tree at a time. With classes, channel p holds the weights of 2p and 2p + 1.
    criterion: Criterion | None = None
    n_classes: int = 0

    @property
    def n_rows(self) -> int:
        return self.labels.shape[-1]

    @property
    def n_outputs(self) -> int:
        return len(self.base_scores)

    @property
    def n_summed_channels(self) -> int:
        return max(self.n_outputs, -(-self.n_classes // 2))

    @property
    def n_channels(self) -> int:
        return self.n_summed_channels + self.count_channel


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees laid out for prediction. Once used it must not change, since a GPU keeps its copy.

    Output k starts at `base_scores[k]` and adds, in order, the trees whose roots are
    `roots[first_tree[k]:first_tree[k + 1]]`.
    """

    nodes: np.ndarray
    sets: np.ndarray
    roots: np.ndarray
    depths: np.ndarray
    first_tree: np.ndarray
    base_scores: np.ndarray

    def start(self, n_rows: int) -> np.ndarray:
        return np.repeat(self.base_scores[:, None], n_rows, axis=1)


@dataclass(frozen=True, eq=False)
class TraversalPlan:
    """A forest laid out for SHAP values, and maybe for interaction values.

    Output k has `visits[first_visit[k]:first_visit[k + 1]]`, and visit v has
    `links[first_link[v]:first_link[v + 1]]`.
    """

    forest: Forest
    visits: np.ndarray
    first_visit: np.ndarray
    # For each sum, where it goes in a row's result, and where again. The first are those of the
    # user's columns that are split, and any others those of pairs.
    columns: np.ndarray
    mirrors: np.ndarray
    depth: int
    # Each output's mean score over the training rows.
    expected: np.ndarray
    links: np.ndarray
    first_link: np.ndarray
    # Shaped (visits, 3, POINTS), if there are links: half the slope of the log of a child's chance.
    slopes: np.ndarray
