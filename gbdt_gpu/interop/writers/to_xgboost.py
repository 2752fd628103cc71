"""XGBoost's model format, as JSON or UBJSON."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gbdt_gpu.data.table.names import flattened
from gbdt_gpu.ensemble.trees import Ensemble
from gbdt_gpu.files import PathLike
from gbdt_gpu.formulas.elementary import exp
from gbdt_gpu.formulas.losses import sigmoid
from gbdt_gpu.inference.recorded import objective_of
from gbdt_gpu.interop import annotations
from gbdt_gpu.interop.writers import float32, source, splits, xgboost_missing
from gbdt_gpu.interop.writers.codes import Codes, code_notes, level_codes
from gbdt_gpu.interop.writers.xgboost_categories import categories_document, recoded
from gbdt_gpu.interop.writers.xgboost_json import as_json, as_ubjson
from gbdt_gpu.interop.writers.xgboost_trees import tree_document
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import defaults

_VERSION = [3, 1, 0]


def _objective(ensemble: Ensemble) -> dict[str, Any]:
    """XGBoost wants each objective's group of settings, though it predicts by the name alone."""
    params = objective_of(ensemble).params
    distribution, scale = defaults.aft_error(params)
    aft = {"aft_loss_distribution": distribution, "aft_loss_distribution_scale": scale}
    levels = list(params.quantile_alpha or defaults.QUANTILES)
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


def _base_score(ensemble: Ensemble) -> str:
    """XGBoost keeps it as a prediction. Before 3.1, it reads only one for all outputs."""
    response, scores = STORED[ensemble.objective].loss.response, ensemble.base_scores
    predictions = (response(scores) if response in (sigmoid, exp) else scores).tolist()
    texts = [f"{prediction:.9g}" for prediction in predictions]
    return texts[0] if len(set(texts)) == 1 else f"[{','.join(texts)}]"


def _attributes(ensemble: Ensemble, missing: float | None) -> dict[str, str]:
    extras = replace(source.annotations_of(ensemble), missing=missing)
    best = None if ensemble.best_round is None else str(ensemble.n_rounds - 1)
    attributes = {"best_iteration": best, annotations.KEY: extras.to_text()}
    return {key: text for key, text in attributes.items() if text}


def _names(ensemble: Ensemble) -> list[str]:
    names = list(ensemble.feature_names or ())
    flat = list(map(flattened, names))
    return flat if len(set(flat)) == len(flat) else names


def _document(
    ensemble: Ensemble,
    codes: Mapping[int, Codes],
    trees: list[dict[str, Any]],
    missing: float | None,
) -> dict[str, Any]:
    loss, count = STORED[ensemble.objective].loss, len(ensemble.base_scores)
    types = ["c" if at in codes else "float" for at in range(ensemble.n_features)]
    model = {
        "cats": categories_document(ensemble, codes),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, count)),
        "tree_info": list(range(count)) * ensemble.n_rounds,
        "trees": trees,
    }
    learner = {
        "attributes": _attributes(ensemble, missing),
        "feature_names": _names(ensemble),
        "feature_types": types if codes or ensemble.feature_names else [],
        "gradient_booster": {"model": model, "name": "gbtree"},
        "learner_model_param": {
            "base_score": _base_score(ensemble),
            "boost_from_average": "0",
            "num_class": str(count if loss.softmax else 0),
            "num_feature": str(ensemble.n_features),
            "num_target": str(1 if loss.softmax else count),
        },
        "objective": _objective(ensemble),
    }
    return {"learner": learner, "version": _VERSION}


def _category_notes(ensemble: Ensemble, codes: Mapping[int, Codes]) -> Iterator[str]:
    yield from code_notes(ensemble, codes, "XGBoost")
    stored = recoded(ensemble, codes)
    plain = [column for column, known in stored.items() if known.plain and known.categories]
    if plain and ensemble.feature_names:
        yield (
            f"XGBoost rejects a frame that has plain numbers in {source.named(ensemble, plain)}: "
            "pass a pandas category of those numbers, or an array"
        )
    levels = ensemble.encoding.categories
    if foreign := [at for at in levels if not all(str(level).isascii() for level in levels[at])]:
        yield (
            f"XGBoost 3.1 and 3.2 fail on a frame's levels that are not ASCII, as in "
            f"{source.named(ensemble, foreign)}: use a later version, or pass codes in an array"
        )


def _notes(ensemble: Ensemble, codes: Mapping[int, Codes]) -> Iterator[str]:
    yield from source.conversion_notes(ensemble, "XGBoost")
    yield from _category_notes(ensemble, codes)
    names = enumerate(ensemble.feature_names or ())
    if unfit := [at for at, name in names if {*name} & {*"[]<"}]:
        yield (
            f"XGBoost's DMatrix rejects the name of {source.named(ensemble, unfit)}, for its "
            "[, ] or <: predict with an estimator or inplace_predict, or rename and train again"
        )
    if ensemble.classes and list(ensemble.classes) != list(range(len(ensemble.classes))):
        yield "XGBoost keeps no class labels: it predicts 0, 1, … for those in model.classes"
    if ensemble.has_offsets:
        yield "the model was trained with a base_margin: pass each row's to XGBoost too"


def to_xgboost(
    model: Any, path: PathLike, *, sparse: bool | None = None, missing: float | None = None
) -> None:
    """Write a `Model` or a fitted estimator as a file for XGBoost's `load_model`.

    As in XGBoost, the file is JSON if `path` ends in .json, and otherwise UBJSON. A model that
    would score differently there raises a ValueError that gives the way out.

    XGBoost cannot tell a sparse matrix's absent entries from NaN. With `sparse`, the file reads
    both as the model reads zero, and otherwise as it reads NaN. By default, `sparse` is whether the
    model was trained on a sparse matrix.

    If the model reads a number as missing, the file gets extra splits for it. `missing` names such
    a number that XGBoost will be given as its own `missing`, and so saves those splits.
    """
    ensemble = source.exportable(model, keep_replaced_base=True)
    source.refuse_derived(ensemble, "XGBoost")
    if ensemble.objective == "quantile" and len(ensemble.base_scores) > 1:
        raise ValueError(
            "XGBoost before 3.4 does not sort several quantiles; export to ONNX, or train a model "
            "for each quantile_alpha"
        )
    float32.refuse_merged_scores(ensemble)
    codes = level_codes(ensemble, "XGBoost")
    trees = list(splits.column_trees(ensemble, codes, ensemble.encoding.code_columns))
    float32.refuse_merged_values(ensemble, trees)

    sparse = xgboost_missing.nan_goes_with_zero(ensemble, trees, sparse)
    missing = None if missing is None or math.isnan(missing) else float(missing)
    if missing is not None:
        xgboost_missing.check_callers_missing(ensemble, codes, missing=missing, sparse=sparse)
    final_trees, notes = xgboost_missing.with_missing_numbers(
        ensemble, trees, missing=missing, sparse=sparse
    )
    as_zero = ~source.zeros_missing(ensemble) & sparse
    written = [
        tree_document(number, tree, n_features=ensemble.n_features, as_zero=as_zero)
        for number, tree in enumerate(final_trees)
    ]
    document = _document(ensemble, codes, written, missing)
    is_text = Path(path).suffix.lower() == ".json"
    content = as_json(document).encode() if is_text else as_ubjson(document)
    source.publish(content, [*notes, *_notes(ensemble, codes)], path)
