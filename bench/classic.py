"""The classic learners beside scikit-learn's and Weka's: `python -m bench.classic`.

With `--tables FOLDER`, held-out scores and tree sizes; the folder is as for bench.quality, and J48
needs Java and Weka. With `--speed`, the time to fit a generated table.
"""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import AdaBoostClassifier
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bench.tables import Shape, generate
from gbdt_gpu import classic

# scikit-learn breaks ties at random, so its score is the mean over so many seeds.
SEEDS = 5
Split = tuple[pd.DataFrame, np.ndarray, pd.DataFrame, np.ndarray]


def read_split(path: Path) -> Split:
    """All rows but the test's, and those."""
    table = pd.read_parquet(path)
    X, y = table.drop(columns=["target", "split"]), table["target"].to_numpy()
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number").columns, "category"))
    test = (table["split"] == "test").to_numpy()
    return X[~test], y[~test], X[test], y[test]


def for_scikit_learn(split: Split, takes_missing: bool) -> Split:
    """Categories are one-hot. Its AdaBoost takes no missing values, so it gets medians."""
    X, y, new, truth = split
    X, new = (pd.get_dummies(frame, dummy_na=True, dtype=float) for frame in (X, new))
    fill = {} if takes_missing else X.median()
    return X.fillna(fill), y, new.fillna(fill), truth


def write_arff(path: Path, X: pd.DataFrame, y: np.ndarray, classes: np.ndarray) -> None:
    """Names and categories go by number, so that nothing needs quoting."""
    table = X.assign(target=pd.Categorical(y, classes))
    lines = ["@relation table"]
    for index, (name, column) in enumerate(table.items()):
        kind = "numeric"
        if column.dtype == "category":
            categories = range(len(column.cat.categories))
            table[name], kind = column.cat.rename_categories(categories), str(set(categories))
        lines.append(f"@attribute column{index} {kind}")
    rows = table.to_csv(header=False, index=False, na_rep="?")
    path.write_text("\n".join([*lines, "@data", rows]))


def j48(split: Split, jar: Path) -> tuple[float, int]:
    """With its defaults: the held-out accuracy, and the leaves that have rows."""
    with tempfile.TemporaryDirectory() as folder:
        train, test, classes = Path(folder, "a.arff"), Path(folder, "b.arff"), np.unique(split[1])
        write_arff(train, *split[:2], classes)
        write_arff(test, *split[2:], classes)
        command = ["java", "-cp", jar, "weka.classifiers.trees.J48", "-t", train, "-T", test]
        report = subprocess.check_output(list(map(str, command)), text=True)
    right = int(re.findall(r"Correctly Classified Instances\s+(\d+)", report)[-1])
    leaves = int(re.findall(r"Number of Leaves\s*:\s*(\d+)", report)[0])
    return right / len(split[3]), leaves - report.count("(0.0)\n")


def fitted(estimator: Any, split: Split) -> tuple[float, int]:
    """The held-out score, and the leaves."""
    trees = getattr(estimator.fit(*split[:2]), "estimators_", [estimator])
    return estimator.score(*split[2:]), sum(tree.get_n_leaves() for tree in trees)


def compare_on(name: str, split: Split, jar: Path) -> None:
    def report(
        learner: str, our_learner: tuple[float, int], peer: str, peer_results: list[Any]
    ) -> None:
        scores, leaves = zip(*peer_results, strict=True)
        spread = f" ({min(scores):.4f} to {max(scores):.4f})" * (min(scores) < max(scores))
        theirs, sizes = f"{fmean(scores):.4f}{spread}", f"{our_learner[1]:,} | {fmean(leaves):,.0f}"
        print(f"| {name} | {learner} | {peer} | {our_learner[0]:.4f} | {theirs} | {sizes} |")

    def beside(learner: str, ours: Any, theirs: Any, takes_missing: bool = True) -> None:
        encoded = for_scikit_learn(split, takes_missing)
        peer_results = [
            fitted(theirs.set_params(random_state=seed), encoded) for seed in range(SEEDS)
        ]
        report(learner, fitted(ours, split), "scikit-learn", peer_results)

    classifies = split[1].dtype.kind != "f" or len(np.unique(split[1])) < 100
    ours, theirs = (
        (classic.CARTClassifier, DecisionTreeClassifier)
        if classifies
        else (classic.CARTRegressor, DecisionTreeRegressor)
    )
    for params in ({}, {"min_samples_leaf": 20}, {"criterion": "entropy"})[: 2 + classifies]:
        label = ", ".join(["CART", *(f"`{key}={value!r}`" for key, value in params.items())])
        beside(label, ours(**params), theirs(**params))
    if classifies:
        for depth in (1, 4):
            peer = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth))
            our_learner = classic.AdaBoostClassifier(max_depth=depth)
            beside(f"AdaBoost, `max_depth={depth}`", our_learner, peer, takes_missing=False)
        report("C4.5", fitted(classic.C45Classifier(), split), "J48", [j48(split, jar)])


def race(rows: int, threads: int, device: str) -> None:
    X, y, new, truth = generate(Shape(rows, 28))
    place: dict[str, Any] = {"n_jobs": threads, "device": device}
    # Of the quantity, a full tree has a leaf for every row.
    classes, quantity = (y, truth), (y + X[:, 1], truth + new[:, 1])
    regressors = classic.CARTRegressor, DecisionTreeRegressor
    cases: list[Any] = [
        (classic.CARTClassifier, DecisionTreeClassifier, {}, classes),
        (classic.AdaBoostClassifier, AdaBoostClassifier, {}, classes),
        (*regressors, {"min_samples_leaf": 20}, quantity),
        (*regressors, {}, quantity),
    ]
    print("| Learner | Ours, s | scikit-learn, s | Ratio | Our score | Its |\n" + "|---" * 6 + "|")
    for ours, theirs, params, (labels, held_out) in cases:
        ours(**params, **place).fit(X[:20_000], labels[:20_000])  # compiles
        seconds, scores = [], []
        for estimator in (ours(**params, **place), theirs(**params, random_state=0)):
            start = time.perf_counter()
            estimator.fit(X, labels)
            seconds.append(time.perf_counter() - start)
            scores.append(f"{estimator.score(new, held_out):.4f}")
        times = f"{seconds[0]:.1f} | {seconds[1]:.0f} | {seconds[1] / seconds[0]:.1f}"
        print(f"| `{ours(**params)}` | {times} | {' | '.join(scores)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", default=["adult", "letter", "california"])
    parser.add_argument("--weka", type=Path, default=Path("/usr/share/java/weka.jar"))
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    if not options.tables and not options.speed:
        parser.error("pass --tables, --speed or both")
    if options.tables:
        if not options.weka.is_file():
            parser.error(f"there is no {options.weka}; install Debian's weka, or pass --weka")
        print(
            "| Table | Learner | Peer | Ours | Peer's | Our leaves | Peer's |\n" + "|---" * 7 + "|"
        )
        for name in options.only:
            compare_on(name, read_split(options.tables / f"{name}.parquet"), options.weka)
    if options.speed:
        race(options.rows, options.threads, options.device)


if __name__ == "__main__":
    main()
