"""What LightGBM calls its parameters, objectives and metrics, and which of them we lack."""

from collections.abc import Mapping
from typing import Any

from gbdt_gpu.params.peers.library import Library, meanings, spellings

CONVERTED = spellings("""
    objective=objective_type=app=application=loss num_class=num_classes
    num_iterations=num_iteration=n_iter=num_tree=num_trees=num_round=num_rounds=nrounds
    num_iterations=num_boost_round=n_estimators=max_iter learning_rate=shrinkage_rate=eta
    boosting=boosting_type=boost drop_rate=rate_drop max_drop skip_drop
    xgboost_dart_mode uniform_drop
    num_leaves=num_leaf=max_leaves=max_leaf=max_leaf_nodes max_depth max_bin=max_bins
    min_data_in_leaf=min_data_per_leaf=min_data=min_child_samples=min_samples_leaf
    min_sum_hessian_in_leaf=min_sum_hessian_per_leaf=min_sum_hessian=min_hessian=min_child_weight
    lambda_l1=reg_alpha=l1_regularization lambda_l2=reg_lambda=lambda=l2_regularization
    min_gain_to_split=min_split_gain max_delta_step=max_tree_output=max_leaf_output
    data_sample_strategy top_rate other_rate
    bagging_fraction=sub_row=subsample=bagging bagging_freq=subsample_freq
    pos_bagging_fraction=pos_sub_row=pos_subsample=pos_bagging
    neg_bagging_fraction=neg_sub_row=neg_subsample=neg_bagging bagging_by_query
    feature_fraction=sub_feature=colsample_bytree
    feature_fraction_bynode=sub_feature_bynode=colsample_bynode
    monotone_constraints=mc=monotone_constraint=monotonic_cst interaction_constraints
    categorical_feature=cat_feature=categorical_column=cat_column=categorical_features
    max_cat_to_onehot cat_smooth use_missing zero_as_missing enable_bundle=is_enable_bundle=bundle
    alpha sigmoid scale_pos_weight is_unbalance=unbalance=unbalanced_sets class_weight reg_sqrt
    boost_from_average poisson_max_delta_step tweedie_variance_power
    lambdarank_truncation_level label_gain
    metric=metrics=metric_types eval_at=ndcg_eval_at=ndcg_at=map_eval_at=map_at multi_error_top_k
    early_stopping_round=early_stopping_rounds=early_stopping=n_iter_no_change
    early_stopping_min_delta first_metric_only
    seed=random_seed=random_state bagging_seed=bagging_fraction_seed feature_fraction_seed
    drop_seed data_random_seed=data_seed
    num_threads=num_thread=nthread=nthreads=n_jobs device_type=device gpu_device_id
""")

# These leave the model as it is, or act only beside something that is reported or refused.
NO_EFFECT = spellings("""
    verbosity=verbose silent importance_type saved_feature_importance_type metric_freq=output_freq
    is_provide_training_metric=training_metric=is_training_metric=train_metric
    deterministic force_col_wise force_row_wise histogram_pool_size=hist_pool_size
    is_enable_sparse=is_sparse=enable_sparse=sparse feature_pre_filter
    tree_learner=tree=tree_type=tree_learner_type top_k=topk num_machines=num_machine
    local_listen_port=local_port=port time_out machines=workers=nodes pre_partition=is_pre_partition
    machine_list_filename=machine_list_file=machine_list=mlist
    gpu_platform_id gpu_device_id_list gpu_use_dp num_gpu
    data=train=train_data=train_data_file=data_filename
    valid=test=valid_data=valid_data_file=test_data=test_data_file=valid_filenames
    two_round=two_round_loading=use_two_round_loading header=has_header label_column=label
    save_binary=is_save_binary=is_save_binary_file precise_float_parser parser_config_file
    output_model=model_output=model_out snapshot_freq=save_period
    convert_model_language convert_model=convert_model_file
    start_iteration_predict num_iteration_predict predict_disable_shape_check
    predict_raw_score=is_predict_raw_score=predict_rawscore=raw_score
    predict_leaf_index=is_predict_leaf_index=leaf_index predict_contrib=is_predict_contrib=contrib
    pred_early_stop pred_early_stop_freq pred_early_stop_margin
    output_result=predict_result=prediction_result=predict_name=prediction_name=pred_name=name_pred
    extra_seed objective_seed linear_lambda fair_c auc_mu_weights refit_decay_rate cegb_tradeoff
    num_grad_quant_bins quant_train_renew_leaf stochastic_rounding
""")

