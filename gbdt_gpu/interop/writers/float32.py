"""What XGBoost would lose by rounding a model's input and its scores to float32.

A model keeps no training values, so we judge by its thresholds: each lies halfway
between two, and they lie close together where the values do.
"""

import math
from collections.abc import Sequence

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.formulas.elementary import exp
from gbdt_gpu.interop.writers.splits import ColumnModel, ColumnTree, threshold_splits
from gbdt_gpu.interop.writers.xgboost_trees import FLOAT32, conditions
from gbdt_gpu.objectives import STORED

# From here on, float32 merges whole numbers.
_LARGE = 2.0**24
# The share of rows that rounding may move across a column's thresholds. Any float64 column has
# some: about 3e-6 if it is spread as widely as it is large.
_MOST_MOVED, _MOST_MOVED_IF_LARGE = 2.5e-4, 2e-5
# A gap between thresholds is taken to hold an equal part of the rows, among at least so many.
_FEWEST_GAPS = 4
# Halfway between times that are whole multiples of ten minutes, such as dates.
_FIVE_MINUTES = 300
# So many thresholds do not share a step by chance.
_THRESHOLDS_TO_SHOW_A_STEP = 10
# Rounding a score may cost this share of the range of all scores.
_MOST_SCORE_ERROR = 0.01


def _float32_steps(values: np.ndarray) -> np.ndarray:
    return np.spacing(np.abs(values).astype(np.float32)).astype(np.float64)


def _between_coarse_values(thresholds: np.ndarray) -> np.ndarray:
    """Which of a column's rising thresholds lie between values that are a float32 step apart.

    Those are float32 values, numbers of few decimals, round times, and evenly spaced whole numbers.
    """
    steps = _float32_steps(thresholds)
    decimal_halves = 2 * thresholds / 10.0 ** (np.floor(np.log10(steps)) + 1)
    coarse = thresholds % (steps / 2) == 0
    coarse |= np.abs(decimal_halves - np.rint(decimal_halves)) < 1e-7
    coarse |= (thresholds % _FIVE_MINUTES == 0) & (steps < _FIVE_MINUTES)
    are_whole = (thresholds % 0.5 == 0).all() and np.abs(thresholds).max() < 2.0**61
    if are_whole and len(thresholds) >= _THRESHOLDS_TO_SHOW_A_STEP:
        doubled_gaps = (2 * np.diff(thresholds)).astype(np.int64)
        if (doubled_gaps != doubled_gaps[0]).any():  # equal bins have equal gaps, on any values
            coarse |= np.gcd.reduce(doubled_gaps) / 2 > steps
    return coarse  # type: ignore[no-any-return]


def _moves_rows(thresholds: np.ndarray, is_time: bool) -> bool:
    """Whether rounding is likely to move training rows across a column's rising thresholds."""
    sizes = np.abs(thresholds)
    if ((sizes > FLOAT32.max) | ((sizes > 0) & (sizes < FLOAT32.smallest_subnormal))).any():
        return True
    at_risk, is_large = ~_between_coarse_values(thresholds), sizes >= _LARGE
    if len(thresholds) == 1:  # nothing shows how close the values are, but whole numbers can merge
        return bool((at_risk & is_large & (is_time | (thresholds % 0.5 == 0))).any())
    # Over three thresholds, since two fits of one model may put two close together by chance.
    width = min(2, len(thresholds) - 1)
    gaps = np.pad((thresholds[width:] - thresholds[:-width]) / width, (width - 1, 1), "edge")
    # A threshold lies a quarter of a step, on average, from where rounding changes sides.
    moved = at_risk * np.minimum(_float32_steps(thresholds) / 4 / gaps, 1)
    moved /= max(len(thresholds), _FEWEST_GAPS)
    return bool(moved.sum() > _MOST_MOVED or moved[is_large].sum() > _MOST_MOVED_IF_LARGE)


def _inexact_splits(trees: Sequence[ColumnTree]) -> np.ndarray:
    """By column and threshold. One that lies just where rounding changes sides loses nothing."""
    splits = threshold_splits(trees)
    thresholds = splits["threshold"]
    exact = thresholds.astype(np.float32) < np.nextafter(thresholds, np.inf).astype(np.float32)
    splits = splits[np.isfinite(thresholds) & ~exact]
    return splits[np.lexsort((splits["threshold"], splits["feature"]))]  # type: ignore[no-any-return]


def _columns_with_merged_thresholds(tree: ColumnTree) -> list[int]:
    splits = _inexact_splits([tree])
    columns, thresholds = splits["feature"], splits["threshold"]
    written = conditions(thresholds)
    neighbours = (columns[1:] == columns[:-1]) & (thresholds[1:] != thresholds[:-1])
    merged = neighbours & (written[1:] == written[:-1])
    return columns[1:][merged].tolist()  # type: ignore[no-any-return]


@np.errstate(over="ignore")
def refuse_merged_values(model: ColumnModel) -> None:
    merging = {column for tree in model.trees for column in _columns_with_merged_thresholds(tree)}
    splits = _inexact_splits(model.trees)
    columns, starts = np.unique(splits["feature"], return_index=True)
    by_column = np.split(splits["threshold"], starts)[1:]
    for column, thresholds in zip(columns.tolist(), by_column, strict=True):
        if _moves_rows(np.unique(thresholds), is_time=column in model.encoding.times):
            merging.add(column)
    if merging:
        raise ValueError(
            "XGBoost rounds its input to float32, which merges values that the model tells apart "
            f"in {model.named(merging)}; export to LightGBM or ONNX, or train again after "
            "subtracting a constant, rounding times to the hour, or casting to float32"
        )


def refuse_merged_scores(ensemble: Ensemble) -> None:
    """The first tree of each output has its base score."""
    has_log_link, count = STORED[ensemble.objective].loss.response is exp, len(ensemble.base_scores)
    for output in range(count):
        leaves = [tree["value"][tree["left"] == NONE] for tree in ensemble.trees[output::count]]
        sizes = [float(np.abs(values).max()) for values in leaves]
        if has_log_link:
            in_range = sizes[0] < -math.log(FLOAT32.tiny)
        else:
            in_range = max(sizes) == 0 or float(FLOAT32.tiny) <= max(sizes) <= float(FLOAT32.max)
        if not in_range:
            raise ValueError(
                "the model's predictions lie outside the range of float32, which XGBoost works in; "
                "train on y in other units"
            )
        spread = sum(float(np.ptp(values)) for values in leaves)
        if 0 < _MOST_SCORE_ERROR * spread < _float32_steps(np.array(sizes[0])):
            raise ValueError(
                "the model's predictions differ too little for their size, and would merge in "
                "float32, which XGBoost works in; export to LightGBM or ONNX, or subtract a "
                "constant from y and train again"
            )
