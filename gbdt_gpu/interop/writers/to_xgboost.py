"""XGBoost's model format, as JSON or UBJSON."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gbdt_gpu.api.prediction import objective_of
from gbdt_gpu.backends.records import NONE
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import PathLike
from gbdt_gpu.formulas.elementary import exp
from gbdt_gpu.formulas.losses import sigmoid
from gbdt_gpu.interop.writers import source, splits
from gbdt_gpu.interop.writers.codes import Codes, code_notes, level_codes
from gbdt_gpu.interop.writers.xgboost_categories import categories_document, recoded
from gbdt_gpu.interop.writers.xgboost_json import as_json, as_ubjson
from gbdt_gpu.interop.writers.xgboost_trees import FLOAT32, merging_columns, tree_document
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import defaults

_VERSION = [3, 1, 0]


def _objective(ensemble: Ensemble) -> dict[str, Any]:
    """XGBoost wants each objective's group of settings, though it predicts by the name alone."""
    params = objective_of(ensemble).params
    distribution, scale = defaults.aft_error(params)
    aft = {"aft_loss_distribution": distribution, "aft_loss_distribution_scale": scale}
    levels = list(params.quantile_alpha or defaults.QUANTILE_LEVELS)
    power = params.tweedie_variance_power or defaults.TWEEDIE_POWER
    table: dict[str, tuple[str, str | None, dict[str, Any]]] = {
        "squared_error": ("reg:squarederror", "reg_loss_param", {}),
        "custom": ("reg:squarederror", "reg_loss_param", {}),
        "l1": ("reg:absoluteerror", None, {}),
        "huber": (
            "reg:pseudohubererror",
            "pseudo_huber_param",
            {"huber_slope": params.huber_delta or 1},
        ),
        "quantile": ("reg:quantileerror", "quantile_loss_param", {"quantile_alpha": levels}),
        "poisson": ("count:poisson", "poisson_regression_param", {}),
        "gamma": ("reg:gamma", "reg_loss_param", {}),
        "tweedie": ("reg:tweedie", "tweedie_regression_param", {"tweedie_variance_power": power}),
        "logistic": ("binary:logistic", "reg_loss_param", {}),
        "softmax": (
            "multi:softprob",
            "softmax_multiclass_param",
            {"num_class": len(ensemble.base_scores)},
        ),
        "lambdarank": ("rank:ndcg", "lambdarank_param", {}),
        "pairwise": ("rank:pairwise", "lambdarank_param", {}),
        "aft": ("survival:aft", "aft_loss_param", aft),
        "cox": ("survival:cox", None, {}),
    }
    name, group, settings = table[source.objective_among(table, ensemble, "XGBoost")]
    written = {key: str(value) for key, value in settings.items()}
    return {"name": name} | ({group: written} if group else {})


def _require_float32_scores(ensemble: Ensemble) -> None:
    has_log_link, count = STORED[ensemble.objective].loss.response is exp, len(ensemble.base_scores)
    sizes = [np.abs(tree["value"][tree["left"] == NONE]).max() for tree in ensemble.trees]
    for own in (sizes[output::count] for output in range(count)):
        if has_log_link:  # the first tree has the base score
            fits = own[0] < -math.log(FLOAT32.tiny)
        else:
            fits = max(own) == 0 or FLOAT32.tiny <= max(own) <= FLOAT32.max
        if not fits:
            raise ValueError(
                "the model's predictions lie outside the range of float32, which XGBoost works in; "
                "train on y in other units"
            )


def _document(
    ensemble: Ensemble, codes: Mapping[int, Codes], trees: list[dict[str, Any]]
) -> dict[str, Any]:
    loss, count = STORED[ensemble.objective].loss, len(ensemble.base_scores)
    types = ["c" if at in codes else "float" for at in range(ensemble.n_features)]
    best = {"best_iteration": str(ensemble.n_rounds - 1)}
    model = {
        "cats": categories_document(ensemble, codes),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, count)),
        "tree_info": list(range(count)) * ensemble.n_rounds,
        "trees": trees,
    }
    learner = {
        "attributes": {} if ensemble.best_round is None else best,
        "feature_names": list(ensemble.feature_names or ()),
        "feature_types": types if codes or ensemble.feature_names else [],
        "gradient_booster": {"model": model, "name": "gbtree"},
        "learner_model_param": {
            # The prediction of a raw score of 0.
            "base_score": {sigmoid: "0.5", exp: "1"}.get(loss.response, "0"),
            "boost_from_average": "0",
            "num_class": str(count if loss.softmax else 0),
            "num_feature": str(ensemble.n_features),
            "num_target": str(1 if loss.softmax else count),
        },
        "objective": _objective(ensemble),
    }
    return {"learner": learner, "version": _VERSION}


