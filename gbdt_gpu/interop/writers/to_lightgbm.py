"""LightGBM's text format."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import PathLike
from gbdt_gpu.formulas.losses import identity
from gbdt_gpu.interop import annotations
from gbdt_gpu.interop.readers.drafts import inclusive
from gbdt_gpu.interop.writers import source, splits
from gbdt_gpu.interop.writers.splits import ColumnModel
from gbdt_gpu.objectives import STORED

# LightGBM uses the objective only for its link, so survival models borrow Poisson's.
_OBJECTIVES = {
    **{name: name for name in ("huber", "quantile", "poisson", "gamma", "tweedie", "lambdarank")},
    "squared_error": "regression",
    "l1": "regression_l1",
    "logistic": "binary sigmoid:1",
    "pairwise": "lambdarank",
    "aft": "poisson",
    "cox": "poisson",
    "custom": None,
}
# The bits of a `decision_type`.
_BY_SET, _MISSING_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
# LightGBM reads any value of at most this size as zero.
_ZERO = float(np.float32(1e-35))
# With XGBoost's `x < 0` and `x <= 0`, the thresholds that part zero from ordinary values.
_AT_ZERO = [0, *inclusive(np.array([0, np.finfo(np.float32).smallest_subnormal], np.float32))]
_MOST_ROWS = 2**31 - 1
# What would break the file's line of names, or the JSON that LightGBM makes of it.
_UNFIT = re.compile(r'[\s\x00-\x1f\ud800-\udfff",:\[\]{}\\]|^=|=$|^$')


def _objective(ensemble: Ensemble) -> str | None:
    name = source.objective_among(_OBJECTIVES, ensemble, "LightGBM")
    count = len(ensemble.base_scores)
    if name == "softmax":
        return f"multiclass num_class:{count}"
    if count == 1:
        return _OBJECTIVES[name]
    if name == "logistic":
        return f"multiclassova num_class:{count} sigmoid:1"
    if name == "quantile":
        raise ValueError(
            "LightGBM cannot sort several quantiles; train a model for each quantile_alpha"
        )
    if STORED[name].loss.response is not identity:
        raise ValueError(
            f"LightGBM cannot apply the link of objective {name!r} to {count} targets; "
            "train a model for each column of y"
        )
    return None


def _names(ensemble: Ensemble) -> list[str]:
    if (names := ensemble.feature_names) is None:
        return [f"Column_{at}" for at in range(ensemble.n_features)]
    taken = {name for name in names if not _UNFIT.search(name)}
    return [
        source.distinct_name(_UNFIT.sub("_", name), taken) if _UNFIT.search(name) else name
        for name in names
    ]


def _refuse_sentinels(model: ColumnModel) -> None:
    """It would read them as numbers or as unseen categories, which may change a score."""
    numeric = splits.threshold_splits(model.trees)
    numeric = numeric[~np.isin(numeric["feature"], list(model.encoding.times))]
    for number in filter(None, source.sentinels(model.ensemble)):
        if model.tells_unseen_from_missing() or splits.differs_from_missing(numeric, number):
            raise ValueError(
                f"LightGBM cannot read {number:.15g} as a missing value; train without that number "
                "in --missing, on data that has it as the served rows will"
            )


def _refuse_unknown_codes(model: ColumnModel) -> None:
    """An imported column's last code stands for all that no split lists, those of training too."""
    last = {column: model.codes[column].of_categories[-1] for column in model.encoding.code_columns}
    columns = [
        column
        for tree in model.trees
        for node, members in tree.sets.items()
        if (column := int(tree.nodes["feature"][node])) in last and last[column] in members
    ]
    if columns:
        raise ValueError(
            "LightGBM reads a code that no split lists as missing, but the imported model tells "
            f"the two apart in {model.named(columns)}; export to XGBoost or ONNX, or "
            "import it with all its codes, as in categories={column: range(count)}"
        )


