"""XGBoost's model format, as JSON or UBJSON."""

import math
from collections.abc import Iterator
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
from gbdt_gpu.interop.writers import float32, source, xgboost_missing
from gbdt_gpu.interop.writers.splits import ColumnModel
from gbdt_gpu.interop.writers.xgboost_categories import categories_document, stored_codes
from gbdt_gpu.interop.writers.xgboost_json import as_json, as_ubjson
from gbdt_gpu.interop.writers.xgboost_trees import tree_document
from gbdt_gpu.objectives import STORED
from gbdt_gpu.params import defaults

_VERSION = [3, 1, 0]
# By our objective: XGBoost's, and the group of settings that it wants with it, if any.
_OBJECTIVES = {
    "squared_error": ("reg:squarederror", "reg_loss_param"),
    "custom": ("reg:squarederror", "reg_loss_param"),
    "l1": ("reg:absoluteerror", None),
    "huber": ("reg:pseudohubererror", "pseudo_huber_param"),
    "quantile": ("reg:quantileerror", "quantile_loss_param"),
    "poisson": ("count:poisson", "poisson_regression_param"),
    "gamma": ("reg:gamma", "reg_loss_param"),
    "tweedie": ("reg:tweedie", "tweedie_regression_param"),
    "logistic": ("binary:logistic", "reg_loss_param"),
    "softmax": ("multi:softprob", "softmax_multiclass_param"),
    "lambdarank": ("rank:ndcg", "lambdarank_param"),
    "pairwise": ("rank:pairwise", "lambdarank_param"),
    "aft": ("survival:aft", "aft_loss_param"),
    "cox": ("survival:cox", None),
}


def _objective(ensemble: Ensemble) -> dict[str, Any]:
    """XGBoost wants each objective's settings, though it predicts by the name alone."""
    ours = source.objective_among(_OBJECTIVES, ensemble, "XGBoost")
    (name, group), params = _OBJECTIVES[ours], objective_of(ensemble).params
    distribution, scale = defaults.aft_error(params)
    power = params.tweedie_variance_power or defaults.TWEEDIE_POWER
    settings: dict[str, dict[str, Any]] = {
        "huber": {"huber_slope": params.huber_delta or 1},
        "quantile": {"quantile_alpha": list(params.quantile_alpha or defaults.QUANTILES)},
        "tweedie": {"tweedie_variance_power": power},
        "softmax": {"num_class": len(ensemble.base_scores)},
        "aft": {"aft_loss_distribution": distribution, "aft_loss_distribution_scale": scale},
    }
    written = {key: str(value) for key, value in settings.get(ours, {}).items()}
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


def _document(model: ColumnModel, trees: list[Any], missing: float | None) -> dict[str, Any]:
    ensemble, codes = model.ensemble, model.codes
    loss, count = STORED[ensemble.objective].loss, len(ensemble.base_scores)
    types = ["c" if at in codes else "float" for at in range(ensemble.n_features)]
    forest = {
        "cats": categories_document(model),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, count)),
        "tree_info": list(range(count)) * ensemble.n_rounds,
        "trees": trees,
    }
    learner = {
        "attributes": _attributes(ensemble, missing),
        "feature_names": _names(ensemble),
        "feature_types": types if codes or ensemble.feature_names else [],
        "gradient_booster": {"model": forest, "name": "gbtree"},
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


def _notes(model: ColumnModel) -> Iterator[str]:
    yield from model.input_notes()
    ensemble, categories = model.ensemble, model.encoding.categories
    plain = [at for at, codes in stored_codes(model).items() if codes.plain and codes.categories]
    if plain and ensemble.feature_names:
        yield (
            f"XGBoost rejects a frame that has plain numbers in {model.named(plain)}: "
            "pass a pandas category of those numbers, or an array"
        )
    if foreign := [at for at in categories if not "".join(map(str, categories[at])).isascii()]:
        yield (
            f"XGBoost 3.1 and 3.2 fail on a frame's categories that are not ASCII, as in "
            f"{model.named(foreign)}: use a later version, or pass codes in an array"
        )
    names = enumerate(ensemble.feature_names or ())
    if unfit := [at for at, name in names if {*name} & {*"[]<"}]:
        yield (
            f"XGBoost's DMatrix rejects the name of {model.named(unfit)}, for its "
            "[, ] or <: predict with an estimator or inplace_predict, or rename and train again"
        )
    if ensemble.classes and list(ensemble.classes) != list(range(len(ensemble.classes))):
        yield "XGBoost keeps no class labels: it predicts 0, 1, … for those in model.classes"
    if ensemble.has_offsets:
        yield "the model was trained with a base_margin: pass each row's to XGBoost too"


def to_xgboost(
    model: Any, path: PathLike, *, sparse: bool | None = None, missing: float | None = None
) -> None:
    """Write a model as a file for XGBoost's `load_model`.

    The file scores as the model does, but for XGBoost's rounding to float32. A warning says if
    XGBoost needs a column in another form than training had. XGBoost need not be installed.

    Parameters
    ----------
    model : Model or fitted estimator
        The model to write.
    path : str or path-like
        As in XGBoost, the file is JSON if this ends in `.json`, and otherwise UBJSON.
    sparse : bool, optional
        XGBoost cannot tell NaN from a value that a sparse matrix lacks. If true, the file reads
        both as the model reads zero; if false, as it reads NaN. The default is whether the model
        was trained on a sparse matrix.
    missing : float, optional
        If the model reads a number as missing, the file gets extra splits for it. To save those
        splits, name that number here, and give it to XGBoost as its own `missing`.

    Raises
    ------
    ValueError
        If the model would score differently in XGBoost. The message says what to do instead.

    Examples
    --------
    >>> import pathlib, tempfile, xgboost
    >>> import gbdt_gpu as gg
    >>> model = gg.GBDTRegressor(n_estimators=50).fit([[0.0], [1.0]] * 20, [2.0, 6.0] * 20)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gg.interop.to_xgboost(model, path := pathlib.Path(folder, "model.json"))
    ...     booster = xgboost.Booster(model_file=path)
    >>> booster.inplace_predict([[0.0], [1.0]]).round().tolist()
    [2.0, 6.0]
    """
    ensemble = source.exportable(model, keep_replaced_base=True)
    by_column = ColumnModel(ensemble, "XGBoost", unseen_as_last=ensemble.encoding.code_columns)
    if ensemble.objective == "quantile" and len(ensemble.base_scores) > 1:
        raise ValueError(
            "XGBoost before 3.4 does not sort several quantiles; export to ONNX, or train a model "
            "for each quantile_alpha"
        )
    float32.refuse_merged_scores(ensemble)
    float32.refuse_merged_values(by_column)

    sparse = xgboost_missing.nan_goes_with_zero(by_column, sparse)
    missing = None if missing is None or math.isnan(missing) else float(missing)
    if missing is not None:
        xgboost_missing.check_callers_missing(by_column, missing, sparse)
    trees, notes = xgboost_missing.with_missing_numbers(by_column, missing, sparse)
    as_zero = ~source.zeros_missing(ensemble) & sparse
    written = [tree_document(i, tree, ensemble.n_features, as_zero) for i, tree in enumerate(trees)]
    document = _document(by_column, written, missing)
    is_text = Path(path).suffix.lower() == ".json"
    content = as_json(document).encode() if is_text else as_ubjson(document)
    source.publish(content, [*notes, *_notes(by_column)], path)
