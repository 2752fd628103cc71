"""The arguments of their calls. A decorator turns them into ours before a function sees them."""

import functools
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from gbdt_gpu.params import resolve_aliases
from gbdt_gpu.params.peers.spelling import NAMES
from gbdt_gpu.peers.callbacks import AsParameters, log_evaluation, logs

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = dict[str, Any]
_MOST_USUAL_FOLDS = 20


def _asks_for_nothing(value: Any) -> bool:
    return value is None or value is False or (isinstance(value, str) and value == "auto")


@dataclass(frozen=True)
class Keywords:
    """What becomes of one function's foreign keywords."""

    # Theirs, with ours.
    renamed: Mapping[str, str] = field(default_factory=dict)
    # Those that change no result, separated by spaces.
    dropped: str = ""
    # Those that have no counterpart, with our spelling. None, False and "auto" ask for nothing.
    refused: Mapping[str, str] = field(default_factory=dict)
    # What needs more than a new name. It changes the arguments in place.
    convert: Callable[[Arguments], None] = lambda arguments: None

    def ours(self, theirs: Arguments) -> Arguments:
        arguments: Arguments = {}
        dropped = self.dropped.split()
        for key, value in theirs.items():
            if key in self.refused and not _asks_for_nothing(value):
                raise TypeError(f"the argument {key} does not exist here: {self.refused[key]}")
            if key in self.refused or key in dropped or (key in self.renamed and value is None):
                continue
            name = self.renamed.get(key, key)
            if name != key and (name in theirs or name in arguments):
                raise TypeError(f"{key} and {name} are the same argument; give only one")
            arguments[name] = value
        self.convert(arguments)
        return arguments


