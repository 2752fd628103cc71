"""A model's missing values, in a file that knows only NaN.

XGBoost reads a value that a sparse matrix lacks as NaN, where a model reads zero. And a model may
read numbers as missing (`zero_as_missing`, `--missing`), which XGBoost learns only from its caller.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import Ensemble, covers
from gbdt_gpu.interop.writers import source
from gbdt_gpu.interop.writers.splits import ColumnModel, ColumnTree

# About 50 MB of JSON.
_MOST_ADDED_NODES = 1 << 19


def nan_goes_with_zero(model: ColumnModel, sparse: bool | None) -> bool:
    """Whether the file is for sparse matrices. Unless `sparse` says, that follows the training."""
    if sparse is not None:
        return sparse
    if not model.ensemble.saw_sparse or model.encoding.absent_as_missing:
        return False
    if "nan" in model.ensemble.stored_missing and model.tells_zero_from_missing():
        raise ValueError(
            "the model was trained on both absent sparse values and NaN, which XGBoost cannot "
            "tell apart; export to LightGBM or ONNX, or pass sparse=False (--dense) and give "
            "XGBoost dense rows, or sparse=True (--sparse) to read NaN as zero"
        )
    return True


class _Chain(NamedTuple):
    """A split as ranges of values, each up to and including its bound. The last has no end."""

    bounds: list[float]
    # For each range: 0 if it leads to the split's left child, and 1 if to its right.
    sides: list[int]


@np.errstate(over="ignore")
def _chain(split: np.void, missing_numbers: Sequence[float]) -> _Chain | None:
    """None if these numbers go with the missing values already."""
    threshold, missing_side = float(split["threshold"]), int(not split["missing_left"])
    rounded = np.array(missing_numbers, np.float32)
    astray = rounded[(rounded.astype(np.float64) > threshold) != missing_side]
    if not len(astray):
        return None
    below = np.nextafter(astray, np.float32(-np.inf))
    bounds = sorted({threshold, math.inf, *astray.tolist(), *below.tolist()})
    sides = [missing_side if end in astray.tolist() else int(end > threshold) for end in bounds]
    return _Chain(bounds[:-1], sides)


def _chains(ensemble: Ensemble, tree: ColumnTree, numbers: Sequence[float]) -> dict[int, _Chain]:
    """By node. In a column of times, only `zero_as_missing` makes a number missing."""
    in_times = [0.0] if ensemble.encoding.zero_as_missing and 0 in numbers else []
    chains = {}
    for node in np.flatnonzero((tree.nodes["left"] != NONE) & ~tree.by_set).tolist():
        is_time = tree.nodes["feature"][node] in ensemble.encoding.times
        if chain := _chain(tree.nodes[node], in_times if is_time else numbers):
            chains[node] = chain
    return chains


def _added_nodes(tree: ColumnTree, chains: Mapping[int, _Chain]) -> int:
    lefts, sizes = tree.nodes["left"].tolist(), [1] * len(tree.nodes)
    for node in np.flatnonzero(tree.nodes["left"] != NONE)[::-1].tolist():
        sides = chains[node].sides if node in chains else [0, 1]
        sizes[node] = len(sides) - 1 + sum(sizes[lefts[node] + side] for side in sides)
    return sizes[0] - len(sizes)


def _unrolled(tree: ColumnTree, chains: Mapping[int, _Chain]) -> ColumnTree:
    """With a split for each bound of a chain, and a copy of a subtree for each of its ranges.

    The copies share their subtree's cover, which keeps SHAP values as they were.
    """
    lefts, missing_lefts = tree.nodes["left"].tolist(), tree.nodes["missing_left"].tolist()
    # For each new node: the node that it copies, its place in that one's chain, and its share.
    copies, new_lefts, chain_links = [(0, 0, 1.0)], [], {}
    for position, (node, link, share) in enumerate(copies):
        new_lefts.append(NONE if lefts[node] == NONE else len(copies))
        if node in chains:
            bounds, sides = chains[node]
            near, far = ((lefts[node] + s, 0, share / sides.count(s)) for s in sides[link:][:2])
            copies += [near, far if link == len(bounds) - 1 else (node, link + 1, share)]
            chain_links[position] = bounds[link], sides[link] != missing_lefts[node], link == 0
        elif lefts[node] != NONE:
            copies += [(lefts[node], 0, share), (lefts[node] + 1, 0, share)]
    origins, _, shares = map(np.array, zip(*copies, strict=True))
    nodes = tree.nodes[origins]
    nodes["left"], nodes["rows"] = new_lefts, 0
    nodes["hessian"], nodes["gain"] = covers(tree.nodes)[origins] * shares, nodes["gain"] * shares
    for position, (bound, missing_left, is_first) in chain_links.items():
        nodes["threshold"][position], nodes["missing_left"][position] = bound, missing_left
        nodes["gain"][position] *= is_first
    sets = {new: tree.sets[old] for new, old in enumerate(origins.tolist()) if old in tree.sets}
    return ColumnTree(nodes, sets)


def _missing_numbers(ensemble: Ensemble) -> list[float]:
    return sorted({*source.sentinels(ensemble), *[0.0] * ensemble.encoding.zero_as_missing})


def check_callers_missing(model: ColumnModel, missing: float, sparse: bool) -> None:
    """XGBoost's `missing` holds in every column, for the codes of categories too."""
    if missing not in _missing_numbers(model.ensemble):
        raise ValueError(f"missing={missing:.15g}, but the model reads that as a number")
    # A frame's codes are positions, whatever the file's are.
    codes = {column: known.of_categories for column, known in model.codes.items()}
    clashes = [at for at in codes if missing in np.append(codes[at], range(len(codes[at])))]
    if clashes and not (sparse and missing == 0):
        raise ValueError(
            f"XGBoost cannot read {missing:.15g} as missing but keep it as a code of "
            f"{model.named(clashes)}; export to ONNX"
        )


def with_missing_numbers(
    model: ColumnModel, missing: float | None, sparse: bool
) -> tuple[Sequence[ColumnTree], list[str]]:
    """Trees that send the model's missing numbers the way of NaN, and any warning.

    XGBoost's caller sees to `missing`.
    """
    ensemble, trees = model.ensemble, model.trees
    numbers = [number for number in _missing_numbers(ensemble) if number != missing]
    if not numbers:
        return trees, []
    chains = [_chains(ensemble, tree, numbers) for tree in trees]
    # A number that is no code goes with the unseen ones, which an imported model may tell from NaN.
    go_astray = set(source.sentinels(ensemble)) - {missing} and model.tells_unseen_from_missing()
    if not go_astray and sum(map(_added_nodes, trees, chains)) <= _MOST_ADDED_NODES:
        return [_unrolled(t, c) if c else t for t, c in zip(trees, chains, strict=True)], []
    if sparse and numbers == [0] and "zero" not in ensemble.stored_missing:
        return trees, [
            "the file reads absent sparse values as the model does; for dense rows or stored "
            "zeros, pass missing=0 to XGBoost"
        ]
    shown = " and ".join(f"{number:.15g}" for number in numbers)
    remedy = "export to ONNX, or replace such numbers with NaN and train again"
    if len(numbers) == 1 and missing is None:
        remedy = f"export with missing={shown} (--missing), and pass the same to XGBoost"
    raise ValueError(f"the model reads {shown} as missing, which its file cannot say; {remedy}")
