"""Which features a model's trees split, and the same model over an encoding of more or fewer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from gbdt_gpu.backends.records import NONE, as_bytes
from gbdt_gpu.data.encoding.encoder import Encoding
from gbdt_gpu.data.encoding.feature_groups import only_used, renumbering
from gbdt_gpu.ensemble.trees import TREE_NODE, Ensemble


def split_features(ensemble: Ensemble) -> set[int]:
    features = (tree["feature"][tree["left"] != NONE] for tree in ensemble.trees)
    return set(np.unique(np.concatenate([np.empty(0, np.int32), *features])).tolist())


def renumbered(trees: Sequence[np.ndarray], numbers: Mapping[int, int]) -> list[np.ndarray]:
    """With new `numbers` for some features. A tree that splits none of them is not copied."""
    if not (changes := sorted(item for item in numbers.items() if item[0] != item[1])):
        return list(trees)
    before, after = np.array(changes).T

    def changed(tree: np.ndarray) -> np.ndarray:
        places = np.searchsorted(before[:-1], tree["feature"])
        if not (moves := before[places] == tree["feature"]).any():
            return tree
        copied = as_bytes(tree).copy().view(TREE_NODE)
        copied["feature"][moves] = after[places[moves]]
        return copied

    return list(map(changed, trees))


def under_encoding(ensemble: Ensemble, encoding: Encoding) -> Ensemble:
    """`encoding` must make every feature that the trees split."""
    numbers = renumbering(ensemble.encoding, encoding, ensemble.n_features)
    return replace(ensemble, encoding=encoding, trees=tuple(renumbered(ensemble.trees, numbers)))


def without_unused_categories(ensemble: Ensemble) -> Ensemble:
    """It scores as before, and holds nothing of a column or a pair that no split reads."""
    if not ensemble.encoding.categories:
        return ensemble
    encoding = only_used(ensemble.encoding, ensemble.n_features, split_features(ensemble))
    return under_encoding(ensemble, encoding)