def accepts(
    keywords: Keywords, by_position: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """`by_position(args, kwargs)` may move arguments to `kwargs`, and gives the new `args`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            args = by_position(args, kwargs) if by_position else args
            return function(*args, **(keywords.ours(kwargs) if kwargs else kwargs))

        return cast(Function, call)

    return decorate


def _is_count(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _convert_logging(arguments: Arguments, key: str) -> None:
    """True and False switch the progress. A number is the rounds between two lines."""
    callbacks = arguments.get("callbacks")
    if not isinstance(callbacks, Iterable):
        callbacks = [] if callbacks is None else [callbacks]
    callbacks = list(callbacks)
    if _is_count(period := arguments.pop(key, None)) and period > 1:
        callbacks.append(log_evaluation(period))
    elif period is not None:
        arguments["verbose"] = period
    if any(map(logs, callbacks)):
        arguments.setdefault("verbose", 0)  # a bar would be drawn over the lines
    for callback in callbacks:
        if isinstance(callback, AsParameters):
            arguments.update(callback.params)
    arguments["callbacks"] = [item for item in callbacks if not isinstance(item, AsParameters)]


def _convert_fit(arguments: Arguments) -> None:
    _convert_logging(arguments, "verbose")
    if "X_val" in arguments or "y_val" in arguments:
        if arguments.get("eval_set") is not None:
            raise TypeError("give eval_set or a single validation set, not both")
        X, y = arguments.pop("X_val", None), arguments.pop("y_val", None)
        are_several = isinstance(X, tuple) and isinstance(y, tuple)  # as LightGBM's eval_X may be
        arguments["eval_set"] = list(zip(X, y, strict=True)) if are_several else [(X, y)]  # type: ignore[arg-type]
    if (weight := arguments.pop("sample_weight_val", None)) is not None:
        arguments["sample_weight_eval_set"] = [weight]
    if (names := arguments.pop("eval_names", None)) is not None:
        if len(names) != len(arguments.get("eval_set") or ()):
            raise ValueError("eval_names must have a name for each of eval_set")
        arguments["eval_set"] = dict(zip(names, arguments["eval_set"], strict=True))


def _as_keywords(args: tuple[Any, ...], kwargs: Arguments, names: Sequence[str]) -> tuple[Any, ...]:
    """Move the arguments that follow the parameters and the data to `kwargs`."""
    if len(args) > 2 + len(names):
        raise TypeError(f"pass the arguments after {names[-1]} by name")
    for name, value in zip(names, args[2:], strict=False):
        if name in kwargs:
            raise TypeError(f"{name} is given both by position and by name")
        kwargs[name] = value
    return args[:2]


def rounds_by_position(args: tuple[Any, ...], kwargs: Arguments) -> tuple[Any, ...]:
    """Their `train` takes the rounds third, and then the validation sets."""
    if len(args) < 3 or not _is_count(args[2]):
        return args
    sets = args[3] if len(args) > 3 else None
    if isinstance(sets, Sequence) and all(isinstance(item, tuple) for item in sets):
        return _as_keywords(args, kwargs, ("num_boost_round", "evals", "obj", "feval"))
    return _as_keywords(args, kwargs, ("num_boost_round", "valid_sets", "valid_names"))


def rounds_before_folds(args: tuple[Any, ...], kwargs: Arguments) -> tuple[Any, ...]:
    """Their `cv` takes the rounds third, and ours the folds."""
    if len(args) < 3 or not _is_count(args[2]):
        return args
    if len(args) > 3 or "nfold" in kwargs or "folds" in kwargs:
        return _as_keywords(args, kwargs, ("num_boost_round", "folds"))
    names = [*(args[0] if isinstance(args[0], Mapping) else ()), *kwargs]
    if args[2] > _MOST_USUAL_FOLDS and "n_estimators" not in map(NAMES.get, names):
        raise TypeError(
            "cv's third argument is the folds here, and the rounds in XGBoost and LightGBM: "
            f"write num_boost_round={args[2]} or folds={args[2]}"
        )
    return args


def _convert_cv(arguments: Arguments) -> None:
    _convert_logging(arguments, "verbose_eval")
    if (count := arguments.pop("nfold", None)) is not None and arguments.get("folds") is None:
        arguments["folds"] = count  # beside folds, they ignore it too
    if arguments.get("metrics") == ():  # XGBoost's default
        del arguments["metrics"]
    if not arguments.pop("shuffle", True) and _is_count(arguments.get("folds", 5)):
        raise TypeError("for shuffle=False, pass scikit-learn's KFold(5) as folds")


def take_valid_sets(arguments: Arguments, data: Any) -> dict[str, Any] | None:
    """Remove `evals` or `valid_sets` from the arguments, and return the sets by name."""
    evals, sets, names = (
        arguments.pop(key, None) for key in ("evals", "valid_sets", "valid_names")
    )
    if evals is not None and sets is not None:
        raise TypeError("evals and valid_sets are the same argument; give only one")
    if evals is not None:
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in evals):
            raise TypeError("evals must be a list of (Dataset, name) pairs")
        named = [(name, dataset) for dataset, name in evals]
    elif sets is not None:
        sets = sets if isinstance(sets, list | tuple) else [sets]
        names = [names] if isinstance(names, str) else list(names or ())
        usual = ["training" if rows is data else f"valid_{at}" for at, rows in enumerate(sets)]
        named = list(zip([*names, *usual[len(names) :]], sets, strict=False))
        # LightGBM never stops by the training rows, and here the last set is watched.
        named.sort(key=lambda pair: pair[1] is not data)
    else:
        return None
    if len(dict(named)) < len(named):
        raise ValueError("two validation sets have the same name")
    return dict(named)


def with_keywords(params: Mapping[str, Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """`params`, in which those given as a call's keywords take the place of any others."""
    params = resolve_aliases(params)
    changes = resolve_aliases({key: v for key, v in keywords.items() if v is not None}, params)
    rounds = params.get("n_estimators")
    # In XGBoost the argument counts, and in LightGBM the parameter.
    if rounds is not None and changes.get("n_estimators", rounds) != rounds:
        raise ValueError(
            f"the parameters ask for {rounds} rounds, and the call for {changes['n_estimators']}; "
            "give only one"
        )
    return params | changes


def _convert_rounds(arguments: Arguments) -> None:
    start, count = arguments.pop("start_iteration", 0), arguments.pop("num_iteration", None)
    if start or (count or 0) > 0:
        if arguments.get("iteration_range") is not None:
            raise TypeError("give iteration_range or num_iteration, not both")
        arguments["iteration_range"] = start, start + count if (count or 0) > 0 else 0


def _convert_dataset(arguments: Arguments) -> None:
    missing = arguments.pop("missing", None)
    if missing is not None and not np.isnan(missing):
        raise TypeError(
            f"the argument missing does not exist here: replace {missing} with NaN in X"
        )


_OWN_OBJECTIVE = "pass objective=f among the parameters, where f(scores, labels) takes two arrays"
_OWN_METRIC = "pass eval_metric=gg.Metric(f, higher_is_better=...), with f(labels, predictions)"
_REFUSED_IN_TRAINING = {
    **dict.fromkeys(("obj", "fobj"), _OWN_OBJECTIVE),
    **dict.fromkeys(("feval", "custom_metric"), _OWN_METRIC),
    "maximize": "leave it out; a named metric knows its direction, and a gg.Metric is told it",
    "feature_name": "pass feature_names to Dataset",
    "learning_rates": "pass callbacks=[gg.LearningRateSchedule(rates)]",
}
_AS_PARAMETER = "pass it among the parameters of train"

DATASET = Keywords(
    renamed={
        "data": "X",
        "label": "y",
        "init_score": "base_margin",
        "feature_name": "feature_names",
        "categorical_feature": "categorical_features",
    },
    dropped="reference ref free_raw_data enable_categorical nthread silent",
    refused={
        "params": "pass them to train",
        "max_bin": _AS_PARAMETER,
        "feature_types": "write categorical_features, a list of columns",
        "feature_weights": "column sampling draws all features alike",
        "label_lower_bound": "pass y with two columns, the lower and the upper bounds",
    },
    convert=_convert_dataset,
)
TRAIN = Keywords(
    renamed={"dtrain": "data", "train_set": "data", "xgb_model": "init_model"},
    dropped="keep_training_booster",
    refused=_REFUSED_IN_TRAINING,
    convert=functools.partial(_convert_logging, key="verbose_eval"),
)
CV = Keywords(
    renamed={"dtrain": "data", "train_set": "data"},
    dropped="as_pandas show_stdv return_cvbooster",
    refused={
        **_REFUSED_IN_TRAINING,
        "eval_train_metric": "call evaluate on each of result.models",
        "fpreproc": "loop over the folds with train",
        "init_model": "loop over the folds with train",
    },
    convert=_convert_cv,
)
FIT = Keywords(
    renamed={
        "init_score": "base_margin",
        "eval_sample_weight": "sample_weight_eval_set",
        "eval_init_score": "base_margin_eval_set",
        "eval_X": "X_val",
        "eval_y": "y_val",
        "xgb_model": "init_model",
    },
    refused={
        "feature_name": "pass X as a frame with those columns",
        "eval_class_weight": "write sample_weight_eval_set",
    },
    convert=_convert_fit,
)


def _of_predict(model: str) -> dict[str, str]:
    return {
        **dict.fromkeys(("pred_contrib", "pred_contribs"), f"write {model}contributions(X)"),
        "pred_interactions": f"write {model}contributions(X, interactions=True)",
        "pred_leaf": f"write {model}predict_leaves(X)",
        "ntree_limit": "write iteration_range=(0, rounds)",
        "predict_disable_shape_check": "pass X with the columns that the model was trained on",
        "strict_shape": "reshape the result, which has one axis for one output",
    }


PREDICT = Keywords(
    renamed={"output_margin": "raw", "raw_score": "raw", "num_threads": "n_jobs"},
    dropped="validate_features",
    refused=_of_predict(""),
    convert=_convert_rounds,
)
ESTIMATOR_PREDICT = Keywords(
    dropped="validate_features",
    refused={
        **_of_predict("model_."),
        **dict.fromkeys(("output_margin", "raw_score"), "write model_.predict(X, raw=True)"),
    },
    convert=_convert_rounds,
)
