"""The keys and types of CatBoost's JSON that we read. Others are passed over."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from gbdt_gpu.ensemble.schema import Finite, Index

Weight = Annotated[float, Meta(ge=0)]
# It is written with a sign in some places, and without in others.
Hash = Annotated[int, Meta(ge=-(2**31), lt=2**32)]


class Feature(Struct):
    feature_index: Index  # among the features of its kind
    flat_feature_index: Index  # among all columns
    feature_id: str = ""
    has_nans: bool = False
    nan_value_treatment: Literal["AsIs", "AsFalse", "AsTrue"] = "AsIs"


class CtrElement(Struct):
    cat_feature_index: Index | None = None


class Ctr(Struct):
    elements: list[CtrElement]


class HashedValue(Struct):
    value: str


class FeaturesInfo(Struct):
    float_features: list[Feature] = []
    categorical_features: list[Feature] = []
    text_features: list[Feature] = []
    embedding_features: list[Feature] = []
    ctrs: list[Ctr] = []
    # The categories of all columns together, if `save_model` was given the training pool.
    cat_features_hash: list[HashedValue] = []


class FloatSplit(Struct, tag="FloatFeature", tag_field="split_type"):
    float_feature_index: Index
    border: Finite


class OneHotSplit(Struct, tag="OneHotFeature", tag_field="split_type"):
    cat_feature_index: Index
    value: Hash


Split = FloatSplit | OneHotSplit


class SymmetricTree(Struct):
    leaf_values: list[float]  # leaf by leaf, one for each output
    leaf_weights: list[Weight] | None = None
    splits: list[Split] | None = None


class Node(Struct):
    """Of a depthwise or lossguide tree. Its children are checked when they are reached."""

    split: Split | None = None
    left: dict[str, Any] | None = None
    right: dict[str, Any] | None = None
    value: float | list[float] | None = None
    weight: Weight = 1.0


class Loss(Struct):
    type: str
    params: dict[str, str] = {}


class TreeOptions(Struct):
    monotone_constraints: dict[Index, Literal[-1, 0, 1]] = {}


class DataOptions(Struct):
    class_weights: list[Weight] = []


class Params(Struct):
    loss_function: Loss | None = None
    tree_learner_options: TreeOptions = field(default_factory=TreeOptions)
    data_processing_options: DataOptions = field(default_factory=DataOptions)


class ClassParams(Struct):
    class_to_label: list[float]  # for each class, its place in `class_names`, if there are any
    class_names: list[str | bool | int | float] = []
    class_label_type: str = ""


class ModelInfo(Struct):
    params: Params = field(default_factory=Params)
    # A sum of models has no `params`, and its loss is JSON within this text.
    loss_function: str | None = None
    class_params: ClassParams | None = None
    binclass_probability_threshold: str | float = 0.5


class Header(Struct):
    features_info: FeaturesInfo
    scale_and_bias: tuple[Finite, list[Finite] | Finite]
    model_info: ModelInfo = field(default_factory=ModelInfo)


class Forest(Struct):
    oblivious_trees: list[SymmetricTree] | None = None
    trees: list[dict[str, Any]] | None = None
