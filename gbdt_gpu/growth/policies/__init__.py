"""Which nodes to split next. A new policy is a file here, and its name in the first import."""

from gbdt_gpu.growth.policies import depthwise, leafwise, symmetric  # noqa: F401
from gbdt_gpu.growth.policies.base import POLICIES

__all__ = ["POLICIES"]
