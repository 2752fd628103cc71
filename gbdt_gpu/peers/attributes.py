"""Their methods, attributes and functions that have another name here, each with our spelling."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from gbdt_gpu.params.peers.spelling import NAMES


def _table(advice_by_names: Mapping[str, str]) -> dict[str, str]:
    return {name: advice for names, advice in advice_by_names.items() for name in names.split()}


_ENDS_THERE = "the model already ends at that round, so predict needs no range"

OF_PACKAGE = _table(
    {
        "DMatrix QuantileDMatrix Pool": "write gg.Dataset(X, y)",
        "Booster": "write gg.load(path) to open a saved Model",
        "XGBClassifier LGBMClassifier HistGradientBoostingClassifier": "write gg.GBDTClassifier",
        "XGBRegressor LGBMRegressor HistGradientBoostingRegressor": "write gg.GBDTRegressor",
        "XGBRanker LGBMRanker": "write gg.GBDTRanker",
        "XGBRFClassifier XGBRFRegressor": "pass booster='rf' to GBDTClassifier or GBDTRegressor",
        "plot_importance": "write gg.plot.importance(model)",
        "plot_tree to_graphviz create_tree_digraph": "write gg.plot.tree(model)",
        "plot_metric": "write gg.plot.learning_curves(model)",
        "record_evaluation": "read model.history, or an estimator's evals_result_",
        "reset_parameter": "write gg.LearningRateSchedule(rates)",
        "callback": "pass early_stopping_rounds=, gg.LearningRateSchedule or a gg.Callback",
        "set_config config_context": "pass verbose=0 for silence",
    }
)
OF_MODEL = _table(
    {
        # XGBoost counts it from 0 and LightGBM from 1, so either value would mislead some.
        "best_iteration best_ntree_limit": f"write best_round, which counts from 1; {_ENDS_THERE}",
        "best_score": "write history[set][metric][best_round - 1]",
        "save_model": "write save(path)",
        "load_model": "write gg.load(path)",
        "get_score get_fscore feature_importance": "write importance('gain') or ('splits')",
        "feature_name": "write feature_names",
        "num_feature num_features": "write n_features",
        "num_trees num_boosted_rounds current_iteration": "write n_rounds",
        "dump_model get_dump trees_to_dataframe": "write trees_table()",
        "save_raw model_to_string": "write save(path), or pickle the model",
        "inplace_predict": "write predict(X)",
        "eval eval_set": "write evaluate(dataset)",
    }
)
OF_ESTIMATOR = _table(
    {
        "best_iteration best_ntree_limit": f"write best_iteration_, from 1; {_ENDS_THERE}",
        "best_score best_score_": "write evals_result_[set][metric][best_iteration_ - 1]",
        "evals_result": "write evals_result_, whose sets are 'valid_0', 'valid_1' and so on",
        "train_score_ validation_score_": "write evals_result_, which has each set's losses",
        "get_booster booster_": "write model_",
        "save_model": "write model_.save(path), or pickle the estimator",
        "load_model": "write gg.load(path), which gives a Model",
        "get_xgb_params": "write get_params(), or model_.params for those that were chosen",
        "feature_name_": "write feature_names_in_",
        "n_features_": "write n_features_in_",
        "n_classes_": "write len(classes_)",
        "n_estimators_": "write n_iter_",
        "objective_": "write model_.objective",
        "is_categorical_": "text, category types and categorical_features are categorical",
    }
)
OF_ALIASES = {alias: f"write {name}" for alias, name in NAMES.items() if alias != name}
OF_DATASET = _table(
    {
        "get_label get_weight get_data get_group": "keep the arrays that you made it from",
        "set_label set_weight set_group set_base_margin set_init_score set_info": (
            "pass y, weight, group or base_margin to Dataset"
        ),
        "set_categorical_feature": "pass categorical_features among the parameters",
        "num_row num_col num_data num_feature": "use X.shape",
        "feature_names": "write model.feature_names",
        "create_valid": "write gg.Dataset(X, y)",
        "construct": "leave it out; the first fit makes the bins",
        "save_binary": "write gg.save_dataset(data, path)",
    }
)
CV_ADVICE = "write result.mean['auc'] or result.std['auc'] for a curve, or best_round, or models"
OF_CV_RESULT = _table({"shape iloc loc head tail columns index keys items values": CV_ADVICE})


class _Curves(dict[str, Any]):
    """Each library has its own names for the sets and the default metrics."""

    def __missing__(self, name: Any) -> NoReturn:
        advice = f"write {' or '.join(map(repr, self))}" if self else "pass a validation set"
        raise KeyError(f"no learning curve is named {name!r} here: {advice}")


def with_advice(history: Mapping[str, Mapping[str, list[float]]]) -> dict[str, Any]:
    """The same curves, which answer an unknown set or metric with the names that they have."""
    return _Curves({name: _Curves(by_metric) for name, by_metric in history.items()})


class Advising:
    """Answers a name in `_advice` with an AttributeError that gives our spelling."""

    _advice: ClassVar[Mapping[str, str]]

    if not TYPE_CHECKING:  # or type checkers would allow any attribute

        def __getattr__(self, name: str) -> Any:
            if advice := self._advice.get(name):
                raise AttributeError(f"{type(self).__name__} has no {name}: {advice}")
            return object.__getattribute__(self, name)  # which raises the usual error
