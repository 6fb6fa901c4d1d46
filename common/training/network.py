"""The network base classes, re-exported beside the base classes of the module and the DataModule."""

from common.models.base import Network, SelfJudging

__all__ = ["Network", "SelfJudging"]
