"""The keys and types of XGBoost's model document that we read. Others are passed over.

A key with a default is one that only some versions write. XGBoost writes its parameters as text,
so those are converted with `strict=False`. The trees' arrays must hold real numbers.
"""

import math
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from gbdt_gpu.ensemble.schema import Index, Positive
from gbdt_gpu.params.peers.xgboost import UNSET

Version = tuple[int, int, int]
Int64 = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
# From this limit on, float32 merges whole numbers, and XGBoost takes none for a category's code.
Code = Annotated[int, Meta(ge=0, lt=2**24)]


class TreeSizes(Struct):
    num_nodes: Positive
    size_leaf_vector: Index = 1


class Tree(Struct):
    id: int
    tree_param: dict[str, str]  # TreeSizes
    left_children: list[Int64]
    right_children: list[Int64]
    split_indices: list[Int64]
    split_conditions: list[float]
    default_left: list[int | bool]
    split_type: list[Literal[0, 1]] = []
    loss_changes: list[float] = []
    sum_hessian: list[float] = []
    base_weights: list[float] = []
    leaf_weights: list[float] | None = None
    categories: list[Code] = []
    categories_nodes: list[int] = []
    categories_segments: list[int] = []
    categories_sizes: list[Index] = []


class StoredColumn(Struct):
    """Categories that are text have `offsets` into their bytes, and numbers have a `type`."""

    values: list[Int64]
    offsets: list[int] | None = None
    type: int | None = None


class StoredCategories(Struct, frozen=True):
    enc: list[StoredColumn] = []


class ForestSizes(Struct):
    num_trees: Index
    num_parallel_tree: Index = 0


# Minor versions add keys to these two, and one that is passed over could change the scores.
class Forest(Struct, forbid_unknown_fields=True):
    gbtree_model_param: dict[str, str]  # ForestSizes
    trees: list[Tree]
    tree_info: list[int]
    iteration_indptr: Any = None
    cats: StoredCategories = StoredCategories()
    weight_drop: list[float] | None = None  # DART's weights, from 3.4 on


class Booster(Struct, forbid_unknown_fields=True):
    name: str
    model: Forest | None = None
    gbtree: "Booster | None" = None  # which holds the model, if the name is "dart"
    weight_drop: list[float] | None = None  # DART's weights, up to 3.3


class ModelSizes(Struct):
    base_score: str
    num_feature: Index
    num_class: Index
    num_target: Index = 1


class Attributes(Struct, frozen=True):
    best_iteration: Index | None = None
    best_ntree_limit: Index | None = None
    scikit_learn: str | None = None
    gbdt_gpu: str = "{}"


class Learner(Struct):
    gradient_booster: dict[str, Any]
    learner_model_param: ModelSizes
    objective: dict[str, Any]
    attributes: Attributes = Attributes()
    feature_names: list[str] = []
    feature_types: list[str] = []


class ObjectiveSettings(Struct):
    """From all of the objective's groups. NaN and "" are refused if the objective needs them."""

    name: str
    scale_pos_weight: float = 1
    tweedie_variance_power: float = math.nan
    quantile_alpha: str = ""
    aft_loss_distribution: str = ""
    aft_loss_distribution_scale: float = math.nan
    lambdarank_pair_method: str = ""
    lambdarank_num_pair_per_sample: Index = UNSET


class Document(Struct):
    version: Version
    learner: dict[str, Any]
