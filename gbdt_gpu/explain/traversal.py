"""Exact TreeSHAP as a traversal of the splits, whose constants are the same for every row.

Let each column be known with chance t. At a split, a known column sends the row its own way, and an
unknown one sends it left with the training rows' share r. A column's Shapley value is the integral,
over t from 0 to 1, of the expected score's slope in that column's chance (Owen, 1972). Among d
columns, that slope is a polynomial of degree below d, which d / 2 points integrate exactly.

Say that earlier splits of the same column let the share z of the training rows get to a node. If
they let this row get there too, it does so with chance f = t + (1 - t) z, and then

    pull = 1 - r if the row goes left, or else -r      (0 if they do not let it get there)
    its chance to go left = r + pull * t / f
    the slope at this node = pull * z / f^2 * the chance to reach it * (left score - right score)

So chances go down the tree and expected scores come up, at a few multiplications for each split.

Two columns' interaction value is half the integral of the slope in both their chances. A split's
slope depends on a column above it only through the chance to reach it. So each split above adds
that slope times the slope of the log of its own chance, which for a side with the share r is

    (1 - r) z / (f (r f + (1 - r) t)) if the row takes that side, or else -1 / (f (1 - t))
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from gbdt_gpu.backends.layout import borders
from gbdt_gpu.backends.records import LINK, NONE, POINTS, VISIT, Forest, TraversalPlan, as_bytes
from gbdt_gpu.ensemble.trees import covers, forest_of
from gbdt_gpu.explain.quadrature import rule


class _Splits:
    """Facts about a forest's nodes, each in an array that the nodes' numbers index."""

    def __init__(self, forest: Forest, cover: np.ndarray, sources: np.ndarray) -> None:
        count = len(forest.nodes)
        self.left, self.roots = forest.nodes["left"].astype(np.int64), forest.roots
        self.is_split = self.left != np.arange(count)
        self.column = sources[forest.nodes["feature"]]
        self.all = np.flatnonzero(self.is_split)
        left = self.left[self.all]
        self.parent, self.side = np.full(count, NONE), np.zeros(count, np.int64)
        self.parent[left], self.parent[left + 1], self.side[left + 1] = self.all, self.all, 1
        self.share = np.ones(count)  # of the parent's rows; a half, if that has none
        self.share[left] = np.nan_to_num(cover[left] / (cover[left] + cover[left + 1]), nan=0.5)
        self.share[left + 1] = 1 - self.share[left]
        self.by_depth, nodes = [], forest.roots
        while len(nodes := nodes[self.is_split[nodes]]):
            self.by_depth.append(nodes)
            nodes = np.append(self.left[nodes], self.left[nodes] + 1)
        self._find_repeats()
        self._go_down()

    def _find_repeats(self) -> None:
        """For each split: the child, on its path, of the last earlier split of its column."""
        self.repeat, seeking, ancestors = np.full(len(self.left), NONE), self.all, self.all
        while len(seeking):
            above = self.parent[ancestors]
            is_same_column = (above != NONE) & (self.column[above] == self.column[seeking])
            self.repeat[seeking[is_same_column]] = ancestors[is_same_column]
            goes_on = (above != NONE) & ~is_same_column
            seeking, ancestors = seeking[goes_on], above[goes_on]

    def _go_down(self) -> None:
        count = len(self.left)
        self.size = self.is_split.astype(np.int64)  # the splits here and below
        for nodes in reversed(self.by_depth):
            self.size[nodes] += self.size[self.left[nodes]] + self.size[self.left[nodes] + 1]
        self.depth, self.place, self.n_columns, self.ends = np.zeros((4, count), np.int64)
        self.reach, self.column_reach = np.ones((2, count))
        for nodes in self.by_depth:
            left, repeat = self.left[nodes], self.repeat[nodes]
            earlier = self.column_reach[self.parent[repeat]] * self.share[repeat]
            self.column_reach[nodes] = np.where(repeat == NONE, 1, earlier)
            self.n_columns[nodes] += repeat == NONE
            for child in (left, left + 1):
                self.depth[child] = self.depth[nodes] + 1
                self.n_columns[child] = self.n_columns[nodes]
                self.reach[child] = self.reach[nodes] * self.share[child]
            self.place[left] = self.place[nodes] + 1
            self.place[left + 1] = self.place[left] + self.size[left]
            # How many splits above a node are finished when it is.
            self.ends[left + self.is_split[left + 1]] = self.ends[nodes] + 1


def _visits(splits: _Splits, positions: np.ndarray) -> np.ndarray:
    """For each of `splits.all`, whose sums have these `positions`. The points' constants are 0."""
    nodes, repeat = splits.all, splits.repeat[splits.all]
    visits = np.zeros(len(nodes), VISIT)
    visits["node"], visits["column"] = nodes, positions
    visits["depth"], visits["side"] = splits.depth[nodes], splits.side[nodes]
    after_parent = splits.place[nodes] - splits.place[splits.parent[nodes]]
    visits["back"] = np.where(visits["depth"], after_parent, 0)
    visits["earlier"] = np.where(repeat == NONE, 0, splits.depth[repeat])
    visits["earlier_side"] = np.where(repeat == NONE, 0, splits.side[repeat])
    visits["finished"] = np.where(splits.size[nodes] == 1, splits.ends[nodes] + 1, 0)
    visits["share"] = splits.share[splits.left[nodes]]
    return visits


