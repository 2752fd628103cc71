"""What XGBoost calls its parameters, objectives and metrics, and which of them we lack."""

from collections.abc import Mapping
from typing import Any

from gbdt_gpu.params.peers.library import Library, decoded, meanings, spellings

CONVERTED = spellings("""
    objective num_class n_estimators=num_boost_round=num_round learning_rate=eta
    base_score boost_from_average scale_pos_weight max_delta_step quantile_alpha
    tweedie_variance_power aft_loss_distribution aft_loss_distribution_scale
    lambdarank_pair_method lambdarank_num_pair_per_sample lambdarank_score_normalization
    eval_metric early_stopping_rounds booster num_parallel_tree rate_drop skip_drop
    tree_method updater=updater_seq grow_policy max_depth max_leaves max_bin
    reg_lambda=lambda reg_alpha=alpha gamma=min_split_loss min_child_weight
    subsample sampling_method colsample_bytree colsample_bylevel colsample_bynode
    monotone_constraints interaction_constraints feature_types max_cat_to_onehot missing
    seed=random_state nthread=n_jobs device gpu_id
    multi_strategy
""")

# These leave the model as it is, or act only beside something that is reported or refused.
NO_EFFECT = spellings("""
    verbosity silent validate_parameters importance_type enable_categorical use_label_encoder
    disable_default_eval_metric predictor n_gpus fail_on_invalid_gpu_id use_rmm use_cuda_async_pool
    single_precision_histogram deterministic_histogram debug_synchronize max_cached_hist_node
    extmem_single_page sparse_threshold seed_per_iteration num_feature num_target num_trees
    huber_slope lambdarank_bias_norm refresh_leaf sketch_eps default_direction opt_dense_col
    feature_selector top_k tolerance max_row_perbatch
""")

# Each with the value that needs no counterpart, and what happens instead.
LACKING: dict[str, tuple[Any, str]] = {
    "process_type": ("default", "existing trees are never updated"),
    "feature_weights": (None, "column sampling draws all features alike"),
    "max_cat_threshold": (64, "a split's set may hold any number of categories"),
    "callbacks": (None, "pass gbdt_gpu's own callbacks to fit() or train()"),
}
LACKING_IN_DART: dict[str, tuple[Any, str]] = {
    "sample_type": ("uniform", "all rounds are equally likely to be dropped"),
    "normalize_type": ("tree", "weights are shared as under 'tree'"),
    "one_drop": (False, "a round may drop nothing"),
}
LACKING_IN_RANKING: dict[str, tuple[Any, str]] = {
    "lambdarank_unbiased": (False, "position bias is not estimated"),
    "lambdarank_normalization": (True, "each query's pull is always normalised"),
    "ndcg_exp_gain": (True, "a row's gain is always 2^label - 1"),
}

# What XGBoost saves for a lambdarank_num_pair_per_sample that was not set, and what it then uses.
UNSET, TOP_PLACES = 2**32 - 1, 32

OBJECTIVES = meanings("""
    squared_error=reg:squarederror=reg:linear l1=reg:absoluteerror quantile=reg:quantileerror
    poisson=count:poisson gamma=reg:gamma tweedie=reg:tweedie aft=survival:aft cox=survival:cox
    logistic=binary:logistic=reg:logistic=binary:logitraw softmax=multi:softprob=multi:softmax
    lambdarank=rank:ndcg pairwise=rank:pairwise
""")
REFUSED_OBJECTIVES = {
    "reg:pseudohubererror": "the nearest is 'huber', with huber_slope as huber_delta",
    "reg:squaredlogerror": "fit 'squared_error' to log1p(y)",
    "binary:hinge": "the nearest is 'logistic'",
    "rank:map": "the nearest is 'lambdarank'",
}

# A negative log likelihood and the deviance rise and fall together.
METRICS = meanings("""
    rmse mae logloss error=error=error@0.5 mlogloss merror auc aucpr ndcg map
    mape rmsle pinball=quantile
    poisson_deviance=poisson-nloglik gamma_deviance=gamma-deviance=gamma-nloglik
    tweedie_deviance=tweedie-nloglik aft_nloglik=aft-nloglik cox_nloglik=cox-nloglik
""")


def _choose(name: str, keys: list[str], params: Mapping[str, Any]) -> str:
    """XGBoost documents no order among aliases, so they must agree."""
    for key in keys[1:]:
        if decoded(params[key]) != decoded(params[keys[0]]):
            raise ValueError(
                f"{keys[0]}={params[keys[0]]!r} and {key}={params[key]!r} are the same parameter; "
                "give only one"
            )
    return keys[0]


_LACKING = {name: name for name in (*LACKING, *LACKING_IN_DART, *LACKING_IN_RANKING)}
_NAMES = CONVERTED | NO_EFFECT | _LACKING
XGBOOST = Library("XGBoost", _NAMES, OBJECTIVES, REFUSED_OBJECTIVES, _choose)