def _refuse_other_zeros(model: ColumnModel) -> None:
    """LightGBM reads both tiny values and those that a sparse matrix lacks as zero."""
    numeric = splits.threshold_splits(model.trees)
    is_tiny = (np.abs(numeric["threshold"]) < _ZERO) & ~np.isin(numeric["threshold"], _AT_ZERO)
    if is_tiny.any():
        raise ValueError(
            "LightGBM reads values within 1e-35 of zero as zero, but the model splits such values "
            f"of {model.named(numeric['feature'][is_tiny].tolist())}; export to ONNX, "
            "or train on larger units or on logarithms"
        )
    has_absent = model.ensemble.saw_sparse and model.encoding.absent_as_missing
    if has_absent and model.tells_zero_from_missing():
        raise ValueError(
            "LightGBM reads an absent sparse value as zero, and this model from XGBoost as "
            "missing; export to XGBoost, or import it with missing=0 and train on from that"
        )


@np.errstate(over="ignore")
def _with_float32_twins(ensemble: Ensemble) -> Ensemble:
    """A fraction may have been a float32 category, which LightGBM matches only by its exact value.

    So that value follows the column's categories, and goes as the fraction does.
    """
    categories, lookups = dict(ensemble.encoding.categories), ensemble.encoding.lookups
    for column, known in ensemble.encoding.categories.items():
        twins = {
            float(np.float32(value)): position
            for position, value in enumerate(known)
            if isinstance(value, float) and float(str(np.float32(value))) == value
        }
        for value in twins.keys() & known:
            del twins[value]
        if twins:
            categories[column], places = (*known, *twins), [*range(len(known)), *twins.values()]
            lookups = tuple(
                replace(lookup, values=lookup.values[places]) if lookup.column == column else lookup
                for lookup in lookups
            )
    encoding = replace(ensemble.encoding, categories=categories, lookups=lookups)
    return replace(ensemble, encoding=encoding)


def _counts(nodes: np.ndarray) -> np.ndarray:
    """The rows; or, where those would not do for SHAP, whole numbers in the right proportions."""
    rows = nodes["rows"]
    if rows.min() > 0 and rows[0] <= _MOST_ROWS:
        return rows
    cover = splits.positive_covers(nodes, 1e-12)
    scale = (_MOST_ROWS - len(nodes)) / cover[0]
    scale = scale // 1 if rows[0] and scale >= 1 else scale
    return splits.summed_upwards(nodes, np.maximum(np.rint(cover * scale), 1).astype(np.int64))


