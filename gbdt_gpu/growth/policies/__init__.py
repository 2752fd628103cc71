"""Which nodes to split next. A new policy is one file here, and a line in POLICIES."""

from gbdt_gpu.growth.policies.base import Policy
from gbdt_gpu.growth.policies.depthwise import DepthWise
from gbdt_gpu.growth.policies.leafwise import LeafWise
from gbdt_gpu.growth.policies.symmetric import Symmetric

POLICIES: dict[str, type[Policy]] = {
    "depthwise": DepthWise,
    "leafwise": LeafWise,
    "symmetric": Symmetric,
}

__all__ = ["POLICIES", "Policy"]
