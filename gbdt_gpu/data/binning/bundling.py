"""Decide how features are stored: alone in a column, bundled with others in one, or sparsely.

Only a bundle with conflicts can change a model. So bundles depend on the data alone, and never on
its form or its device.
"""

from dataclasses import dataclass, field

import numpy as np

from gbdt_gpu.backends.layout import BinLayout, borders
from gbdt_gpu.backends.records import BIN_COUNT, NARROW_BIN
from gbdt_gpu.data.binning.bins import THIN
from gbdt_gpu.data.binning.sample import Sample

_BUNDLE_BINS = BIN_COUNT[NARROW_BIN]
# In a thin table, features filled more rarely than this are sparse, with no try at bundling.
_RARE = 1 / 256
# A feature is tried against at most this many bundles, and first on this many of its rows.
_OPEN_BUNDLES = 64
_FIRST_ROWS = 128


def is_thin(sample: Sample, n_features: int) -> bool:
    return bool(sample.filled.sum() < THIN * sample.n_rows * n_features)


@dataclass
class _Bundle:
    members: list[int] = field(default_factory=list)
    n_bins: int = 0
    filled: int = 0
    conflicts: int = 0


def find_bundles(
    sample: Sample, sizes: np.ndarray, thin: bool, conflict_rate: float
) -> list[np.ndarray]:
    """Groups of features that the sample seldom or never has filled in the same row.

    Each feature joins the first bundle that it fits. They come in order, since a one-hot code's are
    usually neighbours; but the rare ones, which fit almost anywhere, come last.
    """
    filled, allowed = sample.filled, int(conflict_rate * sample.n_rows)
    # A sparse table leaves its empty features out, so they must not take bins in lossy bundles.
    fewest = max(_RARE * sample.n_rows * thin, conflict_rate > 0)
    candidates = np.flatnonzero((sizes < _BUNDLE_BINS - 1) & (filled >= fewest))
    rarest = filled[candidates].min(initial=sample.n_rows)
    candidates = candidates[filled[candidates] + rarest <= sample.n_rows + allowed]
    candidates = candidates[np.argsort(filled[candidates] < _RARE * sample.n_rows, kind="stable")]
    bundles: list[_Bundle] = []
    opened: list[_Bundle] = []
    taken = np.zeros((min(_OPEN_BUNDLES, len(candidates)), sample.n_rows), bool)
    for feature, rows in zip(candidates.tolist(), sample.filled_rows(candidates), strict=True):
        probed = taken[: len(opened), rows[:: len(rows) // _FIRST_ROWS + 1]].sum(axis=1)
        for index in np.flatnonzero(probed <= allowed).tolist():
            bundle = opened[index]
            spare = allowed - bundle.conflicts
            fits = bundle.filled + len(rows) - sample.n_rows <= spare
            fits &= bundle.n_bins + sizes[feature] <= _BUNDLE_BINS
            if fits and (conflicts := int(np.count_nonzero(taken[index][rows]))) <= spare:
                break
        else:
            index, bundle, conflicts = len(bundles) % _OPEN_BUNDLES, _Bundle(), 0
            bundles.append(bundle)
            opened[index : index + 1], taken[index] = [bundle], False
        bundle.members.append(feature)
        bundle.n_bins += sizes[feature]
        bundle.filled += len(rows) - conflicts
        bundle.conflicts += conflicts
        taken[index][rows] = True
    return [np.array(bundle.members) for bundle in bundles if len(bundle.members) > 1]


def within_limit(
    bundles: list[np.ndarray], conflicts: np.ndarray, allowed: int
) -> list[np.ndarray]:
    """Leave out the members that cost too many values, given how many each feature has lost.

    A value is lost only to an earlier member, so leaving some out adds to no other's losses.
    """
    kept = []
    for bundle in bundles:
        order = np.argsort(conflicts[bundle], kind="stable")
        kept.append(bundle[np.sort(order[np.cumsum(conflicts[bundle][order]) <= allowed])])
    return [bundle for bundle in kept if len(bundle) > 1]


def arrange(
    unbundled: BinLayout, bundles: list[np.ndarray], alone: np.ndarray, sparse: np.ndarray
) -> BinLayout:
    """The features marked `alone` in a column each, then the bundles, then the `sparse` ones."""
    counts = np.array([1] * int(alone.sum()) + list(map(len, bundles)))
    places = np.concatenate([np.flatnonzero(alone), *bundles, np.flatnonzero(sparse)])
    return unbundled.arranged(places, borders(counts))