def _words(codes: np.ndarray) -> np.ndarray:
    words = np.zeros(codes.max(initial=0) // 32 + 1, np.int64)
    np.bitwise_or.at(words, codes // 32, 1 << codes % 32)
    return words


def _lines(fields: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        return " ".join(map(str, value if isinstance(value, list) else np.ravel(value).tolist()))

    return "".join(f"{key}={text(value)}\n" for key, value in fields.items() if value is not None)


def _tree_text(number: int, tree: splits.ColumnTree, zero_columns: np.ndarray) -> str:
    # The codes in a set go left, and all others go right with the missing values.
    tree = tree.mirrored(tree.by_set)
    nodes, is_leaf, counts = tree.nodes, tree.nodes["left"] == NONE, _counts(tree.nodes)
    inner, leaves, by_set = nodes[~is_leaf], nodes[is_leaf], tree.by_set[~is_leaf]
    # Splits are numbered from 0 upwards, and leaves from -1 downwards.
    links = np.where(is_leaf, -np.cumsum(is_leaf), np.cumsum(~is_leaf) - 1)
    missing = np.where(zero_columns[inner["feature"]], _ZERO_IS_MISSING, _NAN_IS_MISSING)
    thresholds = inner["threshold"].astype(object)
    thresholds[by_set] = range(len(tree.sets))
    words = [_words(tree.sets[at]) for at in sorted(tree.sets)]
    fields = {
        "Tree": number,
        "num_leaves": len(leaves),
        "num_cat": len(words),
        "split_feature": inner["feature"],
        "split_gain": inner["gain"],
        "threshold": thresholds,
        "decision_type": by_set * _BY_SET + inner["missing_left"] * _MISSING_LEFT + missing,
        "left_child": links[inner["left"]],
        "right_child": links[inner["left"] + 1],
        "leaf_value": leaves["value"],
        "leaf_weight": leaves["hessian"],
        "leaf_count": counts[is_leaf],
        "internal_value": inner["value"],
        "internal_weight": inner["hessian"],
        "internal_count": counts[~is_leaf],
        "cat_boundaries": np.cumsum([0, *map(len, words)]) if words else None,
        "cat_threshold": np.concatenate(words) if words else None,
        "is_linear": 0,
        "shrinkage": 1,
    }
    return _lines(fields) + "\n\n"


def _text(model: ColumnModel, names: list[str]) -> str:
    ensemble, codes = model.ensemble, model.codes
    objective, count = _objective(ensemble), len(ensemble.base_scores)
    zero_columns = source.zeros_missing(ensemble)
    trees = [_tree_text(number, tree, zero_columns) for number, tree in enumerate(model.trees)]
    known = {at: ":".join(map(str, [-1, *codes[at].of_categories.tolist()])) for at in codes}
    pairs = zip(names, ensemble.feature_names or names, strict=True)
    true_names = {written: name for written, name in pairs if written != name}
    extras = replace(source.annotations_of(ensemble), true_names=true_names)
    header = {
        "version": "v4",
        "num_class": count,
        "num_tree_per_iteration": count,
        "label_index": 0,
        "max_feature_idx": ensemble.n_features - 1,
        "objective": objective,
        "feature_names": names,
        "feature_infos": [known.get(at, "[-inf:inf]") for at in range(ensemble.n_features)],
        annotations.KEY: extras.to_text(),
        "tree_sizes": list(map(len, trees)),
    }
    categories = [list(column.categories) for column in codes.values() if not column.plain]
    # With null, LightGBM takes a frame whatever its columns' types, and reads a category's codes.
    has_categories = categories or any(ensemble.encoding.categories.values())
    needs_list = not codes or has_categories or source.converted_columns(ensemble)
    return (
        f"tree\n{_lines(header)}\n{''.join(trees)}end of trees\n\n"
        f"parameters:\n[boosting: gbdt]\n[objective: {(objective or 'custom').split()[0]}]\n"
        f"[num_class: {count}]\n\nend of parameters\n\n"
        f"pandas_categorical:{json.dumps(categories if needs_list else None)}\n"
    )


def _notes(model: ColumnModel, names: Sequence[str]) -> Iterator[str]:
    yield from model.input_notes()
    true_names = enumerate(model.ensemble.feature_names or ())
    if renamed := [at for at, name in true_names if names[at] != name.replace(" ", "_")]:
        yield (
            f"LightGBM's file has other names for {model.named(renamed)}, such as "
            f"{names[renamed[0]]!r}; it takes columns by position"
        )


def to_lightgbm(model: Any, path: PathLike, *, base_margin: float | None = None) -> None:
    """Write a model as a file for `lightgbm.Booster(model_file=path)`.

    The file scores as the model does. A warning says if LightGBM needs a column in another form
    than training had. LightGBM need not be installed.

    Parameters
    ----------
    model : Model or fitted estimator
        The model to write.
    path : str or path-like
        Where to write LightGBM's text format.
    base_margin : 0, optional
        LightGBM takes no offsets in prediction, so a model that was trained with them needs
        `base_margin=0`. Its file then predicts as `model.predict(X, base_margin=0)` does.

    Raises
    ------
    ValueError
        If the model would score differently in LightGBM. The message says what to do instead.

    Examples
    --------
    >>> import lightgbm, pathlib, tempfile
    >>> import gbdt_gpu as gg
    >>> model = gg.GBDTRegressor(n_estimators=50).fit([[0.0], [1.0]] * 20, [2.0, 6.0] * 20)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gg.interop.to_lightgbm(model, path := pathlib.Path(folder, "model.txt"))
    ...     booster = lightgbm.Booster(model_file=path)
    >>> booster.predict([[0.0], [1.0]]).round().tolist()
    [2.0, 6.0]
    """
    ensemble = source.exportable(model)
    if base_margin is not None and (np.ndim(base_margin) or base_margin != 0):
        raise ValueError("base_margin can only be 0, since LightGBM's file holds no offsets")
    if ensemble.has_offsets and base_margin is None:
        raise ValueError(
            "the model was trained with a base_margin, which LightGBM does not take in prediction; "
            "export to XGBoost or ONNX, or pass base_margin=0 (--base-margin 0) for a file that "
            "gives the rate, to whose raw scores you add each row's"
        )
    by_column = ColumnModel(_with_float32_twins(ensemble), "LightGBM", unseen_as_last=())
    _refuse_sentinels(by_column)
    _refuse_unknown_codes(by_column)
    _refuse_other_zeros(by_column)
    names = _names(ensemble)
    source.publish(_text(by_column, names).encode(), _notes(by_column, names), path)
