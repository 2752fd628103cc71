"""Trees as text and as rules."""

import re

import numpy as np
import pandas as pd
import pytest

from gbdt_gpu.classic import C45Classifier, CARTClassifier, CARTRegressor
from tests.classic.samples import mixed, partition, weather


def test_the_weather_tree():
    tree = C45Classifier().fit(*weather())
    assert tree.to_text() == str(tree.tree_)
    assert tree.to_text().splitlines() == [
        "outlook = 'overcast': yes (4 rows)",
        "outlook = 'rainy' (5 rows)",
        "|   windy = 'false': yes (3 rows)",
        "|   windy = 'true': no (2 rows)",
        "outlook = 'sunny' (5 rows)",
        "|   humidity = 'high': no (3 rows)",
        "|   humidity = 'normal': yes (2 rows)",
    ]
    assert tree.to_rules().splitlines()[:2] == [
        "if outlook = 'overcast' then yes (4 rows)",
        "if outlook = 'rainy' and windy = 'false' then yes (3 rows)",
    ]
    assert tree.to_text(max_depth=1).splitlines()[2] == "outlook = 'sunny': no (5 rows, 60.0%) ..."
    assert (tree.tree_.prediction, tree.tree_.class_weights) == ("yes", {"no": 5, "yes": 9})


def holds(condition, X):
    """Read a condition as a person would."""
    name = re.search(r"[a-z]\w*", condition)[0]
    column, condition = X[name], condition.strip("()")
    if condition.endswith(" or missing"):
        return holds(condition.removesuffix(" or missing"), X) | column.isna()
    if condition.endswith("missing"):
        return column.isna() ^ ("not" in condition)
    if "'" in condition:
        negated = " not in " in condition or " != " in condition
        return column.isin(re.findall("'(.*?)'", condition)) ^ negated
    return X.eval(condition)


@pytest.mark.parametrize(
    ("kind", "n_classes"), [(C45Classifier, 3), (CARTClassifier, 3), (CARTRegressor, 0)]
)
def test_each_training_row_meets_the_one_rule_of_its_leaf(kind, n_classes):
    X, y = mixed(500, n_classes=n_classes, n_categories=(3, 7))
    tree = kind(max_depth=5).fit(X, y)
    rules = [
        re.fullmatch(r"if (.*) then (\S+) \((\d+) row.*", r) for r in tree.to_rules().split("\n")
    ]
    matches = np.ones((len(rules), len(X)), bool)
    for meets_rule, rule in zip(matches, rules, strict=True):
        for part in rule[1].split(" and "):
            meets_rule &= holds(part, X).to_numpy()
        assert meets_rule.sum() == int(rule[3])
        assert np.allclose(tree.predict(X[meets_rule]), float(rule[2]), rtol=1e-5)
    assert (matches.sum(axis=0) == 1).all()
    assert partition(matches.argmax(axis=0)) == partition(tree.apply(X))
    assert len(rules) == tree.get_n_leaves() > 10


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), "2024-01-01 12:00:00"),
        (pd.to_datetime(["2024-01-01", "2024-01-03"], utc=True), "2024-01-02 00:00:00 UTC"),
        (pd.to_timedelta([1, 2], unit="h"), "1:30:00"),
        ([1_700_000_000, 1_700_000_001], "1700000000.5"),
        ([0.1, 0.2], "0.15"),
        ([-np.inf, 3], "-inf"),
    ],
)
def test_thresholds_are_in_the_columns_terms(values, said):
    root = CARTClassifier().fit(pd.DataFrame({"v": values}), [0, 1]).tree_
    assert [branch.condition for branch in root.branches] == [f"v <= {said}", f"v > {said}"]


def test_users_text_stays_on_its_line():
    X = pd.DataFrame({"город\n\x1b[2J": ["it's\n", "b"] * 2})
    text = C45Classifier().fit(X, ["да\r", "нет"] * 2).to_rules()
    assert text.splitlines() == [
        r"if 'город\n\x1b[2J' = 'b' then нет (2 rows)",
        r"""if 'город\n\x1b[2J' = "it's\n" then 'да\r' (2 rows)""",
    ]


def test_a_tree_deeper_than_pythons_stack():
    X = np.arange(1200.0)[:, None]
    tree = CARTClassifier(max_bin=2048, device="cpu").fit(X, np.arange(1200) % 2)
    assert tree.get_depth() > 1000
    assert len(tree.to_rules().splitlines()) == 1200


def test_thresholds_that_are_neighbours_read_differently():
    tree = CARTClassifier().fit([[1.0], [1 + 4.4e-16], [1 + 1e-15]], [0, 1, 0])
    assert "1.0000000000000002 < x[0] <= 1.000000000000000" in tree.to_rules()
