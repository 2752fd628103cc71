"""Every training parameter: its default, bounds, aliases and help."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from gbdt_gpu.params import learning
from gbdt_gpu.params.columns import (
    Column,
    read_arithmetic,
    read_columns,
    read_directions,
    read_groups,
    structure,
)
from gbdt_gpu.params.cpus import usable_cpus
from gbdt_gpu.params.sizes import read_bytes
from gbdt_gpu.params.spec import Spec, choice, declare, share, structured

MAX_CLASSES = 10_000
VECTOR_LEAVES = "multi_output_tree"
# Each spelling of a growth policy, with its name. `parsing.add_grow_policy` fills it.
POLICY_NAMES: dict[str, str] = {}
# The parameters in which the second of two averaged fits may differ.
OF_SECOND_FIT = (
    *("grow_policy", "max_depth", "max_leaves", "reg_lambda", "reg_alpha", "gamma"),
    *("min_child_weight", "min_child_samples", "subsample"),
    *("colsample_bytree", "colsample_bylevel", "colsample_bynode"),
)


def _read_second_fit(name: str, value: Any) -> dict[str, Any]:
    values = structure(name, value, "{'grow_policy': 'symmetric'}")
    if not isinstance(values, Mapping):
        raise TypeError(f"{name} must be a dict of parameters, got {value!r}")
    for key in values:
        if key not in OF_SECOND_FIT:
            raise ValueError(f"{name} takes only {', '.join(OF_SECOND_FIT)}; got {key!r}")
    return {key: SPECS[key].check(f"{key} in {name}", values[key]) for key in values}


@dataclass(frozen=True)
class Params:
    """Checked parameters under their own names. Build one with `parse_params`."""

    objective: str | Callable[..., Any] = declare(
        str,
        "squared_error",
        "The loss to minimise: a name, such as squared_error, logistic or softmax, or in Python a "
        "function of (scores, labels) that returns gradients and hessians.",
        read=learning.read_objective,
        type_name="str or callable",
    )
    num_class: int | None = declare(
        int,
        None,
        "Number of classes for softmax. Default: the largest label plus one.",
        "num_classes",
        low=2,
        high=MAX_CLASSES,
    )
    n_estimators: int = declare(
        int,
        100,
        "Boosting rounds, each of one tree per output or one for all. They add to those of an "
        "initial model. "
        "If it is given, no trials run, and an unset learning_rate follows from it.",
        "num_boost_round num_round num_rounds num_iterations num_iteration num_trees",
    )
    learning_rate: float = declare(
        float,
        0.3,
        "Factor on every leaf weight. By default it follows from the rounds and the table, and is "
        "at most 0.3; 1 for rf.",
        "eta shrinkage_rate",
        excludes_low=True,
    )
    quantile_alpha: list[float] | None = structured(
        learning.read_quantiles,
        "float or list of float",
        "quantile: a quantile between 0 and 1, or several in rising order. Default: 0.5.",
        "quantile",
    )
    quantile_shift: list[float] | None = structured(
        learning.read_numbers,
        "float or list of float",
        "quantile: added to each quantile's predictions, so that it covers its share of new rows.",
    )
    huber_delta: float | None = declare(
        float,
        None,
        "huber: the error beyond which the loss is linear. "
        "Default: the labels' median absolute deviation.",
        excludes_low=True,
    )
    tweedie_variance_power: float | None = declare(
        float,
        None,
        "tweedie: the power of the mean to which the variance is proportional. Default: 1.5.",
        low=1.001,
        high=1.999,
    )
    aft_loss_distribution: str | None = declare(
        str,
        None,
        "aft: the distribution of the error in log time. Default: normal.",
        choices={word: word for word in ("normal", "logistic", "extreme")},
    )
    aft_loss_distribution_scale: float | None = declare(
        float, None, "aft: the scale of that error. Default: 1.", low=0.01, high=100
    )
    lambdarank_truncation_level: int | None = declare(
        int,
        None,
        "Ranking: a pair counts if one of its rows is among this many at the top; "
        "0 means all pairs. Default: 30.",
        "lambdarank_num_pair_per_sample",
    )
    scale_pos_weight: float | None = declare(
        float, None, "logistic: factor on the loss of positive labels.", excludes_low=True
    )
    class_weight: str | dict[Any, float] | None = structured(
        learning.read_class_weights,
        "dict or 'balanced'",
        "Factors on the training rows' weights: a dict by class, or balanced for equal totals.",
    )
    base_score: float | None = declare(
        float,
        None,
        "The prediction before any tree. Default: the constant that minimises the loss.",
        low=-sys.float_info.max,
    )
    algorithm: str = choice(
        "newton friedman",
        "Take second-order steps, or fit the pseudo-residuals by least squares and search for "
        "the step on the true loss.",
    )
    line_search: str = choice(
        "tree leaf", "friedman: search for one weight for each tree, or for each leaf's value."
    )
    max_delta_step: float | None = declare(
        float,
        None,
        "Most that a leaf may add, before learning_rate; 0 means no limit. "
        "The default depends on the objective.",
    )
    eval_metric: list[Any] | None = structured(
        learning.read_metrics,
        "str, callable or list of them",
        "Metrics for the validation sets: names, such as rmse, auc or ndcg@10, or in Python "
        "functions. Default: the objective's own.",
        "metric metrics",
    )
    early_stopping_rounds: int = declare(
        int,
        0,
        "Stop when the last metric on the last validation set has not improved for this many "
        "rounds, and keep the best round's model; 0 means never.",
        "early_stopping_round n_iter_no_change",
    )
    early_stopping_min_delta: float = declare(
        float, 0.0, "A change of at most this is no improvement.", "tol"
    )
    validation_fraction: float | None = declare(
        float,
        None,
        "Share of the rows to hold out as a validation set. "
        "Default: 0.1 if early stopping has no other set, and otherwise none.",
        excludes_low=True,
        high=0.9,
    )
    booster: str = choice(
        "gbtree dart rf",
        "Add the trees up, do so with dropout, or average them as a random forest.",
        "boosting boosting_type",
        gbdt="gbtree",
        random_forest="rf",
    )
    rate_drop: float = declare(
        float, 0.1, "DART: chance of each earlier round to be dropped.", "drop_rate", high=1
    )
    skip_drop: float = declare(float, 0.5, "DART: chance that a round drops nothing.", high=1)
    max_drop: int = declare(int, 50, "DART: most rounds dropped at once; 0 means no limit.")
    averaged_with: dict[str, Any] | None = structured(
        _read_second_fit,
        "dict",
        "Make the model the mean of two fits, which take the rounds in turn. The second has these "
        "parameters for its trees, as in {'grow_policy': 'symmetric'}; {} for one fit.",
    )
    multi_strategy: str = choice(
        "one_output_per_tree multi_output_tree",
        "With several classes, labels, targets or quantiles: grow a tree for each in every round, "
        "or one tree with a vector in each leaf.",
    )
    grow_policy: str = declare(
        str,
        "depthwise",
        "Grow one depth at a time, the best leaf first, or with one split for a whole depth.",
        choices=POLICY_NAMES,
    )
    max_depth: int = declare(
        int,
        6,
        "Most splits from root to leaf. 1 gives stumps; "
        "0 or -1, the default for leafwise, means no limit.",
        low=-1,
    )
    max_leaves: int = declare(
        int,
        0,
        "Most leaves in a tree; 0 means no limit. 31 by default for leafwise.",
        "num_leaves max_leaf_nodes",
    )
    max_bin: int = declare(
        int,
        256,
        "Most bins per feature, counting the one for missing values.",
        "max_bins",
        low=3,
        high=4096,
    )
    reg_lambda: float | None = declare(
        float,
        None,
        "L2 penalty on leaf weights. Default: 1, or the mean row weight if that is less; "
        "0 for friedman, and for rf without a link.",
        "lambda lambda_l2 l2_regularization",
    )
    reg_alpha: float = declare(
        float, 0.0, "L1 penalty on leaf weights.", "lambda_l1 l1_regularization"
    )
    gamma: float = declare(
        float,
        0.0,
        "Least gain for which a node is split.",
        "min_split_loss min_split_gain min_gain_to_split",
    )
    min_child_weight: float | None = declare(
        float,
        None,
        "Least sum of hessians in a leaf. Default: 1, or the mean row weight if that is less; "
        "0 for rf under a link.",
        "min_sum_hessian_in_leaf min_sum_hessian min_hessian",
    )
    min_child_samples: int = declare(
        int,
        1,
        "Least number of rows in a leaf, whatever their weights.",
        "min_data_in_leaf min_data min_samples_leaf",
        high=2**31 - 1,
    )
    subsample: float = share(
        1.0,
        "Chance of each row to be used in a round; 0.632 by default for rf.",
        "bagging_fraction",
    )
    sampling: str = choice(
        "uniform goss",
        "Sample rows with equal chances, or by the size of their gradients (GOSS).",
        "data_sample_strategy",
        bagging="uniform",
    )
    top_rate: float = declare(
        float, 0.2, "GOSS: share of rows, by largest gradient, always kept.", high=1
    )
    other_rate: float = declare(
        float, 0.1, "GOSS: share of all rows to draw from the rest.", low=0.001, high=1
    )
    colsample_bytree: float = share(
        1.0, "Share of the features that a tree may use.", "feature_fraction"
    )
    colsample_bylevel: float = share(1.0, "Share of its tree's features that one depth may use.")
    colsample_bynode: float = share(
        1.0,
        "Share of its depth's features that a node may use.",
        "feature_fraction_bynode max_features",
    )
    monotone_constraints: list[int] | dict[Column, int] | None = structured(
        read_directions,
        "list or dict",
        "1 where predictions may only rise with a feature, -1 where only fall: "
        "a list, or a dict by column.",
    )
    interaction_constraints: list[list[Column]] | None = structured(
        read_groups,
        "list of lists",
        "Lists of columns. The splits on one path all come from one list.",
    )
    categorical_features: list[Column] | None = structured(
        read_columns,
        "list of int or str",
        "Columns to take as categories, though they hold numbers or dates, or text that spells "
        "them. Other text and categorical types always are. In Python, a mask serves too.",
        "categorical_feature cat_features",
    )
    text_features: list[Column] | None = structured(
        read_columns,
        "list of int or str",
        "Columns of free text, which are split by their words; [] for none. Default: those that "
        "seem to be. No export can hold words.",
    )
    max_cat_to_onehot: int = declare(
        int, 4, "A column with at most this many categories is split by one against the rest."
    )
    max_cat_to_sets: int = declare(
        int,
        32,
        "A column with more categories than this is not split by sets of categories, but replaced "
        "by target statistics and each category's rarity.",
    )
    cat_smooth: float | None = declare(
        float,
        None,
        "Added to a category's hessian when categories are ordered for a split by sets. "
        "Default: 10, times the mean row weight if that is below 1.",
    )
    max_cat_pairs: int = declare(
        int,
        0,
        "Most pairs of categorical columns whose combinations get target statistics. "
        "LightGBM's and XGBoost's formats cannot hold them.",
        high=120,
    )
    calendar_parts: bool = declare(
        bool,
        False,
        "Also split dates by time of day, and by day of the week, month and year. "
        "LightGBM's and XGBoost's formats cannot hold them.",
    )
    arithmetic_features: list[list[Column]] | None = structured(
        read_arithmetic,
        "list of lists",
        "Sums, differences and ratios to split on, as in [['rooms', '/', 'households']]; [] for "
        "none. LightGBM's and XGBoost's formats cannot hold them.",
    )
    zero_as_missing: bool = declare(
        bool, False, "Take zeros, stored or absent, as missing values, in training and prediction."
    )
    enable_bundle: bool = declare(
        bool, True, "Store mutually exclusive columns together. It changes only the speed."
    )
    max_conflict_rate: float = declare(
        float,
        0.0,
        "Values that a bundle may lose in training, per row. Above 0, bundling changes the model.",
        high=1,
    )
    random_state: int = declare(
        int,
        0,
        "Seed for all sampling, that of a large table's bin edges included. In Python, a "
        "NumPy generator gives a new seed to each fit.",
        "seed random_seed",
        high=2**64 - 1,
    )
    n_jobs: int = declare(
        int,
        0,
        "CPU threads; 0 or -1 means all that the process may use, within a container's quota.",
        "nthread nthreads num_threads",
        low=-1,
        high=1024,
    )
    device: str = declare(
        str,
        "auto",
        "Where to compute: auto, cuda, cuda:N, cpu or numpy. A list such as cuda:0,1, or cuda:all, "
        "shares a fit among several GPUs.",
        "device_type",
    )
    memory_limit: int | None = structured(
        read_bytes,
        "int or str",
        "Memory for a fit's own arrays, such as 1GB. Bins that do not fit are kept on disk.",
    )
    verbose: int | None = declare(
        int,
        None,
        "What goes to standard error: 0 nothing, 1 progress and the time, 2 also where that time "
        "went. Default: progress, once a fit has taken a while.",
        "verbosity",
        takes_booleans=True,
        low=-1,
        high=3,
    )
    # The parameters that the user left unset, and that may yet be chosen for the table.
    unset: frozenset[str] = field(default=frozenset(), compare=False)
    # Whether the learning rate was chosen for the rounds, and not given.
    chose_rate: bool = field(default=False, compare=False)

    def values(self) -> dict[str, Any]:
        """The parameters that decide the model, and that it records."""
        return {name: getattr(self, name) for name in SPECS if name not in _UNRECORDED}

    @property
    def n_fits(self) -> int:
        """How many fits the model is the mean of."""
        return 2 if self.averaged_with else 1

    @property
    def threads(self) -> int:
        """The number of threads that `n_jobs` stands for."""
        return self.n_jobs if self.n_jobs > 0 else usable_cpus()


SPECS: dict[str, Spec] = {
    parameter.name: parameter.metadata["spec"] for parameter in fields(Params) if parameter.metadata
}

# Without n_estimators, trials choose whichever of these the user left unset.
CHOSEN = frozenset(
    {"n_estimators", "learning_rate", "quantile_shift"}
    | {"grow_policy", "max_depth", "max_leaves", "averaged_with", "multi_strategy"}
    | {"reg_lambda", "min_child_weight", "min_child_samples"}
    | {"subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode"}
    | {"max_cat_to_sets", "max_cat_pairs", "calendar_parts", "arithmetic_features"}
)
# These say where the work is done, and have no effect on the model.
PLACEMENT = ("n_jobs", "device")
_UNRECORDED = (*PLACEMENT, "memory_limit", "verbose")