def _slopes(t: np.ndarray, z: np.ndarray, left_share: np.ndarray) -> np.ndarray:
    """As in `TraversalPlan.slopes`."""
    f = t + (1 - t) * z
    taking = [(1 - r) * z / (f * (r * f + (1 - r) * t)) for r in (left_share, 1 - left_share)]
    return np.stack([*taking, -1 / (f * (1 - t))], axis=1) / 2


def _in_passes(
    splits: _Splits, visits: np.ndarray, has_slopes: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each tree's visits in order, once for every POINTS points; their slopes; and where each
    tree's begin.
    """
    tree = np.searchsorted(splits.roots, splits.all, "right") - 1
    sizes = splits.size[splits.roots]
    n_passes = -(-np.maximum.reduceat(splits.n_columns, splits.roots) // (2 * POINTS))
    starts = np.append(0, np.cumsum(sizes * n_passes))
    ordered, slopes = np.empty(starts[-1], VISIT), np.empty((starts[-1] * has_slopes, 3, POINTS))
    for count in np.unique(n_passes[n_passes > 0]).tolist():
        chosen = n_passes[tree] == count
        pass_visits = as_bytes(visits)[chosen].view(VISIT)
        nodes, trees = splits.all[chosen], tree[chosen]
        z = splits.column_reach[nodes, None]
        points, weights = np.reshape(rule(count * POINTS), (2, count, POINTS))
        for index, (t, w) in enumerate(zip(points, weights, strict=True)):
            f = t + (1 - t) * z
            pass_visits["known"], pass_visits["weight"] = t / f, w * z / (f * f)
            places = starts[trees] + index * sizes[trees] + splits.place[nodes]
            as_bytes(ordered)[places] = as_bytes(pass_visits)
            if has_slopes:
                slopes[places] = _slopes(t, z, pass_visits["share"][:, None])
    return ordered, slopes, starts


def _with_links(plan: TraversalPlan, width: int) -> TraversalPlan:
    """For a result that is a matrix of `width` columns, with the SHAP values on its diagonal."""
    back, depth, side, column = (
        np.ascontiguousarray(plan.visits[name]) for name in ("back", "depth", "side", "column")
    )
    first_link, owners = borders(depth), np.flatnonzero(depth)
    links, children = np.empty(first_link[-1], LINK), owners
    while len(owners):
        above, places = children - back[children], first_link[owners] + depth[children] - 1
        links["visit"][places], links["depth"][places] = above, depth[children]
        links["side"][places] = side[children]
        owners, children = owners[depth[above] > 0], above[depth[above] > 0]
    owners = np.arange(len(depth)).repeat(depth)
    ones, others = plan.columns[column[owners]], plan.columns[column[links["visit"]]]
    keys = (np.minimum(ones, others) * width + np.maximum(ones, others))[ones != others]
    links, owners = as_bytes(links)[ones != others].view(LINK), owners[ones != others]
    pairs, numbers = np.unique(keys, return_inverse=True)
    links["column"], diagonal = len(plan.columns) + numbers, plan.columns * (width + 1)
    return replace(
        plan,
        columns=np.append(diagonal, pairs),
        mirrors=np.append(diagonal, pairs % width * width + pairs // width),
        links=links,
        first_link=borders(np.bincount(owners, minlength=len(depth))),
    )


@np.errstate(all="ignore")
def plan_traversal(
    trees: Sequence[np.ndarray],
    base_scores: np.ndarray,
    sources: np.ndarray,
    matrix_width: int = 0,
    n_joined: int | None = None,
) -> TraversalPlan:
    """`sources` has the column of each feature. The features of one column are known together,
    except for any beyond the first `n_joined`. Their values are only added to the column's.

    With a `matrix_width`, the plan is for interaction values.
    """
    forest, count = forest_of(trees, base_scores), len(base_scores)
    cover = [covers(tree) for output in range(count) for tree in trees[output::count]]
    players, apart = sources.copy(), slice(len(sources) if n_joined is None else n_joined, None)
    players[apart] = -1 - np.arange(len(sources))[apart]
    splits = _Splits(forest, np.concatenate([np.empty(0), *cover]), players)
    columns, positions = np.unique(
        sources[forest.nodes["feature"][splits.all]], return_inverse=True
    )
    visits, slopes, starts = _in_passes(splits, _visits(splits, positions), matrix_width > 0)
    terms = np.where(splits.is_split, 0, splits.reach * forest.nodes["value"])
    ends = np.append(forest.roots, len(terms))[forest.first_tree]
    means = [np.cumsum(np.append(0.0, terms[a:b]))[-1] for a, b in pairwise(ends)]
    plan = TraversalPlan(
        forest=forest,
        visits=visits,
        first_visit=starts[forest.first_tree],
        columns=columns,
        mirrors=columns,
        depth=len(splits.by_depth),
        expected=base_scores + means,
        links=np.empty(0, LINK),
        first_link=np.zeros(len(visits) + 1, np.int64),
        slopes=slopes,
    )
    return _with_links(plan, matrix_width) if matrix_width else plan
