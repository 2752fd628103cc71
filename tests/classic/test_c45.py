"""C4.5: the textbook's tree, cases worked out here, and a naive recursive version."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.stats import beta, binom, entropy

from gbdt_gpu.classic import C45Classifier, load
from gbdt_gpu.classic.pruning import estimated_errors
from tests.classic.samples import mixed, partition, weather


@pytest.mark.parametrize("criterion", ["gain_ratio", "gain"])
def test_the_weather_table(place, criterion):
    tree = C45Classifier(criterion=criterion, **place.params).fit(*weather())
    root = tree.tree_
    assert (root.feature, round(root.gain, 3), round(root.gain_ratio, 3)) == (
        "outlook",
        0.247,
        0.156,
    )
    assert [branch.n_rows for branch in root.branches] == [4, 5, 5]
    assert (tree.get_n_leaves(), tree.get_depth(), tree.score(*weather())) == (5, 2, 1)


def test_gain_prefers_a_column_of_many_categories_and_gain_ratio_does_not():
    X, y = weather()
    X = X.assign(day=[f"day {row}" for row in range(14)], hint=(y == "yes") ^ (X.index == 0))
    trees = [
        C45Classifier(criterion=criterion, prune=False) for criterion in ("gain", "gain_ratio")
    ]
    assert [tree.fit(X, y).tree_.feature for tree in trees] == ["day", "hint"]


def bound(cases, errors):
    """The estimated errors, checked against what defines them."""
    estimate = estimated_errors(np.array([cases * 1.0]), np.array([errors * 1.0]), 0.25)[0]
    assert binom.cdf(errors, cases, estimate / cases) == pytest.approx(0.25)
    return round(estimate, 2)


def grown_and_pruned(place, counts):
    table = pd.DataFrame([row.split() for row, count in counts.items() for _ in range(count)])
    X, y = table.iloc[:, :-1].rename(columns={0: "a", 1: "b"}), table.iloc[:, -1]
    trees = (C45Classifier(prune=prune, min_cases=0, **place.params) for prune in (False, True))
    return [tree.fit(X, y).to_text().splitlines() for tree in trees]


def test_a_split_is_kept(place):
    # As two leaves, 1.24 + 2.45 errors; as one, 8.78.
    assert [bound(6, 0), bound(9, 1), bound(15, 7)] == [1.24, 2.45, 8.78]
    grown, pruned = grown_and_pruned(place, {"p no": 6, "q yes": 8, "q no": 1})
    assert grown == pruned == ["a = 'p': no (6 rows)", "a = 'q': yes (9 rows, 88.9%)"]


def test_a_split_is_collapsed(place):
    # Three pure leaves are estimated at 1.24 + 1.28 + 0.75 errors, and one leaf at only 2.55.
    assert [bound(6, 0), bound(9, 0), bound(1, 0), bound(16, 1)] == [1.24, 1.28, 0.75, 2.55]
    grown, pruned = grown_and_pruned(place, {"p no": 6, "q no": 9, "r yes": 1})
    assert grown == ["a = 'p': no (6 rows)", "a = 'q': no (9 rows)", "a = 'r': yes (1 row)"]
    assert pruned == ["all: no (16 rows, 93.8%)"]


def test_the_largest_branch_is_raised_and_takes_all_the_rows(place):
    # The branch q keeps its split, at 2 * 2.02 errors against 4.22. The root then has
    # 1.11 + 4.04 = 5.15 as it stands, and 4.52 as a leaf. With q's split in its place, p's three
    # rows go to v, which makes 2.02 + 2.34 = 4.36.
    assert [bound(3, 1), bound(6, 3), bound(3, 0)] == [2.02, 4.22, 1.11]
    assert [bound(9, 3), bound(6, 1)] == [4.52, 2.34]
    counts = {"p v yes": 3, "q u no": 2, "q u yes": 1, "q v no": 1, "q v yes": 2}
    grown, pruned = grown_and_pruned(place, counts)
    assert grown == [
        "a = 'p': yes (3 rows)",
        "a = 'q' (6 rows)",
        "|   b = 'u': no (3 rows, 66.7%)",
        "|   b = 'v': yes (3 rows, 66.7%)",
    ]
    assert pruned == ["b = 'u': no (3 rows, 66.7%)", "b = 'v': yes (6 rows, 83.3%)"]


def test_missing_is_a_branch_of_its_own():
    y = ["low", "high", "gap"] * 4
    for values, first in (([1.0, 2.0, np.nan], "x <= 1.5"), (["a", "b", None], "x = 'a'")):
        X = pd.DataFrame({"x": values * 4})
        tree = C45Classifier().fit(X, y)
        assert tree.predict(X).tolist() == y
        assert [branch.condition for branch in tree.tree_.branches][::2] == [first, "x is missing"]
        assert tree.tree_.gain == pytest.approx(np.log2(3))
        assert (tree.get_depth(), tree.tree_.gain_ratio) == (1, pytest.approx(1))


def test_a_row_without_a_branch_stops_at_its_node():
    tree = C45Classifier().fit(*weather())
    new = pd.DataFrame({"outlook": ["foggy", "sunny"], "temperature": "hot", "humidity": None})
    assert np.allclose(tree.predict_proba(new.assign(windy="true")), [[5 / 14, 9 / 14], [0.6, 0.4]])


def test_growth_stops_only_at_purity_or_without_features():
    X, y = pd.DataFrame({"a": list("ppqq") * 9, "b": [0, 1] * 18}), [0, 1, 1, 0] * 9
    assert C45Classifier().fit(X, y).score(X, y) == 1
    assert C45Classifier(prune=False).fit(X[["a"]], y).get_n_leaves() == 2
    X, y = mixed(300, missing=0)
    assert C45Classifier(prune=False, max_bin=512).fit(X, y).score(X, y) == 1


def test_every_one_of_many_categories_gets_a_branch():
    codes = np.arange(2400) % 600
    X, y = pd.DataFrame({"c": [f"l{code}" for code in codes]}), codes * 7 % 3
    tree = C45Classifier().fit(X, y)
    assert (tree.get_depth(), len(tree.tree_.branches), tree.score(X, y)) == (1, 600, 1)
    assert {branch.condition for branch in tree.tree_.branches} == {f"c = {v!r}" for v in X["c"]}


class Naive:
    """A node is [its rows, a function from rows to branch numbers, its branches]."""

    def __init__(self, X, y, weights, least, charges):
        self.X, self.y, self.weights, self.least, self.charges = X, y, weights, least, charges
        self.moves = Counter()

    def masses(self, rows):
        return np.bincount(self.y[rows], self.weights[rows], 1)

    def judged(self, rows, send):
        parts = [self.masses(rows[send(rows) == key]) for key in np.unique(send(rows))]
        sizes = np.array([part.sum() for part in parts])
        after = sum(part.sum() * entropy(part) for part in parts) / sizes.sum()
        return entropy(self.masses(rows)) - after, entropy(sizes), send, sizes

    def best_of(self, rows, column):
        values = column.to_numpy()
        present = sorted(column.iloc[rows].dropna().unique())
        if column.dtype != float:
            keys = np.array([present.index(v) if v in present else len(present) for v in values])
            split = self.judged(rows, lambda subset: keys[subset])
            return split if (split[3] >= self.least).sum() > 1 else None
        options = []
        for low, high in zip(present, [*present[1:], np.inf], strict=False):
            keys = np.where(np.isnan(values), 2, values > (low + high) / 2)
            split = self.judged(rows, lambda subset, keys=keys: keys[subset])
            if len(split[3]) > 1 and split[3][:2].min() >= self.least:
                options.append(split)
        if options:
            gain, *rest = max(options, key=lambda option: round(option[0], 11))
            gain -= self.charges * np.log(len(options)) / self.weights[rows].sum()
            return (gain, *rest) if gain > -1e-12 else None

    def grow(self, rows):
        if len(set(self.y[rows])) < 2:
            return [rows, None, []]
        options = [split for _, column in self.X.items() if (split := self.best_of(rows, column))]
        if not options:
            return [rows, None, []]
        mean = np.mean([split[0] for split in options]) - 1e-12
        send = max((o for o in options if o[0] >= mean), key=lambda o: round(o[0] / o[1], 10))[2]
        keys = range(send(np.arange(len(self.y))).max() + 1)
        return [rows, send, [self.grow(rows[send(rows) == key]) for key in keys]]

    def sent(self, node, rows):
        _, send, below = node
        return [
            rows,
            send,
            [self.sent(branch, rows[send(rows) == k]) for k, branch in enumerate(below)],
        ]

    def errors(self, node):
        if node[2]:
            return sum(map(self.errors, node[2]))
        masses = self.masses(node[0])
        right = masses.max()
        return right and masses.sum() * beta.ppf(0.75, masses.sum() - right + 1, right)

    def prune(self, node):
        if not node[2]:
            return node
        kept = [*node[:2], [self.prune(branch) for branch in node[2]]]
        largest = max(kept[2], key=lambda branch: self.weights[branch[0]].sum())
        choices = [node[0], None, []], self.sent(largest, node[0]), kept
        choice = np.argmin([round(self.errors(option), 7) for option in choices])
        self.moves[choice] += 1
        return self.prune(choices[1]) if choice == 1 else choices[choice]

    def leaves(self, node):
        return (
            [rows for branch in node[2] for rows in self.leaves(branch)] if node[2] else [node[0]]
        )


@pytest.mark.parametrize(("seed", "least", "charges"), [(3, 0, False), (1, 2, False), (2, 0, True)])
def test_it_is_the_naive_tree(seed, least, charges):
    X, y = mixed(260, seed, n_classes=2 + seed % 2, n_categories=(2, 3, 4))
    X["x"], weights = X["x"].round(1), 1 + np.random.default_rng(seed).integers(0, 256, 260) / 1024
    naive = Naive(X, y, weights, least, charges)
    grown = naive.grow(np.arange(len(y)))
    for prune, root in ((False, grown), (True, naive.prune(grown))):
        expected = np.zeros(len(y), int)
        for number, rows in enumerate(naive.leaves(root)):
            expected[rows] = number
        tree = C45Classifier(prune=prune, min_cases=least, charge_thresholds=charges)
        leaves = tree.fit(X, y, weights).apply(X)
        assert partition(leaves) == partition(expected)
        nodes = tree.model_.ensemble.trees[0]
        assert (nodes["rows"][leaves] == np.bincount(leaves)[leaves]).all()
        assert np.allclose(nodes["hessian"][leaves], np.bincount(leaves, weights)[leaves])
    assert set(naive.moves) == {0, 1, 2}


def test_lower_confidence_prunes_more():
    X, y = mixed(1500)
    sizes = [C45Classifier(confidence=c).fit(X, y).get_n_leaves() for c in (0.5, 0.25, 0.001)]
    assert sizes[0] > sizes[1] > sizes[2] > 1


def test_huge_weights_are_pruned_as_large_ones_are():
    X, y = mixed(200)
    sizes = [C45Classifier().fit(X, y, np.full(200, w)).get_n_leaves() for w in (1e9, 1e30, 1e200)]
    assert sizes[0] * 0.9 < sizes[1] == sizes[2] <= sizes[0]


def test_a_loaded_trees_defaults_still_follow_prune(tmp_path):
    for params in ({}, {"min_cases": 5.0, "charge_thresholds": False}):
        C45Classifier(**params).fit(*weather()).save(tmp_path / "model.json")
        expected = C45Classifier(random_state=0, **params).get_params()
        assert load(tmp_path / "model.json").get_params() == expected


def test_categories_that_a_node_lacks_go_with_its_missing_values():
    X, y = pd.DataFrame({"c": ["a", "b", None] * 4}), ["low", "high", "gap"] * 4
    assert C45Classifier().fit(X, y).predict(pd.DataFrame({"c": ["new"]})) == ["gap"]
