"""Which check runs which variant of which kernel."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gbdt_gpu.backends.cuda.programs import Program
from gbdt_gpu.backends.protocol import Backend
from gbdt_gpu.backends.records import NARROW_BIN, WIDE_BIN
from gbdt_gpu.formulas.losses import LOGISTIC, SOFTMAX
from gbdt_gpu.training.selftest import checks
from gbdt_gpu.training.selftest.checks import Variant

Work = Callable[[Backend, Variant], list[np.ndarray]]


class Check(NamedTuple):
    work: Work
    variant: Variant


def _params(**params: Any) -> dict[str, Any]:
    return {"params": tuple(params.items())}


_ON_DEVICE: dict[str, Any] = {"resident": True}
_BY_HOST: dict[str, Any] = {"resident": False}
_TILED = {"bin_type": NARROW_BIN, "sparse": False}
_GOSS: dict[str, Any] = _params(sampling="goss", other_rate=0.3)
_SYMMETRIC: dict[str, Any] = _ON_DEVICE | _params(grow_policy="symmetric")
_CHOSEN_FEATURES: dict[str, Any] = _params(
    colsample_bylevel=0.9, colsample_bynode=0.8, interaction_constraints=((0, 1, 2), (0, 3, 5, 7))
)

# By kernel, or else by file: the work, and what it takes for that work to launch the kernel.
_CHECKS: dict[str, tuple[Work, Mapping[str, Any]]] = {
    "fill_channels": (checks.filling, {}),
    "gather.cu": (checks.gathering, {}),
    "edges.cu": (checks.binning, {}),
    "binning.cu": (checks.binning, {}),
    "compute_gradients": (checks.growth, {}),
    "gradients.cu": (checks.response, {}),
    "scores.cu": (checks.growth, {}),
    "round.cu": (checks.growth, _ON_DEVICE),
    "divide.cu": (checks.growth, _ON_DEVICE),
    "search.cu": (checks.both_widths, _ON_DEVICE | _TILED),
    "choose.cu": (checks.growth, _ON_DEVICE),
    "features.cu": (checks.growth, _ON_DEVICE | _CHOSEN_FEATURES),
    "symmetric.cu": (checks.growth, _SYMMETRIC),
    "choose_digit": (checks.growth, _ON_DEVICE | _GOSS),
    "sampling.cu": (checks.growth, _GOSS),
    "packing.cu": (checks.growth, {"sparse": True}),
    "partition.cu": (checks.growth, _BY_HOST),
    "clear_histograms": (checks.growth, _BY_HOST),
    "histogram.cu": (checks.both_widths, _BY_HOST | _TILED),
    "wide_histogram.cu": (checks.both_widths, {"bin_type": WIDE_BIN}),
    "sparse_histogram.cu": (checks.growth, {"sparse": True}),
    "restore_sparse": (checks.growth, {"sparse": True}),
    "restore_bundles": (checks.growth, _BY_HOST | {"bundled": True}),
    "split.cu": (checks.growth, _BY_HOST | {"counted": True}),
    "categories.cu": (checks.growth, _BY_HOST | {"categories": True}),
    "pages.cu": (checks.sampled_pages, {}),
    "predict_page": (checks.prediction, {"sparse": False}),
    "predict_sparse_page": (checks.prediction, {"sparse": True}),
    "shapley.cu": (checks.explanation, {}),
    "apply.cu": (checks.applying, {}),
    "indexing.cu": (checks.indexing, {}),
    "sums.cu": (checks.sums, {}),
    "sorting.cu": (checks.sorting, {}),
    "quantiles.cu": (checks.quantiles, {}),
    "by_leaf.cu": (checks.by_leaf, {}),
    "pairs.cu": (checks.pairs, {}),
    "quantise_classes": (checks.classic, {"criterion": Variant().criterion}),
    "classes.cu": (checks.classic, {}),
    "impurity.cu": (checks.classic, {}),
}


def check_for(program: Program, kernel: str, expected: Mapping[str, Any]) -> Check:
    """The check of one kernel. The others that it launches take their `expected` variants, which
    the work at hand needs anyway.
    """
    work, needs = _CHECKS.get(kernel) or _CHECKS[program.name]
    return Check(work, Variant(**{**expected, **needs, **program.traits}))


def of_every_kernel() -> list[Check]:
    """Between them they launch every kernel, with both types of value and of bin."""
    default, single = Variant(), Variant(value=np.dtype(np.float32), source=np.dtype(np.float32))
    fits = [
        replace(single, loss=LOGISTIC, tile_width=32, bundled=True),
        replace(default, loss=SOFTMAX, categories=True, counted=True, **_GOSS),
        replace(default, bin_type=WIDE_BIN, categories=True, counted=True, **_SYMMETRIC),
        replace(default, sparse=True, bundled=True, **_CHOSEN_FEATURES),
        replace(default, **_BY_HOST),
    ]
    of_fits = checks.growth, checks.both_widths
    others = dict.fromkeys(work for work, _ in _CHECKS.values() if work not in of_fits)
    return [
        *(Check(work, default) for work in others),
        *(Check(checks.growth, variant) for variant in fits),
        Check(checks.both_widths, default),
        Check(checks.binning, single),
        Check(checks.prediction, replace(single, sparse=True)),
    ]
