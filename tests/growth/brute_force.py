"""A tree builder that shares nothing with the product: raw values, fractions, every candidate."""

import math
from fractions import Fraction

import numpy as np


def _shrunk(gradient, rules):
    return max(abs(gradient) - rules["reg_alpha"], 0) * (1 if gradient > 0 else -1)


def _candidates(X, rows):
    """(feature, the rows that go left), in the order that settles ties."""
    for feature in range(X.shape[1]):
        missing = [row for row in rows if math.isnan(X[row, feature])]
        for value in sorted({X[row, feature] for row in rows if row not in missing}):
            below = [row for row in rows if X[row, feature] <= value]
            yield feature, below
            yield feature, below + missing


def build(X, gradients, hessians, rows, depth, rules):
    """A leaf is (rows, weight), and a split is (feature, gain, left, right)."""

    def sums(some):
        return sum(Fraction(gradients[r]) for r in some), sum(Fraction(hessians[r]) for r in some)

    def score(some):
        gradient, hessian = sums(some)
        return _shrunk(gradient, rules) ** 2 / (hessian + rules["reg_lambda"])

    best = None
    for feature, left in _candidates(X, rows) if depth else ():
        right = [row for row in rows if row not in left]
        if min(len(left), len(right)) < max(1, rules["min_child_samples"]):
            continue
        if min(sums(left)[1], sums(right)[1]) < rules["min_child_weight"]:
            continue
        gain = score(left) + score(right) - score(rows)
        if gain > 0 and gain >= rules["gamma"] and (best is None or gain > best[1]):
            best = feature, gain, left, right
    if best is None:
        gradient, hessian = sums(rows)
        return sorted(rows), -_shrunk(gradient, rules) / (hessian + rules["reg_lambda"])
    return *best[:2], *(build(X, gradients, hessians, side, depth - 1, rules) for side in best[2:])


def assert_same_tree(tree, expected, X, rows, index=0):
    node = tree[index]
    assert node["rows"] == len(rows)
    if len(expected) == 2:
        assert node["left"] == -1
        assert rows.tolist() == expected[0]
        assert math.isclose(node["value"], expected[1], rel_tol=1e-14)
        return
    assert node["feature"] == expected[0]
    assert math.isclose(node["gain"], expected[1], rel_tol=1e-9)
    values = X[rows, node["feature"]]
    left = np.where(np.isnan(values), node["missing_left"], values <= node["threshold"])
    assert_same_tree(tree, expected[2], X, rows[left], node["left"])
    assert_same_tree(tree, expected[3], X, rows[~left], node["left"] + 1)