def _missing_notes(
    ensemble: Ensemble,
    codes: Mapping[int, Codes],
    trees: Sequence[splits.ColumnTree],
    sparse: bool | None,
) -> Iterator[str]:
    """XGBoost takes one number for missing, beside NaN; but from its caller, and in all columns."""
    numbers, numeric = splits.telling_sentinels(ensemble, trees), splits.threshold_splits(trees)
    causes = ["those numbers in --missing"] * bool(numbers)
    if ensemble.encoding.zero_as_missing and splits.parts_from_missing(numeric, 0).any():
        numbers, causes = sorted({*numbers, 0.0}), [*causes, "zero_as_missing"]
    numbers = [number for number in numbers if number or not sparse]
    if not numbers:
        return
    said = " and ".join(f"{number:.15g}" for number in numbers)
    # A frame's codes are positions, whatever the file's are.
    used = {at: np.append(own.of_levels, range(len(own.of_levels))) for at, own in codes.items()}
    coded = [at for at, own in used.items() if numbers[0] in own]
    if len(numbers) > 1 or coded:
        fault = f" but keep it as a code of {source.named(ensemble, coded)}" * (len(numbers) == 1)
        raise ValueError(
            f"XGBoost cannot read {said} as missing{fault}; train without {' or '.join(causes)}"
        )
    yield (
        f"the model reads {said} as missing, which XGBoost's file cannot say: "
        f"pass missing={said} to its DMatrix or estimator"
    )


def _tells_zero_from_missing(
    ensemble: Ensemble, trees: Sequence[splits.ColumnTree], numeric: np.ndarray
) -> bool:
    own = numeric[~source.zeros_missing(ensemble)[numeric["feature"]]]
    in_sets = (
        (0 in codes) == tree.nodes["missing_left"][at]
        for tree in trees
        for at, codes in tree.sets.items()
    )
    return bool(splits.parts_from_missing(own, 0).any()) or any(in_sets)


def _notes(ensemble: Ensemble, codes: Mapping[int, Codes], numeric: np.ndarray) -> Iterator[str]:
    yield from source.time_notes(ensemble, "XGBoost")
    yield from code_notes(ensemble, codes, "XGBoost")
    plain = [at for at, own in recoded(ensemble, codes).items() if own.plain and own.categories]
    if plain and ensemble.feature_names:
        yield (
            f"XGBoost rejects a frame that has plain numbers in {source.named(ensemble, plain)}: "
            "pass a pandas category of those numbers, or an array"
        )
    if merged := merging_columns(numeric, ensemble.encoding.times).tolist():
        yield (
            f"XGBoost rounds values to float32, which merges thresholds or the values beside them "
            f"in {source.named(ensemble, merged)}, so some rows may score differently; "
            "subtract a constant or change the units, and train again"
        )
    names = enumerate(ensemble.feature_names or ())
    if unfit := [at for at, name in names if {*name} & {*"[]<"}]:
        yield (
            f"XGBoost's DMatrix rejects the name of {source.named(ensemble, unfit)}, for its "
            "[, ] or <: predict with an estimator or inplace_predict, or rename and train again"
        )
    levels = ensemble.encoding.levels.items()
    if foreign := [at for at, own in levels if not all(str(each).isascii() for each in own)]:
        yield (
            f"XGBoost 3.1 and 3.2 misread a frame's levels that are not ASCII, as in "
            f"{source.named(ensemble, foreign)}: use a later version, or pass codes in an array"
        )
    if ensemble.classes and list(ensemble.classes) != list(range(len(ensemble.classes))):
        yield "XGBoost keeps no class labels: it predicts 0, 1, … for those in model.classes"
    if ensemble.objective == "quantile" and len(ensemble.base_scores) > 1:
        yield "the model sorts each row's quantiles, and XGBoost may not: sort its predictions"
    if ensemble.has_offsets:
        yield "the model was trained with a base_margin: pass each row's to XGBoost too"


def to_xgboost(model: Any, path: PathLike, *, sparse: bool | None = None) -> None:
    """Write a `Model` or a fitted estimator as a file for XGBoost's `load_model`.

    As in XGBoost, the file is JSON if `path` ends in .json, and otherwise UBJSON.

    XGBoost cannot tell a sparse matrix's absent entries from NaN. With `sparse`, the file reads
    both as the model reads zero, and otherwise as it reads NaN. None is False, but with a warning
    if that matters and the model was trained on a sparse matrix.
    """
    ensemble = source.exportable(model)
    source.refuse_derived(ensemble, "XGBoost")
    _require_float32_scores(ensemble)
    codes = level_codes(ensemble)
    trees = list(splits.column_trees(ensemble, codes, ensemble.encoding.code_columns))
    numeric = splits.threshold_splits(trees)
    notes = [*_missing_notes(ensemble, codes, trees, sparse), *_notes(ensemble, codes, numeric)]
    unsure = sparse is None and ensemble.saw_sparse
    if unsure and _tells_zero_from_missing(ensemble, trees, numeric):
        notes.append(
            "XGBoost reads a sparse matrix's absent entries as missing, and the model as zero: "
            "export with sparse=True (--sparse) if it will score such matrices, and otherwise "
            "with sparse=False (--dense)"
        )
    as_zero = ~source.zeros_missing(ensemble) & bool(sparse)
    written = [tree_document(*each, ensemble.n_features, as_zero) for each in enumerate(trees)]
    document = _document(ensemble, codes, written)
    is_text = Path(path).suffix.lower() == ".json"
    source.publish(as_json(document).encode() if is_text else as_ubjson(document), notes, path)