_COSTS = "splits and features have no costs; gamma is the least gain for a split"
_BINS = "bins are made from max_bin alone"
# Each with the value that needs no counterpart, and what happens instead.
LACKING: dict[str, tuple[Any, str]] = {
    "task": ("train", "parameters are only for training"),
    "config": (None, "the file is not read; put its settings in the dict"),
    "input_model": (None, "pass init_model to fit() or train()"),
    "weight_column": (None, "pass the weights with the data"),
    "group_column": (None, "pass qid or group with the data"),
    "ignore_column": (None, "drop those columns from X"),
    "linear_tree": (False, "leaves are constants"),
    "extra_trees": (False, "every threshold is tried"),
    "path_smooth": (0, "leaves are not pulled towards their parents; reg_lambda is the nearest"),
    "feature_contri": (None, "all features' gains count alike"),
    "forcedsplits_filename": (None, "splits cannot be forced"),
    "cegb_penalty_split": (0, _COSTS),
    "cegb_penalty_feature_lazy": (None, _COSTS),
    "cegb_penalty_feature_coupled": (None, _COSTS),
    "use_quantized_grad": (False, "gradients always keep 30 bits"),
    "max_bin_by_feature": (None, _BINS),
    "forcedbins_filename": (None, _BINS),
    "min_data_in_bin": (3, _BINS),
    "bin_construct_sample_cnt": (200_000, _BINS),
    "min_data_per_group": (100, "only min_child_samples limits a split by sets of categories"),
    "max_cat_threshold": (32, "a split's set may hold any number of categories"),
    "cat_l2": (10, "reg_lambda alone applies to splits by sets of categories"),
}
LACKING_IF_MONOTONE: dict[str, tuple[Any, str]] = {
    "monotone_constraints_method": ("basic", "constraints are kept as under 'basic'"),
    "monotone_penalty": (0, "constrained splits are not penalised"),
}
LACKING_IN_RANKING: dict[str, tuple[Any, str]] = {
    "sigmoid": (1, "the pairs' loss always has a slope of 1"),
    "lambdarank_norm": (True, "each query's pull is always normalised"),
    "lambdarank_position_bias_regularization": (0, "position bias is not estimated"),
}
_ALIASES_OF_LACKING = spellings("""
    task=task_type config=config_file input_model=model_input=model_in weight_column=weight
    group_column=group=group_id=query_column=query=query_id ignore_column=ignore_feature=blacklist
    linear_tree=linear_trees extra_trees=extra_tree
    feature_contri=feature_contrib=fc=fp=feature_penalty bin_construct_sample_cnt=subsample_for_bin
    forcedsplits_filename=fs=forced_splits_filename=forced_splits_file=forced_splits
    monotone_constraints_method=monotone_constraining_method=mc_method
    monotone_penalty=monotone_splits_penalty=ms_penalty=mc_penalty
""")

_L2 = "regression=regression_l2=l2=mean_squared_error=mse"
_RMSE = "rmse=l2_root=root_mean_squared_error"
_L1 = "regression_l1=l1=mean_absolute_error=mae"
OBJECTIVES = meanings(f"""
    squared_error={_L2}={_RMSE} l1={_L1} huber quantile poisson gamma tweedie lambdarank
    logistic=binary=cross_entropy=xentropy softmax=multiclass=softmax
""")
REFUSED_OBJECTIVES = {
    word: advice
    for words, advice in {
        "fair": "the nearest is 'huber'",
        "mape mean_absolute_percentage_error": "fit 'l1' with weights of 1 / max(1, |y|)",
        "multiclassova multiclass_ova ova ovr": "fit 'logistic' to a column of y for each class",
        "cross_entropy_lambda xentlambda": "the nearest is 'logistic'",
        "rank_xendcg xendcg xe_ndcg xe_ndcg_mart xendcg_mart": "the nearest is 'lambdarank'",
        "custom none null na": "give the function itself",
    }.items()
    for word in words.split()
}

# A negative log likelihood and the deviance rise and fall together.
METRICS = meanings(f"""
    mse={_L2} rmse={_RMSE} mae={_L1} pinball=quantile huber auc average_precision
    poisson_deviance=poisson gamma_deviance=gamma tweedie_deviance=tweedie
    logloss=binary_logloss=binary=cross_entropy=xentropy error=binary_error merror=multi_error
    mlogloss=multi_logloss=multiclass=softmax=multiclassova=multiclass_ova=ova=ovr
    ndcg=ndcg=lambdarank=rank_xendcg=xendcg=xe_ndcg=xe_ndcg_mart=xendcg_mart
    map=map=mean_average_precision
""")
NO_METRIC = "none", "null", "na", "custom"


def _choose(name: str, keys: list[str], params: Mapping[str, Any]) -> str:
    """LightGBM takes the main name, and otherwise the shortest, then the first in the alphabet.

    Its estimators, known by importance_type, let any alias override these three arguments.
    """
    yielding = ("n_estimators", "objective", "n_jobs") if "importance_type" in params else ()
    return min(keys, key=lambda key: (key in yielding, key != name, len(key), key))


_LACKING = {name: name for name in (*LACKING, *LACKING_IF_MONOTONE, *LACKING_IN_RANKING)}
_NAMES = CONVERTED | NO_EFFECT | _LACKING | _ALIASES_OF_LACKING
LIGHTGBM = Library("LightGBM", _NAMES, OBJECTIVES, REFUSED_OBJECTIVES, _choose)
